"""From a video to its overlay, frame by frame."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from segment.core.errors import UserError, require
from segment.core.geometry import resize_photo, snap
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
                    yield _as_shown(frame, float(original.sample_aspect_ratio or 1))
            require(time is not None, f"{source} holds no frames. Give another file.")

        predictions = predictor.stream(frames())
        total = original.frames or None
        for prediction in progress(predictions, "Predicting", total=total, unit="frame"):
            frame = _bt709(_even(prediction.overlay))
            frame.pts, frame.time_base = times.popleft(), tick
            if not encoder.is_open:
                encoder.width, encoder.height = frame.width, frame.height
                _tag_colours(encoder, frame, original.codec_context)
            output.mux(stream.encode(frame))
            yield prediction
        output.mux(stream.encode())


def _as_shown(frame: av.VideoFrame, pixel_aspect: float) -> np.ndarray:
    """RGB with square pixels, turned and mirrored as the file tells players to."""
    picture = frame.to_ndarray(format="rgb24")
    size = frame.height / min(1, pixel_aspect), frame.width * max(1, pixel_aspect)
    picture = resize_photo(picture, snap(size, 1))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # It takes the point (x, y) to (ax + cy, bx + dy).
        a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
        if abs(b) > abs(a):
            picture, a, d = picture.swapaxes(0, 1), c, b
        picture = picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(picture)


def _bt709(picture: np.ndarray) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(
        format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
    )


def _tag_colours(encoder: Any, frame: av.VideoFrame, decoder: Any) -> None:
    """Without tags, each player guesses. The RGB values still mean what they did in the source."""
    encoder.colorspace, encoder.color_range = frame.colorspace, frame.color_range
    for key, kind in ("color_primaries", ColorPrimaries), ("color_trc", ColorTrc):
        tag = getattr(decoder, key)
        setattr(encoder, key, kind.BT709 if tag == kind.UNSPECIFIED else tag)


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
