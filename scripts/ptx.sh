#!/usr/bin/env bash
# Keeps kernels/ptx, which the binary embeds, in step with the CUDA sources. No GPU is needed.
#
#   scripts/ptx.sh            write the PTX again
#   scripts/ptx.sh check      fail if it is stale, or does not assemble for some architecture
#   scripts/ptx.sh usage 90   print each kernel's registers and spills on one architecture
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

compile_into() {
  local nvrtc=$cache/nvrtc-10.2
  if [ ! -e "$nvrtc/lib/libnvrtc.so.10.2" ]; then
    conda_install "$nvrtc" --no-deps cudatoolkit=10.2
  fi
  LD_LIBRARY_PATH=$nvrtc/lib python3 scripts/compile_ptx.py "$1"
}

# Prints the path of a ptxas that knows sm_$1. CUDA 12 has dropped Kepler.
ptxas_for() {
  local package=nvidia-cuda-nvcc-cu12==12.9.86 folder=$cache/ptxas-12.9
  if [ "$1" -lt 50 ]; then
    package=nvidia-cuda-nvcc-cu11==11.8.89 folder=$cache/ptxas-11.8
  fi
  [ -d "$folder" ] || python3 -m pip install --quiet --no-deps --target "$folder" "$package" >&2
  echo "$folder/nvidia/cuda_nvcc/bin/ptxas"
}

assemble() {
  local ptxas file
  ptxas=$(ptxas_for "$1")
  for file in kernels/ptx/*.ptx; do
    "$ptxas" --gpu-name "sm_$1" "${@:2}" --output-file "$scratch/kernel.cubin" "$file"
  done
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
case ${1:-write} in
  write) compile_into kernels/ptx ;;
  usage) assemble "${2:?which architecture?}" --verbose 2>&1 | grep -E 'Compiling|spill|Used' ;;
  check)
    compile_into "$scratch/ptx"
    if ! diff --recursive --brief "$scratch/ptx" kernels/ptx; then
      echo "error: the PTX is stale. Run scripts/ptx.sh and commit the result" >&2
      exit 1
    fi
    for architecture in 35 37 50 52 60 61 70 75 80 86 89 90 120; do
      assemble "$architecture"
      echo "the PTX assembles for sm_$architecture"
    done
    ;;
  *)
    echo "usage: $0 [check | usage ARCHITECTURE]" >&2
    exit 2
    ;;
esac
