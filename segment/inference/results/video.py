"""From a video to its overlay, frame by frame."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from segment.core.errors import UserError, require
from segment.core.progress import progress
from segment.inference.prediction import Prediction
from segment.inference.predictor import Predictor

_H264 = {"preset": "veryfast", "crf": "20"}


def overlay_video(predictor: Predictor, source: Path, target: Path) -> Generator[Prediction]:
    """Write `target` with the timing of `source`, and yield each frame's prediction on the way."""
    with _reading(source):
        container = av.open(source)
    with container, av.open(target, "w", format="mp4") as output:
        require(container.streams.video, f"{source} holds no video. Give another file.")
        original = container.streams.video[0]
        rate = original.guessed_rate or original.average_rate or Fraction(25)
        stream: Any = output.add_stream("h264", rate, options=_H264)
        encoder = stream.codec_context
        stream.time_base = encoder.time_base = tick = original.time_base or 1 / rate
        times: deque[int] = deque()

        def frames() -> Iterator[np.ndarray]:
            time = None
            with _reading(source):
                for frame in container.decode(original):
                    time = _next_time(time, frame.pts, round(1 / (rate * tick)))
                    times.append(time)
                    # Phones store a film sideways, with a note of how to turn it.
                    yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            require(time is not None, f"{source} holds no frames. Give another file.")

        predictions = predictor.stream(map(np.ascontiguousarray, frames()))
        total = original.frames or None
        for prediction in progress(predictions, "Predicting", total=total, unit="frame"):
            frame = av.VideoFrame.from_ndarray(_even(prediction.overlay), format="rgb24")
            frame.pts, frame.time_base = times.popleft(), tick
            if not encoder.is_open:
                encoder.width, encoder.height = frame.width, frame.height
                if original.sample_aspect_ratio:
                    encoder.sample_aspect_ratio = original.sample_aspect_ratio
            output.mux(stream.encode(frame))
            yield prediction
        output.mux(stream.encode())


def _next_time(previous: int | None, stamp: int | None, period: int) -> int:
    """The frame's own stamp, unless it has none or runs backwards, which MP4 cannot store."""
    if previous is None:
        return stamp or 0
    return stamp if stamp is not None and stamp > previous else previous + max(1, period)


def _even(picture: np.ndarray) -> np.ndarray:
    """The H.264 that every player shows needs even sides."""
    height, width = picture.shape[:2]
    return np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")


@contextmanager
def _reading(source: Path) -> Generator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}. Use another copy.") from error
