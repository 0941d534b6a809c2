"""Prints the error columns of the table in docs/algorithms.md. It needs OpenCV's Python package.

    python3 scripts/accuracy.py target/release/denseflow --truth DATA/truth --device cpu

Other options go to `denseflow pair`. Each folder under --truth holds a.png, b.png and truth.flo.
"""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from scenes import write_scene

METHODS = [
    "-a tvl1",
    "-a tvl1 --preset opencv4",
    "-a tvl1 --preset fast",
    "-a tvl1 --preset accurate",
    "-a farneback",
    "-a brox",
]
REACHES = [3, 10, 30, 100]
# The presets were chosen on seeds below 100.
SEEDS = range(100, 112)


def error(command: list[str], scene: Path) -> float:
    """The mean end-point error on one scene, in pixels."""
    files = [scene / "a.png", scene / "b.png", "--truth", scene / "truth.flo"]
    done = subprocess.run([*command, *map(str, files)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return float(done.stdout.split()[-2])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", help="the denseflow binary")
    parser.add_argument("--truth", type=Path, help="a folder of pairs with ground truth")
    arguments, options = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as scratch:
        columns: dict[str, list[Path]] = {}
        if arguments.truth:
            columns["Middlebury"] = sorted(f.parent for f in arguments.truth.glob("*/truth.flo"))
            if not columns["Middlebury"]:
                parser.error(f"no folder in {arguments.truth} has a truth.flo")
        for reach in REACHES:
            scenes = {seed: Path(scratch, f"{reach}-{seed}") for seed in SEEDS}
            for seed, scene in scenes.items():
                write_scene(scene, seed, reach)
            columns[f"{reach} px"] = list(scenes.values())

        print("| Options |", " | ".join(columns), "|")
        print("|---" * (1 + len(columns)) + "|")
        for method in METHODS:
            command = [arguments.program, "pair", *method.split(), *options]
            means = (statistics.mean(error(command, s) for s in c) for c in columns.values())
            print(f"| `{method}` |", " | ".join(f"{mean:.2f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
