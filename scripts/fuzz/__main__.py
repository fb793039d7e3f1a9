"""Run one fuzzer. Needs `pip install atheris`.

`python -m scripts.fuzz proxy -max_total_time=60` passes the flags to libFuzzer. An input that
fails is saved, and giving its path in place of the flags runs it again.
"""

import importlib
import sys
import tempfile
from pathlib import Path

from scripts.fuzz import NAMES


def main(name: str, flags: list[str]) -> None:
    import atheris

    with atheris.instrument_imports(include=["buzz_agents", "buzz_core", "relay"]):
        fuzzer = importlib.import_module(f"scripts.fuzz.{name}")
    if all(flag.startswith("-") for flag in flags):
        corpus = tempfile.mkdtemp(prefix=f"fuzz-{name}-")
        for number, seed in enumerate(fuzzer.SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        flags = [f"-artifact_prefix={corpus}/", *flags, corpus]
    atheris.Setup([name, *flags], fuzzer.check)
    atheris.Fuzz()


if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
    sys.exit(f"Name a fuzzer: {', '.join(NAMES)}.")
main(sys.argv[1], sys.argv[2:])
