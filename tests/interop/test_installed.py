"""The journeys again, with every program started for real from an installed copy."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={folder}", ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository with the working tree as it stands, committed or not."""
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=0")
    call("git", *author, "commit", "-m", "Snapshot", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize(("source", "journeys"), [(wheel, ""), (git_url, "test_first_day.py")])
def test_the_journeys_run_from(source, journeys, tmp_path, monkeypatch):
    python, elsewhere = tmp_path / "venv" / "bin" / "python", tmp_path / "elsewhere"
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    packages = (source(tmp_path / "source"), "pytest", "pytest-asyncio", "pytest-timeout")
    call(python, "-m", "pip", "install", "-c", ROOT / "constraints.txt", *packages)
    shutil.copytree(ROOT / "tests", elsewhere / "tests")
    shutil.copy(ROOT / "pyproject.toml", elsewhere)

    location = call(python, "-c", "import buzz_tui; print(buzz_tui.__file__)", cwd=elsewhere)
    assert location.startswith(str(tmp_path / "venv"))
    report = call(python, "-m", "pytest", "--cold", f"tests/journeys/{journeys}", cwd=elsewhere)
    assert " passed" in report and "skipped" not in report

    if source is wheel:  # Speech is not installed with it, and one command adds it.
        buzz = python.with_name("buzz")
        refused = subprocess.run([buzz, "huddles", "devices"], capture_output=True, text=True)
        assert "buzz huddles install" in refused.stderr
        monkeypatch.setenv("PIP_CONSTRAINT", str(ROOT / "constraints.txt"))
        call(buzz, "huddles", "install", cwd=elsewhere)
        assert call(buzz, "huddles", "devices", cwd=elsewhere).startswith("[")
