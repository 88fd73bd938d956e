#!/bin/sh
# Runs the agent's tests, and then the agent in a real fleet, on other Pythons, with the oldest
# dependencies that pyproject.toml allows and that have wheels for each, and with the installer's.
#
# Usage: scripts/agent_matrix.sh PYTHON...        e.g. scripts/agent_matrix.sh python3.10 python3.15
# Needs uv, and covey[dev] in the `python` on PATH, which runs the coordinator.
set -eu
[ $# -gt 0 ] || { echo "Name at least one Python." >&2; exit 2; }
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
wheel="$work/covey-$(python -c 'import covey; print(covey.__version__)')+agent-py3-none-any.whl"
python -m covey_server.devices.agent_wheel "$wheel"
python -m zipfile --extract "$wheel" "$work/wheel"
sed -n 's/; extra.*//; s/^Requires-Dist: //p' "$work"/wheel/*/METADATA >"$work/needs.txt"

for interpreter in "$@"; do
    for resolution in oldest pinned; do
        venv="$work/venv"
        rm -rf "$venv" "$work/fleet"
        uv venv --quiet --python "$interpreter" "$venv"
        install() { uv pip install --quiet --python "$venv" --only-binary :all: "$@"; }
        case $resolution in
        oldest) install --resolution lowest-direct --requirement "$work/needs.txt" ;;
        pinned) install -c edge_agent/covey_agent/install/pins.txt -r "$work/needs.txt" ;;
        esac
        echo "== $("$venv/bin/python" --version), $resolution:" \
            "$(uv pip freeze --quiet --python "$venv" |
                grep -E '^(click|filelock|grpcio|msgspec|numpy|onnxruntime|protobuf)==' | xargs)"
        install --no-deps "$wheel"
        install pytest pytest-timeout hypothesis httpx pillow pillow-heif
        # The tests read a pool, with parts of covey that the wheel lacks. The fleet needs none.
        "$venv/bin/python" -m pytest -q -p no:cacheprovider --noconftest -o "pythonpath=. core" \
            tests/agent --ignore tests/agent/install --ignore tests/agent/test_doctor.py
        python -m tests.deploy.mixed_fleet "$venv/bin/python" "$work/fleet" "$(uname -m)"
    done
done
