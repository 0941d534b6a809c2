"""Feeds a PyTorch DataLoader with stacks of flow that are computed on the fly.

python python/examples/dataloader.py VIDEO...
"""

import sys
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DataLoader

import denseflow


class FlowStacks:
    """Each video's first fields, as the 20×224×224 input of a two-stream network."""

    def __init__(self, videos: list[str], length: int = 10, bound: float = 20) -> None:
        self.videos, self.length, self.bound = videos, length, bound
        # Each worker opens the GPU when it first uses its copy of the engine.
        self.engine = denseflow.Engine(algorithm="tvl1", threads=2)

    def __len__(self) -> int:
        return len(self.videos)

    def __getitem__(self, index: int) -> NDArray[np.float32]:
        fields = self.engine.iter_flow(self.videos[index], size=(224, 224))
        flow = np.stack(list(islice(fields, self.length)))
        # A short video is repeated.
        flow = flow[np.arange(self.length) % len(flow)]
        stack = flow.transpose(0, 3, 1, 2).reshape(-1, 224, 224)
        return (stack / self.bound).clip(-1, 1)


def main() -> None:
    # "spawn", since a forked worker cannot use the GPU once the model is on it.
    loader = DataLoader(
        FlowStacks(sys.argv[1:]),
        batch_size=8,
        num_workers=2,
        multiprocessing_context="spawn",
        persistent_workers=True,
    )
    for batch in loader:
        print(tuple(batch.shape), batch.dtype, f"mean {batch.mean():.3f}")


if __name__ == "__main__":
    main()
