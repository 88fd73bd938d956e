#!/usr/bin/env bash
# Runs the demo and a quick pass over every extra, from a built wheel: on the oldest Python with the
# lowest dependencies that pyproject.toml allows, and on the newest with the newest.
#
# Usage: scripts/other_pythons.sh [oldest] [newest]         Needs micromamba and uv.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=(--extra server --extra train --extra sound --extra stream --extra postgres)
[ $# -gt 0 ] || set -- oldest newest

for age in "$@"; do
  case $age in
  oldest) resolution=lowest-direct conda=(python=3.10 pytorch-cpu=2.6 "torchvision=0.21=cpu*") ;;
  # pi-heif has no wheel for a later Python yet.
  newest) resolution=highest conda=(python=3.14 pytorch-cpu "torchvision=*=cpu*") ;;
  *) echo "Name oldest or newest, not $age." >&2 && exit 2 ;;
  esac
  prefix=$PWD/.venv-$age
  python=(--quiet --python "$prefix/bin/python")
  # torch comes from conda-forge, since PyPI's brings gigabytes of CUDA.
  [ -d "$prefix" ] || micromamba create -q -y -p "$prefix" -c conda-forge "${conda[@]}"
  uv pip compile "${python[@]}" --only-binary :all: --resolution $resolution --no-annotate \
    "${extras[@]}" pyproject.toml | grep -vE '^(torch|torchvision|triton|(nvidia|cuda)-.*)==' |
    uv pip install "${python[@]}" --compile-bytecode --no-deps --requirement -
  uv pip install "${python[@]}" --compile-bytecode --no-deps --reinstall-package covey .
  uv pip install "${python[@]}" --compile-bytecode pytest pytest-timeout pytest-xdist hypothesis

  echo "== $("$prefix/bin/python" --version), $age dependencies"
  # A wheel would load the system's libstdc++ first, which may be too old for conda-forge's torch.
  LD_PRELOAD=$prefix/lib/libstdc++.so.6 "$prefix/bin/python" -m pytest -q --numprocesses 2 \
    -p no:cacheprovider tests/every_extra.py tests/cameras/test_{network,streamed_wav,tags}.py \
    tests/core/inputs/test_sounds.py
done
