#!/bin/sh
# Installs the last release into .venv-released, from this repository's history, for tests/released.
set -eu
cd "$(dirname "$0")/.."
commit=139adfef0090328f199743899e7366127c5f9706
venv=.venv-released
[ "$(cat $venv/commit 2>/dev/null)" != $commit ] || exit 0
git cat-file -e $commit || git fetch --quiet --depth 1 origin $commit
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive $commit | tar -x -C "$source"
python3 -m venv --clear $venv
$venv/bin/pip install -q "$source[server,postgres]"
echo $commit >$venv/commit
