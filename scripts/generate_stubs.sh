#!/usr/bin/env bash
# Regenerates the protobuf stubs into core/, or into the folder given.
# Stubs refuse a runtime older than their generator, so this uses the oldest supported one.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-core}
tools=${COVEY_STUB_TOOLS:-.venv-stubs}
if ! "$tools/bin/python" -c "import grpc_tools" 2>/dev/null; then
  python3 -m venv "$tools"
  "$tools/bin/pip" install -q --only-binary :all: grpcio-tools==1.66.2
fi
"$tools/bin/python" -m grpc_tools.protoc -Icore --python_out="$out" --pyi_out="$out" \
  covey_core/link/fleet.proto
