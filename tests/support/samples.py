from pathlib import Path

import pytest

_SAMPLES = Path(__file__).parents[3] / "shared" / "samples"


def sample_path(name):
    path = _SAMPLES / name
    if not path.exists():
        pytest.skip(f"the public sample ../shared/samples/{name} is absent")
    return path


def sample(name):
    return sample_path(name).read_text("utf-8")
