#!/usr/bin/env bash
# Installs what the tests need, and runs them on a build against the system's OpenCV. Tests that
# need a GPU, or the real clips in DENSEFLOW_TEST_DATA, show as ignored without them.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

install_build_packages
apt_install ffmpeg python3-venv strace
cargo test --release --locked -- --format terse

pip_install tests/formats/requirements.txt
# The settings in pyproject.toml are for the Python package's tests.
"$venv/bin/pytest" --quiet --override-ini filterwarnings= tests/formats
