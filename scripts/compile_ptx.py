"""Compiles each kernels/*.cu to PTX for sm_30 with NVRTC 10.2, the last that has that target.

scripts/ptx.sh installs the compiler and runs this.
"""

import argparse
import ctypes
import re
import sys
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
OPTIONS = ["--gpu-architecture=compute_30", "--std=c++14", "--fmad=false", "--ftz=true"]


def with_includes(path: Path, seen: set[Path]) -> str:
    """The text of `path` with each included file put in once, and line numbers kept."""
    if path in seen:
        return ""
    seen.add(path)
    name = path.relative_to(KERNELS)
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if include := re.fullmatch(r'#include "(.+)"', line):
            lines.append(with_includes((path.parent / include[1]).resolve(), seen))
            lines.append(f'#line {number + 1} "{name}"')
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines)


def fetch_text(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    """The compiled program's `PTX` or its `ProgramLog`."""
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def compile_source(nvrtc: ctypes.CDLL, path: Path) -> str:
    """The PTX of one source file. A warning counts as an error."""
    program = ctypes.c_void_p()
    source = with_includes(path, set()).encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, path.name.encode(), 0, None, None)
    options = (ctypes.c_char_p * len(OPTIONS))(*(option.encode() for option in OPTIONS))
    status = nvrtc.nvrtcCompileProgram(program, len(OPTIONS), options)
    log = fetch_text(nvrtc, program, "ProgramLog")
    if status != 0 or log:
        sys.exit(f"cannot compile {path} (NVRTC status {status}):\n{log}")
    return fetch_text(nvrtc, program, "PTX")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the .ptx files")
    output: Path = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)
    nvrtc = ctypes.CDLL("libnvrtc.so.10.2")
    for path in sorted(KERNELS.glob("*.cu")):
        (output / f"{path.stem}.ptx").write_text(compile_source(nvrtc, path), encoding="utf-8")


if __name__ == "__main__":
    main()
