#!/bin/sh
# find-python.sh OLDEST [PYTHON...]: print a Python from that version up to 3.13, or nothing.
# coincurve has no wheel for 3.14, and does not build there.
check="import ensurepip, sys; sys.exit(not (3, ${1#3.}) <= sys.version_info[:2] <= (3, 13))"
shift
[ $# -gt 0 ] || set -- python3 python3.13 python3.12 python3.11 \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[1-3]*/bin/python \
    "${UV_PYTHON_INSTALL_DIR:-${XDG_DATA_HOME:-$HOME/.local/share}/uv/python}"/cpython-3.1[1-3].*/bin/python3 \
    "$PWD/.python/bin/python3"
for python in "$@"; do
    if "$python" -c "$check" 2>/dev/null; then
        echo "$python"
        break
    fi
done
