import resource
from contextlib import ExitStack
from fractions import Fraction

import av
import numpy as np
import pytest
from commands import refuse, succeed

import segment
from segment.core.errors import UserError
from segment.core.files import atomic
from segment.inference.results.video import overlay_video

BT709, FULL = 1, 2


def write_video(path, times, size=(35, 50), rotation=0, aspect=1):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", Fraction(30000, 1001))
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(rotation)
        for index, time in enumerate(times):
            picture = np.full((*size, 3), 30 * index, np.uint8)
            picture[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_video(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        pictures = [frame.to_ndarray(format="rgb24") for frame in frames]
        return container.streams.video[0].average_rate, [frame.time for frame in frames], pictures


@pytest.mark.parametrize("stamps", [range(6), [0, 1, 2, 7, 8, 20]])
def test_a_video_keeps_its_frames_and_rate(checkpoint, tmp_path, stamps):
    source, out = write_video(tmp_path / "片 a.mov", stamps), tmp_path / "out"
    keys = f"checkpoint={checkpoint}", f"input={source}", f"output={out}", "areas=true"
    assert "6 images in" in succeed("predict", *keys)

    rate, times, overlays = read_video(out / "overlays" / "片 a.mp4")
    source_rate, source_times, pictures = read_video(source)
    assert float(rate) == pytest.approx(float(source_rate), rel=1e-3)
    assert times == pytest.approx(source_times, rel=1e-3) or isinstance(stamps, list)
    for overlay, prediction in zip(
        overlays, segment.load(checkpoint).stream(pictures), strict=True
    ):
        assert np.abs(overlay[:35].astype(int) - prediction.overlay).mean() < 12
    assert len((out / "areas.csv").read_text().splitlines()) == 1 + 6 * 3
    assert "Skipped 1" in succeed("predict", *keys)


@pytest.mark.parametrize(
    ("stored", "size", "corner"),
    [
        ({"rotation": -90}, (64, 32), (0, -1)),
        ({"rotation": 180}, (32, 64), (-1, -1)),
        ({"aspect": 2}, (32, 128), (0, 0)),
        ({"aspect": 0.5, "rotation": 90}, (64, 64), (-1, 0)),
    ],
)
def test_a_video_is_predicted_as_players_show_it(checkpoint, tmp_path, stored, size, corner):
    source = write_video(tmp_path / "phone.mp4", range(2), (32, 64), **stored)
    first, _ = overlay_video(segment.load(checkpoint), source, out := tmp_path / "out.mp4")
    assert first.image.shape[:2] == read_video(out)[2][0].shape[:2] == size
    assert first.image[corner].min() > 200  # where the stored top left belongs
    with av.open(out) as container:
        assert float(container.streams.video[0].sample_aspect_ratio or 1) == 1


def test_colours_are_read_by_their_tags(checkpoint, tmp_path):
    luma_weights, red = np.array([0.2126, 0.7152, 0.0722]), np.array([220, 30, 30])
    luma = red @ luma_weights
    full_range = [luma, 128 + (red[2] - luma) / 1.8556, 128 + (red[0] - luma) / 1.5748]
    planes = np.tile(np.round(full_range).astype(np.uint8)[:, None, None], (1, 32, 32))
    with av.open(source := tmp_path / "red.mp4", "w") as container:
        stream = container.add_stream("h264", 25, width=32, height=32, pix_fmt="yuv444p")
        stream.codec_context.colorspace, stream.codec_context.color_range = BT709, FULL
        frame = av.VideoFrame.from_ndarray(planes, format="yuv444p")
        container.mux([*stream.encode(frame), *stream.encode()])

    [prediction] = overlay_video(segment.load(checkpoint), source, tmp_path / "out.mp4")

    np.testing.assert_allclose(prediction.image[16, 16], red, atol=3)


def test_a_broken_video_leaves_nothing(checkpoint, tmp_path):
    (source := tmp_path / "broken.mp4").write_bytes(b"no video")
    text = refuse("predict", f"checkpoint={checkpoint}", f"input={source}", f"output={tmp_path}")
    assert "Cannot read" in text and "broken.mp4" in text
    assert list(tmp_path.iterdir()) == [source]


def test_a_video_that_is_cut_short_says_so(checkpoint, tmp_path):
    source = write_video(tmp_path / "cut.mkv", range(8), (256, 256))
    source.write_bytes((whole := source.read_bytes())[: len(whole) * 2 // 3])
    keys = f"checkpoint={checkpoint}", f"input={source}", f"output={tmp_path}"
    assert "of its 8 frames were read" in succeed("predict", *keys)


def test_a_full_disk_leaves_no_overlay(checkpoint, tmp_path):
    source, predictor = write_video(tmp_path / "a.mp4", range(8)), segment.load(checkpoint)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(UserError, match="Cannot write"), ExitStack() as restore:
        restore.callback(resource.setrlimit, resource.RLIMIT_FSIZE, before)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
        with atomic(tmp_path / "out.mp4") as scratch:
            list(overlay_video(predictor, source, scratch))
    assert list(tmp_path.iterdir()) == [source]
