#!/usr/bin/env bash
# Builds against the newest FFmpeg that conda-forge has, and runs the unit and command tests, which
# include all decoding tests. It needs micromamba, mamba or conda. The arguments go to the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

install_build_packages
ffmpeg=$cache/ffmpeg-newest
[ -x "$ffmpeg/bin/ffmpeg" ] || conda_install "$ffmpeg" 'ffmpeg>=7=gpl*'

# Only the tests get this FFmpeg's libraries and its command. The compilers keep the system's.
runner="['env', 'LD_LIBRARY_PATH=$ffmpeg/lib', 'PATH=$ffmpeg/bin:$PATH']"
cargo=(--release --locked --target-dir target/ffmpeg-newest --config "target.'cfg(all())'.runner=$runner")
export FFMPEG_DIR=$ffmpeg
version=$("$ffmpeg/bin/ffmpeg" -version | awk 'NR == 1 { print $3 }')
cargo run --quiet "${cargo[@]}" -- doctor | grep -F "FFmpeg $version"
cargo test "${cargo[@]}" --lib --test cli -- "$@"
