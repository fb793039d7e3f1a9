from pathlib import Path

import pytest

_SAMPLES = Path(__file__).parents[3] / "shared" / "samples"


def sample(name):
    path = _SAMPLES / name
    if not path.exists():
        pytest.skip(f"the public sample ../shared/samples/{name} is absent")
    return path.read_text("utf-8")
