"""Dense optical flow from videos and arrays, on any NVIDIA GPU or on the CPU."""

# No module imports NumPy before it needs it: the `denseflow` command starts here too.

from ._engine import Engine, flow, iter_flow
from ._errors import Error, FlowWarning, ForkError, GpuError, ReadError, UsageError, WriteError
from ._files import extract, load
from ._native import VERSION
from ._options import EngineOptions, ExtractOptions, VideoOptions
from ._report import Report, VideoReport

__version__ = VERSION
__all__ = [
    "Engine",
    "EngineOptions",
    "Error",
    "ExtractOptions",
    "FlowWarning",
    "ForkError",
    "GpuError",
    "ReadError",
    "Report",
    "UsageError",
    "VideoOptions",
    "VideoReport",
    "WriteError",
    "extract",
    "flow",
    "iter_flow",
    "load",
]
