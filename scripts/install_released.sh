#!/bin/sh
# Installs each release into .venv-released/, from this repository's history, for tests/released.
set -eu
cd "$(dirname "$0")/.."
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT

install() {
    commit=$1 extras=$2
    venv=.venv-released/$(echo "$commit" | cut -c1-7)
    [ ! -e "$venv/installed" ] || return 0
    git cat-file -e "$commit" || git fetch --quiet --depth 1 origin "$commit"
    git archive --prefix "$commit/" "$commit" | tar -x -C "$source"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install -q "$source/${commit}[$extras]"
    touch "$venv/installed"
}

install 139adfef0090328f199743899e7366127c5f9706 server,postgres
install 5681d3ffad1f4e6be8cda12b5a207bdaa75d59db server,pool,postgres
