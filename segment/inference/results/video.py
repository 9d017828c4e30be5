"""From a video to its overlay, frame by frame."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from segment.core.errors import require
from segment.core.geometry import Size, resize_photo, snap
from segment.core.progress import progress
from segment.inference.prediction import Prediction
from segment.inference.predictor import Predictor

log = logging.getLogger(__name__)

_MPEG_4 = cv2.VideoWriter.fourcc(*"mp4v")  # OpenCV has no H.264 encoder, and its VP9 is very slow
_USUAL_RATE, _HIGHEST_RATE = 25, 1000
_FRAMES_EXPECTED = 0.9
"""Of the file's count, which some containers only estimate."""


def overlay_video(predictor: Predictor, source: Path, target: Path) -> Generator[Prediction]:
    """Write `target` at the mean rate of `source`, and yield each frame's prediction on the way."""
    with ExitStack() as opened:
        video = _open(source)
        opened.callback(video.release)
        require(video.isOpened(), f"Cannot read {source}: it holds no video. Use another copy.")
        height, width = size = _size_as_shown(video)
        rate, total = video.get(cv2.CAP_PROP_FPS), max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))
        rate = rate if 0 < rate <= _HIGHEST_RATE else _USUAL_RATE
        even = width + width % 2, height + height % 2  # or the encoder cuts a pixel off
        output = cv2.VideoWriter(str(target.absolute()), cv2.CAP_FFMPEG, _MPEG_4, rate, even)
        opened.callback(output.release)

        predictions, count = predictor.stream(_frames(video, size)), 0
        for prediction in progress(predictions, "Predicting", total=total or None, unit="frame"):
            picture = np.pad(prediction.overlay, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if not output.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)):
                raise OSError("the video's encoder failed")
            count += 1
            yield prediction
    require(count, f"{source} holds no frames that can be read. Give another file.")
    if _open(target).get(cv2.CAP_PROP_FRAME_COUNT) < count:
        raise OSError("the video was cut short")  # as by a full disk, of which OpenCV says nothing
    if count < _FRAMES_EXPECTED * total:
        log.warning("%s may be damaged: only %d of its %d frames were read.", source, count, total)


def _open(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)  # FFmpeg takes `a:b` for a URL


def _size_as_shown(video: cv2.VideoCapture) -> Size:
    """Upright, and with square pixels."""
    height, width = video.get(cv2.CAP_PROP_FRAME_HEIGHT), video.get(cv2.CAP_PROP_FRAME_WIDTH)
    across, down = video.get(cv2.CAP_PROP_SAR_NUM), video.get(cv2.CAP_PROP_SAR_DEN)
    aspect = across / down if across > 0 and down > 0 else 1
    if video.get(cv2.CAP_PROP_ORIENTATION_META) % 180:
        aspect = 1 / aspect
    return snap((height / min(1, aspect), width * max(1, aspect)), 1)


def _frames(video: cv2.VideoCapture, size: Size) -> Iterator[np.ndarray]:
    while (frame := video.read()[1]) is not None:
        yield resize_photo(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), size)
