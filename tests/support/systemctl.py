"""Stands in for `systemctl --user`: it logs each call, and runs a unit's ExecStart."""

import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

home, (_, verb, *units) = Path.home(), sys.argv[1:]
with (home / "systemctl.log").open("a") as log:
    print(verb, file=log)
if verb in ("restart", "start"):
    unit = (home / ".config" / "systemd" / "user" / units[0]).read_text()
    line = unit.partition("ExecStart=:")[2].partition("\n")[0].replace("%%", "%")
    pairs = shlex.split(unit.partition("Environment=")[2].partition("\n")[0].replace("%%", "%"))
    variables = {"HOME": home} | dict(pair.split("=", 1) for pair in pairs)
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    service = subprocess.Popen(shlex.split(line), env=variables, **quiet)
    (home / "service.pid").write_text(str(service.pid))
if verb == "is-active":
    pid = int((home / "service.pid").read_text())
    with suppress(psutil.NoSuchProcess):
        if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            sys.exit(0)
    sys.exit(3)
