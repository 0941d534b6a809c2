"""What the tests share. They test the installed package, not the folder beside them."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[2]
SAMPLE = REPOSITORY / "samples/pan.avi"
COMMAND = Path(sys.executable).with_name("denseflow")
QUICK = {"algorithm": "farneback", "device": "cpu"}
MOTION = (1.5, -0.75)


def panning(count, width=64, height=48, start=0):
    """Grey frames of a texture that moves by MOTION."""
    t, y, x = np.ogrid[start : start + count, :height, :width]
    x, y = x - MOTION[0] * t, y - MOTION[1] * t
    return (128 + 60 * np.sin(0.31 * x + 0.13 * y) + 50 * np.cos(0.27 * y - 0.11 * x)).astype("u1")


def write_video(path, frames):
    _, height, width = frames.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"YUV4MPEG2 W{width} H{height} F25:1 Cmono XCOLORRANGE=FULL\n".encode()
    path.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames))
    return path


def write_videos(folder, count, frames=4):
    for i in range(count):
        write_video(folder / f"class{i % 2}/clip{i}.y4m", panning(frames, start=i))
    return folder


def tree(root):
    """Every file of an output, without the records."""
    files = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return {path: (root / path).read_bytes() for path in files if path.parts[0] != ".denseflow"}


def command(*arguments, **options):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, **options)


def python(script, **options):
    """The output of `script` in a new interpreter, which must succeed."""
    prelude = "from support import *\n"
    arguments = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    here = Path(__file__).parent
    ended = subprocess.run(arguments, cwd=here, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout
