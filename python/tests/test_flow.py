"""flow, iter_flow and Engine."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import MOTION, QUICK, SAMPLE, panning, write_video

import denseflow


@pytest.mark.parametrize("algorithm", ["tvl1", "farneback", "brox", "robust"])
def test_flow_finds_the_motion(algorithm):
    flow = denseflow.flow(panning(4), algorithm=algorithm, device="cpu")
    assert (flow.shape, flow.dtype) == ((3, 48, 64, 2), np.float32)
    assert flow.flags.c_contiguous
    assert flow.flags.writeable
    assert_allclose(np.median(flow, axis=(1, 2)), [MOTION] * 3, atol=0.1)


@pytest.mark.parametrize("count", range(2, 12))
def test_each_field_belongs_to_its_pair(count):
    frames = np.random.default_rng(count).integers(0, 256, (count, 17, 23), np.uint8)
    single = [denseflow.flow(frames[i : i + 2], threads=1, **QUICK)[0] for i in range(count - 1)]
    assert_array_equal(denseflow.flow(frames, axes="THW", threads=3, **QUICK), single)


def test_colour_is_rgb():
    rgb = np.stack([panning(3), panning(3, start=5) // 2, panning(3, start=9)], axis=-1)
    grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in rgb]
    assert_array_equal(denseflow.flow(rgb, **QUICK), denseflow.flow(grey, **QUICK))


@pytest.mark.parametrize(
    "view",
    [lambda a: a[::-2, 1:, ::2], lambda a: a.transpose(0, 2, 1), np.asfortranarray],
    ids=["strided", "transposed", "fortran"],
)
def test_an_array_need_not_be_contiguous_or_writable(view):
    frames = view(panning(7))
    frames.flags.writeable = False
    assert not frames.flags.c_contiguous
    assert_array_equal(denseflow.flow(frames, **QUICK), denseflow.flow(frames.copy("C"), **QUICK))


@pytest.mark.parametrize(
    ("frames", "kind", "message"),
    [
        (np.zeros((2, 8, 8), np.int64), TypeError, "expected uint8.* got int64"),
        ("clip.mp4", TypeError, "use iter_flow"),
        (None, TypeError, "expected uint8"),
        (np.zeros((8, 8), np.uint8), ValueError, r"\(T, H, W\) for grey .* got \(8, 8\)"),
        (np.zeros((8, 8, 3), np.uint8), ValueError, "one colour image"),
        (np.zeros((2, 5, 8, 8), np.uint8), ValueError, r"\(T, H, W, 3\) .* got \(2, 5, 8, 8\)"),
        (np.zeros((1, 8, 8), np.uint8), ValueError, "at least 2 frames .* got 1 of 8x8"),
        (np.zeros((2, 0, 8), np.uint8), ValueError, "got 2 of 8x0"),
        ([panning(1)[0], panning(1, 9, 9)[0]], ValueError, "different shapes"),
    ],
)
def test_a_wrong_array_is_told_what_is_expected(frames, kind, message):
    with pytest.raises(kind, match=message):
        denseflow.flow(frames, **QUICK)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"algorithm": "magic"}, denseflow.UsageError, "expected one of tvl1"),
        ({"params": {"colour": 1}}, denseflow.UsageError, "colour"),
        ({"params": {"scales": 0}}, denseflow.UsageError, "scales"),
        ({"params": "scales=2"}, TypeError, "mapping"),
        ({"threads": 0}, denseflow.UsageError, "threads"),
        ({"bound": 20}, TypeError, "unexpected keyword argument 'bound'"),
    ],
)
def test_wrong_options_fail_at_once(options, kind, message):
    with pytest.raises(kind, match=message):
        denseflow.Engine(**options)


def test_parameters_reach_the_engine():
    frames = panning(2)
    rough = denseflow.flow(frames, device="cpu", params={"iterations": 1})
    assert np.abs(rough - denseflow.flow(frames, device="cpu")).mean() > 0.01


def test_an_engine_can_be_shared_closed_and_pickled():
    clips = [panning(4 + i, 40 + i, start=i) for i in range(6)]
    expected = [denseflow.flow(clip, **QUICK) for clip in clips]
    with denseflow.Engine(threads=2, **QUICK) as engine, ThreadPoolExecutor(3) as pool:
        assert engine.device.startswith("cpu (2 threads")
        for found, wanted in zip(pool.map(engine.flow, clips), expected, strict=True):
            assert_array_equal(found, wanted)
        copy = pickle.loads(pickle.dumps(engine))
    assert_array_equal(engine.flow(clips[0]), expected[0])
    assert_array_equal(copy.flow(clips[0]), expected[0])


def test_iter_flow_equals_flow_of_the_frames(tmp_path):
    frames = panning(9)
    video = write_video(tmp_path / "a.y4m", frames)
    assert_array_equal(list(denseflow.iter_flow(video, **QUICK)), denseflow.flow(frames, **QUICK))
    sparse = denseflow.Engine(**QUICK).iter_flow(video, step=2, stride=2)
    assert_array_equal(list(sparse), denseflow.flow(frames[::2], **QUICK))
    assert next(denseflow.iter_flow(SAMPLE, size=(40, 30), **QUICK)).shape == (30, 40, 2)


def test_iter_flow_names_a_bad_video(tmp_path):
    with pytest.raises(OSError, match=r"cannot read .*missing\.mp4"):
        denseflow.iter_flow(tmp_path / "missing.mp4", **QUICK)
    with pytest.raises(denseflow.ReadError, match=r"still\.y4m: it has 1 frame"):
        list(denseflow.iter_flow(write_video(tmp_path / "still.y4m", panning(1)), **QUICK))


def test_iter_flow_fails_on_a_cut_video_unless_it_salvages(tmp_path):
    path = tmp_path / "cut.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 48), False)
    for frame in panning(200):
        writer.write(frame)
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    cause = r"cut\.avi: it is cut short after \d+ of the 200"
    with pytest.raises(denseflow.ReadError, match=cause):
        list(denseflow.iter_flow(path, **QUICK))
    with pytest.warns(denseflow.FlowWarning, match=r"cut\.avi: salvaged: it is cut") as caught:
        fields = list(denseflow.iter_flow(path, salvage=True, **QUICK))
    assert 0 < len(fields) < 60
    assert caught[0].filename == __file__


def test_levels_stretch_the_frames(tmp_path):
    frames = panning(4) // 5
    video = write_video(tmp_path / "a.y4m", frames)
    stretched = list(denseflow.iter_flow(video, levels=(0, 51), **QUICK))
    assert_array_equal(stretched, denseflow.flow(frames * 5, **QUICK))
