#!/usr/bin/env python3
"""Measures how a run's time and peak memory scale, and prints a Markdown table.

It needs only the standard library: the clips are generated, or linked from samples/.

    scripts/bench_scale.py target/release/denseflow [--only many] [-- EXTRACT OPTIONS]
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SAMPLE = Path(__file__).resolve().parent.parent / "samples" / "pan.avi"


@dataclass
class Bench:
    """The program, the options that every run gets, and a scratch folder."""

    program: Path
    options: list[str]
    folder: Path

    def run(self, case: str, source: Path, *options: str, resume: bool = False) -> None:
        """Runs `extract` once and prints its row."""
        out = self.folder / "out"
        if not resume:
            shutil.rmtree(out, ignore_errors=True)
        command = [str(self.program), "extract", str(source), "-o", str(out), "--json"]
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            started = time.perf_counter()
            child = subprocess.Popen(
                [*command, *self.options, *options], stdout=stdout, stderr=stderr
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - started
            child.returncode = os.waitstatus_to_exitcode(status)
            stdout.seek(0)
            stderr.seek(0)
            if child.returncode != 0:
                sys.exit(f"{case}: {stderr.read().decode(errors='replace')}")
            summary = json.load(stdout)
        each = 1000 * seconds / summary["videos"]
        busy = usage.ru_utime + usage.ru_stime
        cells = [case, f"{summary['pairs']:,}", f"{seconds:.2f}", f"{busy:.2f}", f"{each:,.2f}"]
        print("|", " | ".join([*cells, f"{usage.ru_maxrss >> 10:,}"]), "|", flush=True)

    def clip(self, width: int, height: int, frames: int) -> Path:
        """Writes an uncompressed clip of a texture that moves by (+2, -1) a frame."""
        period = 128
        step = 2 * math.pi / period
        rows = [
            bytes(
                int(128 + 50 * math.sin(step * (5 * x + 2 * y)) + 50 * math.cos(step * (7 * y - x)))
                for x in range(period)
            )
            * (width // period + 2)
            for y in range(period)
        ]
        path = self.folder / "clip.y4m"
        with path.open("wb") as file:
            file.write(f"YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 Cmono\n".encode())
            for frame in range(frames):
                left = -2 * frame % period
                file.write(b"FRAME\n")
                file.writelines(
                    rows[(y + frame) % period][left : left + width] for y in range(height)
                )
        return path


def many(bench: Bench) -> None:
    """Time and memory for each video do not depend on their number; resuming is quick."""
    for count in (2_000, 20_000):
        videos = bench.folder / str(count)
        for index in range(count):
            link = videos / f"class{index % 100}" / f"{index}.avi"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(SAMPLE)
        bench.run(f"{count:,} short videos", videos)
    bench.run("20,000 finished videos again", videos, resume=True)
    bench.run("20,000 short videos into one folder", videos, "--name={stem}_{kind}_{n}")


def long(bench: Bench) -> None:
    """Memory does not depend on a video's length."""
    for frames in (300, 3_000):
        bench.run(f"1080p, {frames:,} frames", bench.clip(480, 270, frames), "--size=1920x1080")


def large(bench: Bench) -> None:
    """Large frames keep to the default memory, and to a limit."""
    bench.run("4K, 30 frames", bench.clip(3840, 2160, 30))
    bench.run("1080p, 100 frames, `--memory 512M`", bench.clip(1920, 1080, 100), "--memory=512M")


CASES: dict[str, Callable[[Bench], None]] = {"many": many, "long": long, "large": large}


def main() -> None:
    """Runs the chosen cases."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("--only", choices=CASES, action="append", help="may be repeated")
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to measure")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:end])
    print("| Case | Pairs | Seconds | CPU seconds | ms a video | Peak MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.only or CASES:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            CASES[name](Bench(arguments.program.resolve(), words[end + 1 :], Path(folder)))


if __name__ == "__main__":
    main()
