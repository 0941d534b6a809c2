#!/usr/bin/env bash
# Writes the trees of cases.txt with the program $1, which must be denseflow 0.1.0. They stand for
# what users have stored, so a failing test is never a reason to make them again.
set -euo pipefail
program=$(realpath "$1")
cd "$(dirname "$0")"
mkdir -p in/walk
cp ../../../samples/pan.avi in/walk
echo in/walk/pan.avi >list.txt
while read -r tree line; do
  # shellcheck disable=SC2086  # the line is a list of words
  "$program" ${line/OUT/$tree} --device cpu
done <cases.txt
rm -r in list.txt
