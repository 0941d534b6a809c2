"""Prints the table of error and speed in docs/algorithms.md. It needs opencv-contrib-python.

    python3 scripts/accuracy.py target/release/denseflow --data DATA --device cpu

Other options go to `denseflow pair`. Each folder in DATA/truth and DATA/large holds a.png, b.png
and truth.flo or KITTI's truth.png. The times are taken on the first video in DATA/ucf.
"""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenes import Surface, texture, tiles, write_scene

METHODS = [
    "-a tvl1",
    "--preset opencv4",
    "--preset fast",
    "--preset accurate",
    "--preset robust",
    "-a farneback",
    "-a brox",
]
# The fastest motion in each column of generated scenes, and what paints their layers.
GENERATED: dict[str, tuple[int, Surface]] = {
    **{f"{reach} px": (reach, texture) for reach in [3, 10, 30, 100]},
    **{f"Tiles, {reach} px": (reach, tiles) for reach in [10, 30]},
}
# No preset was chosen on the scenes of these seeds.
SEEDS = range(100, 112)
TIMED_SIZE = (340, 256)
TIMED_SECONDS = 1


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def truth_file(scene: Path) -> Path:
    return next(scene.glob("truth.*"))


@dataclass
class Ours:
    """One of denseflow's methods."""

    program: str
    method: list[str]
    pair_options: list[str]

    def error(self, scene: Path) -> float:
        """The mean end-point error on one scene, in pixels."""
        files = [scene / "a.png", scene / "b.png", "--truth", truth_file(scene)]
        text = output_of(self.program, "pair", *self.method, *self.pair_options, *files)
        return float(text.split()[-2])

    def seconds(self, video: Path) -> float:
        """The CPU time for a pair. The time of a very short run is taken off, as the start's."""
        (few, start), (many, whole) = (self.extract(video, end) for end in (0.1, TIMED_SECONDS))
        return (whole - start) / (many - few)

    def extract(self, video: Path, end: float) -> tuple[int, float]:
        """The pairs up to the time `end`, and the CPU time that they took."""
        size = "{}x{}".format(*TIMED_SIZE)
        options = [f"--size={size}", f"--end={end}", "--device=cpu", "--threads=1"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with tempfile.TemporaryDirectory() as out:
            command = [self.program, "extract", video, "-o", out, "--json"]
            pairs = json.loads(output_of(*command, *options, *self.method))["pairs"]
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return pairs, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@dataclass
class Peer:
    """One of OpenCV's methods on the CPU, which is given colour frames."""

    flow: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]

    def error(self, scene: Path) -> float:
        """The mean end-point error on one scene, in pixels."""
        file = truth_file(scene)
        if file.suffix == ".flo":
            truth = np.asarray(cv2.readOpticalFlow(str(file)))
            known = np.abs(truth).max(axis=2) < 1e9
        else:
            stored = np.asarray(cv2.imread(str(file), cv2.IMREAD_UNCHANGED), np.float32)
            truth, known = (stored[..., [2, 1]] - 32768) / 64, stored[..., 0] > 0
        a, b = (np.asarray(cv2.imread(str(scene / name))) for name in ("a.png", "b.png"))
        return float(np.linalg.norm((self.flow(a, b) - truth)[known], axis=1).mean())

    def seconds(self, video: Path) -> float:
        """The CPU time for a pair."""
        started, capture = time.process_time(), cv2.VideoCapture(str(video))
        count = round(TIMED_SECONDS * capture.get(cv2.CAP_PROP_FPS))
        frames = [cv2.resize(capture.read()[1], TIMED_SIZE) for _ in range(count)]
        for a, b in pairwise(frames):
            self.flow(a, b)
        return (time.process_time() - started) / (count - 1)


def dis(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    method: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return np.asarray(method.calc(*(cv2.cvtColor(f, cv2.COLOR_BGR2GRAY) for f in (a, b)), None))


def rlof(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    optflow = vars(cv2)["optflow"]
    method = optflow.DenseRLOFOpticalFlow_create()
    method.setInterpolation(optflow.INTERP_EPIC)
    method.setUseVariationalRefinement(True)
    return np.asarray(method.calc(a, b, None))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", help="the denseflow binary")
    parser.add_argument("--data", type=Path, help="a folder with truth/, large/ and ucf/")
    arguments, options = parser.parse_known_args()
    cv2.setNumThreads(1)
    methods: dict[str, Ours | Peer] = {
        f"`{method}`": Ours(arguments.program, method.split(), options) for method in METHODS
    }
    methods |= {"OpenCV's DIS": Peer(dis), "OpenCV's RLOF": Peer(rlof)}

    with tempfile.TemporaryDirectory() as scratch:
        columns: dict[str, list[Path]] = {}
        video = Path(__file__).parent.parent / "samples/pan.avi"
        if data := arguments.data:
            real = {"Middlebury": "truth/*", "Chairs": "large/chairs*", "KITTI": "large/kitti*"}
            for title, pattern in {**real, "CPU, ms": "ucf/*.avi"}.items():
                columns[title] = sorted(data.glob(pattern))
                if not columns[title]:
                    parser.error(f"{data} has no {pattern}")
            video = columns.pop("CPU, ms")[0]
        for title, (reach, surface) in GENERATED.items():
            scenes = {seed: Path(scratch, f"{title}-{seed}") for seed in SEEDS}
            for seed, scene in scenes.items():
                write_scene(scene, seed, reach, surface)
            columns[title] = list(scenes.values())

        print("| Method |", " | ".join(columns), "| CPU, ms |")
        print("|---" + "|--:" * (len(columns) + 1) + "|")
        for name, method in methods.items():
            means = (statistics.mean(map(method.error, scenes)) for scenes in columns.values())
            cells = [name, *(f"{mean:.2f}" for mean in means), f"{1e3 * method.seconds(video):.0f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
