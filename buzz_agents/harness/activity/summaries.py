"""How many tests passed and failed, from the last lines that common test runners print."""

import re
from collections import Counter
from typing import NamedTuple

_READER = re.compile(r"\s*(?:cat|head|tail|less|grep|rg|sed|git)\s[^;&\n]*")
"""What it prints is from an earlier run."""
_WORDS = ("passed", "failed", "error", "skipped", "Ran ", "--- ", "FAIL", "ok ", "ok\t")
"""Most output has none, and this is quicker to tell."""
_COUNT = re.compile(r"(\d{1,9}) (failed|errors?|passed|skipped|ignored)\b")
_ONE_RUN = re.compile(
    r"(?m)^(?:=+ )?((?:\d+ [a-z]+(?: [a-z]+)?, )*\d+ [a-z]+(?: [a-z]+)?) in [\d.]+ ?s"  # pytest
    r"|^ *Tests:? +(\d+ [a-z]+.*)"  # Jest and Vitest
)
_CARGO = re.compile(r"(?m)^test result: \w+\. (.*)")
_UNITTEST = re.compile(r"(?m)^Ran (\d{1,9}) tests? in \S+ *\n\s*(?:OK|FAILED)(?: \((.*)\))?")
_UNITTEST_COUNT = re.compile(r"(?:^|, )(failures|errors|skipped)=(\d{1,9})")
_GO_TEST = re.compile(r"(?m)^--- (PASS|FAIL|SKIP): ")
_GO_PACKAGE = re.compile(r"(?m)^(ok|FAIL) *\t\S+\s+(?:[\d.]+s|\(cached\)|\[\w+ failed\])")
_NAMES = {
    **dict.fromkeys(("failures", "FAIL"), "failed"),
    **dict.fromkeys(("ignored", "SKIP"), "skipped"),
    "errors": "error",
    "PASS": "passed",
}


class TestSummary(NamedTuple):
    text: str
    has_failures: bool


def of_tests(command: str, output: str) -> TestSummary | None:
    if _READER.fullmatch(command) or not any(word in output for word in _WORDS):
        return None
    counts = _counts_in(output)
    packages = _GO_PACKAGE.findall(output)
    if not counts and packages:  # Without -v, Go names no test that passes.
        verb, count = (
            ("failed", packages.count("FAIL")) if "FAIL" in packages else ("passed", len(packages))
        )
        return TestSummary(f"{count} package{'s' * (count > 1)} {verb}", verb == "failed")
    parts = [
        f"{count} {name}{'s' * (name == 'error' and count > 1)}"
        for name in ("failed", "error", "passed", "skipped")
        if (count := counts[name])
    ]
    has_failures = bool(counts["failed"] or counts["error"])
    return TestSummary(", ".join(parts), has_failures) if parts else None


def _counts_in(output: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    last_run = ["".join(groups) for groups in _ONE_RUN.findall(output)][-1:]
    if lines := _CARGO.findall(output) or last_run:  # Cargo has a line for each binary.
        for count, name in _COUNT.findall("\n".join(lines)):
            counts[_NAMES.get(name, name)] += int(count)
    elif runs := _UNITTEST.findall(output):
        total, details = runs[-1]
        counts.update({_NAMES.get(x, x): int(n) for x, n in _UNITTEST_COUNT.findall(details)})
        counts["passed"] = int(total) - counts.total()
    else:
        counts.update(_NAMES[word] for word in _GO_TEST.findall(output))
    return +counts
