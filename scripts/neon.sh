#!/usr/bin/env bash
# Compiles src/flow for 64-bit Arm on an x86-64 machine, and runs its unit tests in an emulator.
# It needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user. Without rustup's
# aarch64-unknown-linux-gnu target, it takes our oldest supported Rust from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

target=aarch64-unknown-linux-gnu
if [ ! -d "$(rustc --print target-libdir --target $target)" ]; then
  version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  toolchain=$cache/rust-$version
  [ -x "$toolchain/bin/cargo" ] ||
    conda_install "$toolchain" --no-deps {rust,rust-std-{$target,x86_64-unknown-linux-gnu}}="$version"
  PATH=$toolchain/bin:$PATH
fi

# A crate of src/flow alone, which needs no OpenCV for Arm.
crate=$cache/neon
mkdir -p "$crate/src"
ln -sf "$PWD"/src/{flow,simd.rs,sync.rs} "$crate/src"
ln -sfn "$PWD/kernels" "$crate/kernels"
printf '//! The engines.\npub mod flow;\npub mod simd;\nmod sync;\n' > "$crate/src/lib.rs"
cp Cargo.lock "$crate"
{
  printf '[package]\nname = "neon"\nedition = "2024"\n[dependencies]\n'
  grep -E '^(bytemuck|crossbeam-channel|cudarc|fastrand|fearless_simd|libloading|serde|serde_json|thiserror) =' Cargo.toml
} > "$crate/Cargo.toml"

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
cargo test --release --lib --manifest-path "$crate/Cargo.toml" --target $target -- "$@"
