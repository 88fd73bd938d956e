#!/usr/bin/env bash
# Sets up .venv with everything the tests need, and runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -d .venv ] || python3 -m venv .venv
.venv/bin/pip install -q -e ".[dev]"
# The tests start covey hundreds of times, and PYTHONDONTWRITEBYTECODE may be set.
.venv/bin/python -m compileall -q core selector tasks cameras export edge_agent server cli
exec .venv/bin/pytest -q --numprocesses 2 --dist loadfile "$@"
