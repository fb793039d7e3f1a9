"""One module for each group of `buzz` commands. `cli/main.py` says how to add one."""
