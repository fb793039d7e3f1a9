"""The results of a project's checks, as the harness reports them in a task's record."""

from enum import StrEnum

import msgspec

from buzz_core.protocol.tasks.diffs import StoredDiff
from buzz_core.protocol.tasks.numbers import Milliseconds

MAX_CHECKS = 20
MAX_NAME_CHARACTERS = 40


class CheckState(StrEnum):
    RUNNING = "running"
    """Or waiting for the ones before it."""
    FAILED = "failed"
    PASSED = "passed"


class CheckResult(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    state: CheckState
    milliseconds: Milliseconds = 0


class CheckRun(msgspec.Struct, frozen=True, omit_defaults=True):
    task_tree: str
    tree: str
    """What was checked: the task's own tree, or the one that a landing would commit."""
    commands: str
    """A digest of them, so that a result does not outlast a change to the project's settings."""
    results: tuple[CheckResult, ...]
    logs: StoredDiff | None = None
    """As JSON, the end of what each has printed, by its name."""

    @property
    def state(self) -> CheckState:
        states = {each.state for each in self.results}
        return next((each for each in CheckState if each in states), CheckState.PASSED)

    @property
    def failed(self) -> list[str]:
        return [each.name for each in self.results if each.state is CheckState.FAILED]

    @property
    def is_of_a_landing(self) -> bool:
        return self.tree != self.task_tree
