#!/bin/sh
# Print a Python from the given version up to 3.13, or nothing.
check="import sys; sys.exit(not (3, ${1#3.}) <= sys.version_info[:2] <= (3, 13))"
pyenv_versions="${PYENV_ROOT:-$HOME/.pyenv}/versions"
for python in python3 python3.13 python3.12 python3.11 "$pyenv_versions"/3.1[1-3]*/bin/python; do
    if "$python" -c "$check" 2>/dev/null; then
        echo "$python"
        break
    fi
done
