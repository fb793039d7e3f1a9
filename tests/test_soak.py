"""A short run of `make soak`."""

import subprocess
import sys

import pytest


@pytest.mark.cold
@pytest.mark.e2e
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
def test_faults_of_every_kind_lose_nothing_and_double_nothing(pytestconfig):
    command = [sys.executable, "-m", "tests.benchmarks.soak", "--faults=6", "--tasks=1"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (done.returncode, "Violations: 0" in done.stdout) == (0, True), done.stdout + done.stderr
    assert "| tasks landed |" in done.stdout
