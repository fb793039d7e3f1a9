"""How `make` gets a Python that serves. The PATH here has none, and nothing is downloaded."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandboxed import write

pytestmark = [pytest.mark.e2e, pytest.mark.cold]


@pytest.fixture
def make_venv(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "scripts", tmp_path / "scripts")
    write(tmp_path / "bin/python3", "#!/bin/sh\nexit 1\n", 0o755)
    for name in ("sh", "rm", "mktemp", "mkdir", "ln"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def make_venv(*named):
        command = ("sh", "scripts/make-venv.sh", ".venv", "3.11", *named)
        variables = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return make_venv


def test_one_is_fetched_once_and_the_venv_is_then_kept(make_venv, tmp_path):
    real = Path(sys.executable).resolve()
    fetch = f"#!/bin/sh\nmkdir -p .python/bin && ln -s '{real}' .python/bin/python3\n"
    write(tmp_path / "bin/micromamba", fetch, 0o755)
    first = make_venv()
    assert first.returncode == 0 and "is fetched from conda-forge" in first.stdout
    (kept := tmp_path / ".venv/kept").touch()
    again = make_venv()
    assert (again.returncode, again.stdout) == (0, "") and kept.exists()


@pytest.mark.parametrize(
    ("named", "words"), [("", "could not be fetched"), ("python3", "python3 is not a Python 3.11")]
)
def test_with_none_to_be_had_it_says_what_to_install(make_venv, tmp_path, named, words):
    done = make_venv(named)
    assert done.returncode == 1 and not (tmp_path / ".venv").exists()
    assert words in done.stderr and "uv python install 3.13" in done.stderr
