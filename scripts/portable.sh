#!/usr/bin/env bash
# Runs a cargo command, in release mode, with OpenCV and FFmpeg linked statically. The result
# needs only libc and libstdc++, so it can be copied to a GPU server.
#
#   scripts/portable.sh          build target/portable/release/denseflow
#   scripts/portable.sh test     any other cargo command, with its arguments
#   scripts/portable.sh wheel    build the Python wheel with maturin, with its arguments
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$(scripts/portable-deps.sh)
libraries=(opencv_{videoio,imgcodecs,imgproc,core} liblibjpeg-turbo liblibpng
  avformat avcodec swscale avutil dav1d z)
export OPENCV_INCLUDE_PATHS=$prefix/include/opencv4
OPENCV_LINK_PATHS=$prefix/lib,$prefix/lib/opencv4/3rdparty,$(dirname "$(cc -print-file-name=libz.a)")
OPENCV_LINK_LIBS=$(printf 'static=%s,' "${libraries[@]}")
export OPENCV_LINK_PATHS OPENCV_LINK_LIBS
export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
export CARGO_TARGET_DIR=target/portable
# Cargo copies static libraries into the crates that link them, and does not see when they change.
if ! cmp -s "$prefix/opencv.built" "$CARGO_TARGET_DIR/libraries.built"; then
  cargo clean --quiet --release --package ffmpeg-sys-next --package opencv
  install -D -m 644 "$prefix/opencv.built" "$CARGO_TARGET_DIR/libraries.built"
fi
if [ "${1:-}" = wheel ]; then
  exec "${MATURIN:-maturin}" build --release "${@:2}"
fi
exec cargo "${1:-build}" --release "${@:2}"
