"""The fuzzers run outside CI, so this keeps them in step with the parsers that they call."""

import importlib

import pytest

from scripts import fuzz


@pytest.mark.parametrize("name", fuzz.NAMES)
def test_a_fuzzer_finds_no_fault_in_its_seeds(name):
    fuzzer = importlib.import_module(f"scripts.fuzz.{name}")
    assert fuzzer.SEEDS
    for seed in (*fuzzer.SEEDS, b""):
        fuzzer.check(seed)
