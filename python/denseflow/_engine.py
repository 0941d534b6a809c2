"""Flow in memory, from arrays and from videos."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from . import _native
from ._errors import UsageError
from ._options import EngineOptions, FrameOptions, StrPath, VideoOptions, spell

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack

# A child that is forked in the middle of a frame would wait for ever for the libraries' locks.
os.register_at_fork(
    before=functools.partial(_native.pause_coding, True),
    after_in_parent=functools.partial(_native.pause_coding, False),
    after_in_child=functools.partial(_native.pause_coding, False),
)


class Engine:
    """One algorithm on one device, kept ready between calls. Threads may share it.

    The device is opened by the first call in each process. So an engine can be made in a data
    set's constructor, and then be forked or pickled into the loader's workers.
    """

    def __init__(self, **options: Unpack[EngineOptions]) -> None:
        self.__setstate__({"arguments": spell(options, EngineOptions)})

    def __getstate__(self) -> dict[str, list[str]]:
        return {"arguments": self._arguments}

    def __setstate__(self, state: dict[str, list[str]]) -> None:
        self._arguments = state["arguments"]
        self.close()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the device's memory. A later call opens the device again."""
        self._native = _native.Engine(self._arguments)
        self._process = os.getpid()

    @property
    def device(self) -> str:
        """Where flow is computed, such as "cuda:0 (NVIDIA H100)"."""
        return self._own().device()

    def flow(self, frames: ArrayLike) -> NDArray[np.float32]:
        """Like `denseflow.flow`."""
        return self._own().flow(_contiguous(frames))

    def iter_flow(
        self, video: StrPath, **options: Unpack[FrameOptions]
    ) -> Iterator[NDArray[np.float32]]:
        """Like `denseflow.iter_flow`."""
        return _fields(self._own(), video, options)

    def _own(self) -> _native.Engine:
        if self._process != os.getpid():
            self.close()
        return self._native


def flow(frames: ArrayLike, **options: Unpack[EngineOptions]) -> NDArray[np.float32]:
    """The flow from each frame to the next.

    `frames` is uint8, with the shape (T + 1, H, W) for grey or (T + 1, H, W, 3) for RGB. The result
    has the shape (T, H, W, 2): the motion to the right and downward, in pixels.

    The engine is kept for the next call with the same options.
    """
    return _kept_engine(options).flow(_contiguous(frames))


def iter_flow(video: StrPath, **options: Unpack[VideoOptions]) -> Iterator[NDArray[np.float32]]:
    """The flow of each pair of a video, or of a folder of images, with the shape (H, W, 2).

    Other threads decode and compute ahead. Memory does not grow with the video's length.
    """
    spell(options, VideoOptions)
    frames = {key: value for key, value in options.items() if key in FrameOptions.__annotations__}
    others = {key: value for key, value in options.items() if key not in frames}
    return _fields(_kept_engine(others), video, frames)


def _kept_engine(options: Mapping[str, object]) -> _native.Engine:
    return _engine_for(os.getpid(), *spell(options, EngineOptions))


@functools.lru_cache(maxsize=1)
def _engine_for(process: int, *arguments: str) -> _native.Engine:
    return _native.Engine(list(arguments))


def _fields(
    engine: _native.Engine, path: StrPath, options: Mapping[str, object]
) -> Iterator[NDArray[np.float32]]:
    # Opened outside the generator, so that a bad video raises at the call.
    video = _native.Video(engine, os.fsdecode(path), spell(options, FrameOptions))

    def read() -> Iterator[NDArray[np.float32]]:
        try:
            while (field := video.read()) is not None:
                yield field[0]
        finally:
            video.close()

    fields = read()
    # The threads that read ahead end with the iterator, and before the interpreter does.
    weakref.finalize(fields, video.close)
    return fields


def _contiguous(frames: ArrayLike) -> NDArray[np.uint8]:
    """`frames` with four axes, in C order."""
    import numpy as np

    expected = "expected uint8 frames with the shape (T, H, W) for grey or (T, H, W, 3) for RGB"
    if isinstance(frames, str | os.PathLike):
        raise TypeError(f"{expected}, got a path: use iter_flow for a video")
    try:
        array = np.asarray(frames)
    except ValueError as error:
        raise UsageError(f"{expected}, got frames of different shapes") from error
    if array.dtype != np.uint8:
        raise TypeError(f"{expected}, got {array.dtype}")
    if array.shape[2:] == (3,):
        raise UsageError(f"{expected}, got {array.shape}, which looks like one colour image")
    if array.ndim == 3:
        array = array[..., None]
    if array.shape[3:] not in ((1,), (3,)):
        raise UsageError(f"{expected}, got {array.shape}")
    return np.ascontiguousarray(array)
