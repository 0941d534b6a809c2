#!/usr/bin/env bash
# Builds peer.cpp against OpenCV 4.14's CUDA modules, and prints the program's path. No GPU is
# needed, and the program runs wherever there is a driver for CUDA 13.
#
#   scripts/peer/build.sh [ARCHITECTURE]     such as 8.6; the default is 9.0, the H100's
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
. "$here/../common.sh"
architecture=${1:-9.0}
toolkit=$cache/cuda-13.0 source=$cache/peer/source build=$cache/peer/$architecture
cuda=$toolkit/targets/x86_64-linux

configure() {
  local off=() feature
  for feature in WITH_{ADE,CUBLAS,CUDNN,CUFFT,EIGEN,FFMPEG,IPP,ITT,LAPACK,NVCUVENC,NVCUVID,OPENCL,PROTOBUF} \
    BUILD_{TESTS,PERF_TESTS,JAVA,opencv_apps}; do
    off+=("-D$feature=OFF")
  done
  # The module declares a dependency that its sources do not use.
  sed -i 's/ opencv_optflow / /' "$source/opencv_contrib/modules/cudaoptflow/CMakeLists.txt"
  cmake -S "$source/opencv" -B "$build" -G Ninja "${off[@]}" -DCMAKE_BUILD_TYPE=Release \
    -DOPENCV_EXTRA_MODULES_PATH="$source/opencv_contrib/modules" -DCPU_DISPATCH= \
    -DBUILD_LIST=cudev,cudalegacy,cudaoptflow -DWITH_CUDA=ON -DCUDA_ARCH_BIN="$architecture" \
    -DENABLE_CUDA_FIRST_CLASS_LANGUAGE=ON -DCMAKE_CUDA_COMPILER="$toolkit/bin/nvcc" \
    -DCMAKE_CUDA_HOST_COMPILER=g++ -DCUDAToolkit_ROOT="$cuda"
}

# The whole modules take a hundred core-minutes. These files hold all that the three algorithms call.
needed_objects() {
  local files='opencv_core.dir|imgproc.dir/src/smooth.dispatch.cpp|cudaoptflow.dir/src/(cuda/)?(tvl1flow|farneback|brox)\.'
  files+='|cudalegacy.dir/src/(cuda/)?(NCV|NCVBroxOpticalFlow|NPP_staging)\.'
  files+='|cudawarping.dir/src/(cuda/)?(resize|pyramids|pyr_down)\.'
  files+='|cudaarithm.dir/src/(cuda/(split_merge|sum|mul_scalar|mul_mat)|element_operations)\.'
  ninja -C "$build" -t targets all | cut -d: -f1 | grep -E "($files).*\.o$"
}

{
  [ -x "$toolkit/bin/nvcc" ] || conda_install "$toolkit" cuda-version=13.0 cuda-nvcc-impl cuda-cudart-static libnpp-dev
  [ -d "$source" ] || unpack_python_source opencv-contrib-python-headless 4.14.0.94 \
    6cd98a20010c80bf9e6a9cff6189dd2c10bd111fb0aa4d5c6361389514a0ff6c "$source"
  [ -e "$build/build.ninja" ] || configure
  mapfile -t objects < <(needed_objects)
  cd "$build"
  ninja -j"$(nproc)" "${objects[@]}"
  g++ -O2 -Wall -o peer "$here/peer.cpp" -I. -I"$source/opencv/modules/core/include" \
    -I"$source/opencv_contrib/modules/cudaoptflow/include" "${objects[@]}" \
    -Wl,--gc-sections -s -L"$cuda/lib" -lcudart_static -lz -ldl -lrt -pthread
} >&2
echo "$build/peer"
