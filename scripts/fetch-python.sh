#!/bin/sh
# Put conda-forge's Python 3.13 in .python/.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf .python

if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/.python" --override-channels \
        --channel conda-forge python=3.13
else
    # Rattler is conda's own library, and any Python's pip can install it.
    python3 -m venv "$scratch/venv"
    "$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --only-binary :all: py-rattler==0.28.0
    "$scratch/venv/bin/python" scripts/fetch_python.py "$PWD/.python" "$scratch"
fi
echo '*' >.python/.gitignore
