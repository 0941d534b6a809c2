#!/usr/bin/env bash
# Installs denseflow in every way that docs/install.md describes, and runs an extraction with each,
# outside the checkout. Ways through git or the crate take what is committed.
#
#   scripts/installs.sh [WAY...]    tarball, wheel, cargo-git, crate, pip-git; by default all
#
# The first two take what scripts/release.sh has built, and "tarball" needs what image-bases.sh
# does. The others build against the system's OpenCV.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
container=
trap 'rm -rf "$scratch"; [ -z "$container" ] || buildah rm "$container" >/dev/null' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target/installs}
repository=file://$(git rev-parse --path-format=absolute --git-common-dir)
commit=$(git rev-parse HEAD)

# The arguments are the command that starts the program.
check_program() {
  "$@" extract pan.avi -o flow
  "$@" verify flow
  [ "$(find flow/pan -name 'flow_*.jpg' | wc -l)" = 10 ]
}

check_package() {
  python3 -m venv venv
  venv/bin/pip install --quiet "$1"
  check_program venv/bin/denseflow
  venv/bin/python -c '
import denseflow
assert abs(next(denseflow.iter_flow("pan.avi", device="cpu"))[40, 60, 0] - 2) < 0.2'
}

check() {
  case $1 in
    tarball)
      export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot} STORAGE_DRIVER=${STORAGE_DRIVER:-vfs}
      "$checkout/scripts/image-bases.sh" base
      container=$(buildah from --pull-never localhost/denseflow-base)
      tar -xf "$checkout"/target/dist/*.tar.gz --strip-components=1
      check_program buildah run --volume "$PWD:/data" --workingdir /data "$container" /data/bin/denseflow
      ;;
    wheel) check_package "$checkout"/target/dist/*.whl ;;
    cargo-git)
      cargo install --locked --root . --git "$repository" --rev "$commit" denseflow
      check_program bin/denseflow
      ;;
    crate)
      mkdir source
      git -C "$checkout" archive "$commit" | tar -xC source
      cargo package --no-verify --manifest-path source/Cargo.toml
      tar -xf "$CARGO_TARGET_DIR"/package/denseflow-*.crate
      rm -rf source "$CARGO_TARGET_DIR/package"
      cargo install --locked --root . --path denseflow-*/
      check_program bin/denseflow
      ;;
    pip-git) check_package "git+$repository@$commit" ;;
    *) echo "error: there is no way called $1" >&2 && exit 2 ;;
  esac
}

[ $# -gt 0 ] || set -- tarball wheel cargo-git crate pip-git
for way; do
  echo "== $way"
  mkdir "$scratch/$way"
  cd "$scratch/$way"
  cp "$checkout/samples/pan.avi" .
  check "$way"
done
echo "installs: $# passed, 0 failed"
