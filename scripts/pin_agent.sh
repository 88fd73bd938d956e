#!/bin/sh
# Renews the versions that the installer puts on a device, and checks that each has a wheel for
# every supported Python and processor. Needs uv. Run scripts/agent_matrix.sh afterwards.
set -eu
cd "$(dirname "$0")/.."
pins=edge_agent/covey_agent/install/pins.txt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# GPU builds of onnxruntime up to 1.23 also need these two.
printf 'coloredlogs\nsympy\n' >"$work/gpu.in"
compile() { uv pip compile --quiet --only-binary :all: --no-header --no-annotate "$@"; }
compile --universal --python-version 3.10 --extra agent pyproject.toml "$work/gpu.in" >"$work/pins"
for python in 3.10 3.11 3.12 3.13 3.14; do
    for machine in aarch64 x86_64; do
        compile --python-version "$python" --python-platform "$machine-manylinux_2_31" \
            "$work/pins" >/dev/null
    done
done
{ echo "# Written by scripts/pin_agent.sh."; cat "$work/pins"; } >"$pins"
