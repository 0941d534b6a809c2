"""Times the Python package's flow() beside `denseflow bench`, on the same clips.

    python scripts/bench_python.py CLIPS [-a tvl1 farneback] [--size 340x256] [--device cuda]

It needs the installed package, and cv2 for decoding. `denseflow bench` returns one byte for each
component of the flow, and flow() returns four, in a new array for each call.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

import denseflow

Frames = NDArray[np.uint8]


def read_clips(folder: Path, size: tuple[int, int]) -> list[Frames]:
    """The grey frames of each video in `folder`."""
    clips: list[Frames] = []
    for path in sorted(folder.iterdir()):
        capture, frames = cv2.VideoCapture(str(path)), []
        while (picture := capture.read()[1]) is not None:
            frames.append(cv2.resize(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), size))
        if len(frames) > 1:
            clips.append(np.array(frames, np.uint8))
    return clips or sys.exit(f"error: there is no video in {folder}")


def rate(engine: denseflow.Engine, arrays: list[Frames], callers: int, seconds: float) -> float:
    """Pairs per second, after one round that is not timed."""

    def call(frames: Frames) -> int:
        return len(engine.flow(frames))

    with ThreadPoolExecutor(callers) as pool:
        started = time.perf_counter()
        sum(pool.map(call, arrays))
        rounds = max(1, round(seconds / (time.perf_counter() - started)))
        started = time.perf_counter()
        return sum(pool.map(call, arrays * rounds)) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times flow() beside `denseflow bench`.")
    parser.add_argument("clips", type=Path, help="a folder of videos")
    parser.add_argument("-a", "--algorithms", nargs="+", default=["tvl1", "farneback"])
    parser.add_argument("--size", default="340x256")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=3, help="for each figure")
    options = parser.parse_args()

    width, height = map(int, options.size.split("x"))
    clips = read_clips(options.clips, (width, height))
    pairs = sum(len(clip) - 1 for clip in clips)
    program = Path(sys.executable).with_name("denseflow")
    for algorithm in options.algorithms:
        with denseflow.Engine(algorithm=algorithm, device=options.device) as engine:
            device = engine.device
            rates = {
                "one clip a call": rate(engine, clips, 1, options.seconds),
                "one clip a call, from 4 threads": rate(engine, clips, 4, options.seconds),
                "all clips in one array": rate(engine, [np.concatenate(clips)], 1, options.seconds),
            }
        repeat = max(1, round(options.seconds * max(rates.values()) / pairs))
        command = [program if program.exists() else "denseflow", "bench", options.clips, "--json"]
        command += [f"-a{algorithm}", f"--size={options.size}", f"--device={options.device}"]
        output = subprocess.check_output([*command, f"--repeat={repeat}"])
        bench = json.loads(output)["rates"]["flow"]
        print(f"{algorithm} at {options.size} on {device}, {pairs} pairs")
        print(f"{bench:9,.0f} pairs/s        denseflow bench, flow only")
        for name, value in rates.items():
            print(f"{value:9,.0f} pairs/s {value / bench:5.0%}  flow(), {name}")


if __name__ == "__main__":
    main()
