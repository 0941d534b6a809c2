"""Flow on the disk."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from . import _native
from ._options import ExtractOptions, StrPath, spell_job
from ._report import Report, VideoReport

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack


def extract(
    inputs: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    on_video: Callable[[VideoReport], object] | None = None,
    **options: Unpack[ExtractOptions],
) -> Report:
    """Writes the flow of videos, folders of videos or lists, as `denseflow extract` does.

    A video that fails raises nothing: it is in `Report.failed`. `on_video` is called as each video
    ends, and stops the run if it raises. Finished videos stay, and the same call resumes.
    """
    videos = []

    def add(line: str) -> None:
        videos.append(VideoReport.from_json(line))
        if on_video:
            on_video(videos[-1])

    summary = json.loads(_native.extract(spell_job(inputs, out, options), add))
    videos.sort(key=lambda video: video.name)
    return Report(videos, summary["seconds"], summary["device"])


def load(path: StrPath, bound: float | None = None) -> NDArray[np.float32]:
    """One video's stored flow, in pixels, with the shape (T, H, W, 2).

    `path` is the video's folder or file in an output, or `out/name` for any layout. `bound` is
    needed only for quantised flow without a record, such as that of the older tools.
    """
    return _native.load(os.fsdecode(path), bound)
