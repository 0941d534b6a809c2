"""Prints the frames a second at which NVIDIA's PyNvVideoCodec decodes copies of one clip.

    scripts/peer/nvdec.py CLIP COPIES

The frames stay on the GPU. Each thread keeps one decoder, and creating it is timed too.
"""

import importlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor

THREADS = 14


def main() -> None:
    clip, copies = sys.argv[1], iter(range(int(sys.argv[2])))
    peer = importlib.import_module("PyNvVideoCodec")

    def decode(_: int) -> int:
        codec = peer.CreateDemuxer(clip).GetNvCodecId()
        decoder = peer.CreateDecoder(gpuid=0, codec=codec, usedevicememory=True)
        return sum(len(decoder.Decode(each)) for _ in copies for each in peer.CreateDemuxer(clip))

    started = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as threads:
        frames = sum(threads.map(decode, range(THREADS)))
    print(frames / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
