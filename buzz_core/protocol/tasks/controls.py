"""What an owner can do to a task, and the tags with which a request sets one up."""

from enum import StrEnum

from buzz_core.nostr import Event
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.text import one_line


class TaskControl(StrEnum):
    """Each is the `type` of an `OwnerControl` that names a `checkout`."""

    UNDO = "task_undo"
    REDO = "task_redo"
    DISCARD = "task_discard"
    SHARE = "task_share"
    """Its `value` is all who may read the task besides its askers: keys, with spaces between."""
    FORWARD = "task_forward"
    """Its `value` is a port in the sandbox."""
    CHECK = "task_check"
    PLAN = "task_plan"
    """Its `value` is a `PlanRequest` as JSON, and its result's is a `LandingPlan`."""
    LAND = "task_land"
    """Its `value` is a `LandRequest` as JSON, and its result's is a `Landing`."""
    REVERT = "task_revert"


class FollowUp(StrEnum):
    """What a request in a task's thread has the harness add to the prompt."""

    FEEDBACK = "feedback"
    """The comments that wait for an answer, and what has failed."""
    UPDATE = "update"
    """The same, once the project's branch is merged into the task. Only from its owner."""

    @property
    def tag(self) -> Tag:
        return ("follow-up", str(self))

    @classmethod
    def of(cls, request: Event) -> "FollowUp | None":
        return next((each for each in cls if each.tag in request.tags), None)


def request_tags(*, model: str = "", comparison: str = "") -> list[Tag]:
    """For a task's first request. An agent heeds `model` only from its owner."""
    return list(tags.optional(model=model or None, comparison=comparison or None))


def model_in(request: Event) -> str:
    return one_line(request.value("model") or "")


def comparison_in(request: Event) -> str:
    return one_line(request.value("comparison") or "", 40)
