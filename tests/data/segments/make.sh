#!/usr/bin/env bash
# Makes the clips that src/input/segments/tests.rs reads: 300 frames, with a key frame every 30.
set -euo pipefail
cd "$(dirname "$0")"

clip() {
  ffmpeg -v error -y -f lavfi -i testsrc=d=12:s=48x32 -pix_fmt yuv420p -g 30 -fflags +bitexact "$@"
}

clip -c:v libx264 -crf 35 -movflags faststart h264.mp4
clip -c:v libx264 -crf 35 bare.h264
clip -c:v libx264 -crf 35 -coder 0 -frames:v 30 other.h264
clip -c:v libxvid -q:v 20 -bf 2 -vtag XVID packed.avi
ffmpeg -v error -y -ss 0.5 -i h264.mp4 -c copy -fflags +bitexact edited.mp4
