"""The sandbox's tests again, as an account that is not root. CI runs the rest as root."""

import os
import pwd
import stat
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]


def as_nobody(home):
    """Python may be under /root, so this shows it to `nobody` in a view of its own."""
    nobody = pwd.getpwnam("nobody")
    os.chown(home, nobody.pw_uid, nobody.pw_gid)
    needed = {Path(each).resolve() for each in (ROOT, sys.prefix, sys.base_prefix)}
    closed = {x for path in needed for x in path.parents if not x.stat().st_mode & stat.S_IXOTH}
    view = ["bwrap", "--dev-bind", "/", "/"]
    for folder in sorted(closed):
        view += ["--tmpfs", folder]
    for path in sorted(x for x in needed if closed & set(x.parents)):
        view += [word for above in reversed(path.parents) for word in ("--dir", above)]
        view += ["--ro-bind", path, path]
    ids = (f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups")
    return [*view, "setpriv", *ids]


def test_the_sandbox_holds_for_an_ordinary_account():
    with TemporaryDirectory() as home:
        switch = as_nobody(home) if os.getuid() == 0 else []
        variables = {"HOME": home, "TMPDIR": home, "PATH": os.defpath, "LANG": "C.UTF-8"}

        def call(*command):
            options = {"cwd": ROOT, "env": variables, "capture_output": True, "text": True}
            done = subprocess.run([*switch, *command], check=False, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        assert call("id", "-u") != "0\n"
        tests = ("tests/buzz_agents/sandbox", "-p", "no:cacheprovider", "-k", "not guest")
        report = call(sys.executable, "-m", "pytest", *tests)
    assert " passed" in report and "skipped" not in report
