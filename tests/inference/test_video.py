from fractions import Fraction

import numpy as np
import pytest
from commands import refuse, succeed

import segment

av = pytest.importorskip("av")


def write_video(path, times, size=(35, 50), rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", Fraction(30000, 1001))
        stream.codec_context.height, stream.codec_context.width = size
        if rotation:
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
def test_a_video_keeps_its_frames_and_timing(checkpoint, tmp_path, stamps):
    source, out = write_video(tmp_path / "片 a.mov", stamps), tmp_path / "out"
    keys = f"checkpoint={checkpoint}", f"input={source}", f"output={out}", "areas=true"
    assert "6 images in" in succeed("predict", *keys)

    rate, times, overlays = read_video(out / "overlays" / "片 a.mp4")
    source_rate, source_times, pictures = read_video(source)
    assert times == pytest.approx(source_times)
    assert rate == source_rate or isinstance(stamps, list)
    for overlay, prediction in zip(
        overlays, segment.load(checkpoint).stream(pictures), strict=True
    ):
        assert np.abs(overlay[:35].astype(int) - prediction.overlay).mean() < 12
    assert len((out / "areas.csv").read_text().splitlines()) == 1 + 6 * 3
    assert "Skipped 1" in succeed("predict", *keys)


def test_a_sideways_video_comes_out_upright(checkpoint, tmp_path):
    source = write_video(tmp_path / "phone.mp4", range(2), (32, 64), rotation=-90)
    succeed("predict", f"checkpoint={checkpoint}", f"input={source}", f"output={tmp_path}")
    first = read_video(tmp_path / "overlays" / "phone.mp4")[2][0]
    assert first.shape == (64, 32, 3)
    assert first[:16, -16:].mean() > 150  # a clockwise turn brings the top left to the top right


def test_a_broken_video_leaves_nothing(checkpoint, tmp_path):
    (source := tmp_path / "broken.mp4").write_bytes(b"no video")
    text = refuse("predict", f"checkpoint={checkpoint}", f"input={source}", f"output={tmp_path}")
    assert "Cannot read" in text and "broken.mp4" in text
    assert not list((tmp_path / "overlays").iterdir())
