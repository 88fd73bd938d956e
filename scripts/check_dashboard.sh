#!/usr/bin/env bash
# Checks the types of the dashboard's scripts, and lints them. It needs Node 18.18 or later.
set -euo pipefail
cd "$(dirname "$0")/../server"
npm ci --silent --ignore-scripts
npm run --silent check
