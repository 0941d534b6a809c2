#!/usr/bin/env bash
# Installs what the build needs, builds denseflow, and writes the flow of the sample clip to out/.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

install_build_packages
cargo run --release --locked -- extract samples/pan.avi -o out
ls out/pan
