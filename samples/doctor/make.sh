#!/usr/bin/env bash
# Makes the clips on which `denseflow doctor` compares a GPU's decoders with the CPU's.
set -euo pipefail
cd "$(dirname "$0")"

clip() {
  ffmpeg -v error -y -f lavfi -i testsrc2=d=0.4:s=192x152 -pix_fmt yuv420p -fflags +bitexact "$@"
}

clip -c:v libx264 -crf 35 h264.mp4
clip -c:v libx265 -crf 38 -x265-params log-level=none:info=0 hevc.mp4
clip -c:v libvpx-vp9 -crf 55 -b:v 0 vp9.webm
clip -c:v libaom-av1 -crf 55 -cpu-used 8 av1.webm
