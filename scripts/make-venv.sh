#!/bin/sh
# make-venv.sh FOLDER OLDEST [PYTHON]: make a virtual environment, with a Python that serves.
set -eu
folder=$1 oldest=$2 named=${3:-}
find_python() { sh scripts/find-python.sh "$oldest" "$@"; }
give_up() {
    echo "$1" >&2
    echo "Install Python $oldest to 3.13 with its venv module, and run make again. For example:" >&2
    echo "    uv python install 3.13      or      brew install python@3.13" >&2
    echo "If you have one that is not on your PATH, name it: make PYTHON=/path/to/python3.13" >&2
    exit 1
}

if [ -n "$named" ]; then
    python=$(find_python "$named")
    [ -n "$python" ] || give_up "$named is not a Python $oldest to 3.13 that has the venv module."
elif [ -n "$(find_python "$folder/bin/python")" ] && [ -x "$folder/bin/pip" ]; then
    exit 0
else
    python=$(find_python)
fi
if [ -z "$python" ]; then
    echo "No Python $oldest to 3.13 was found, so 3.13 is fetched from conda-forge into .python."
    sh scripts/fetch-python.sh || give_up "Python 3.13 could not be fetched."
    python=$(find_python)
    [ -n "$python" ] || give_up "The Python that was fetched does not run on this machine."
fi
"$python" -m venv --clear "$folder"
