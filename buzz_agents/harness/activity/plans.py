"""A plan, from ACP's own update or from the arguments of a runtime's to-do tool."""

import re
from collections.abc import Iterator

from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_core.protocol.tasks.activity import PlanItem, StepStatus

MAX_ITEMS = 50

# Narrow, since these calls are hidden. Gemini CLI gives only a title.
_TOOL = re.compile(
    r"(?i)(?:.*__)?(?:todo_?(?:write|read)?|write_todos|update_(?:todo|plan))"
    r"|Task(?:Create|Update|List|Get)|Set \d+ todo\(s\)|Cleared todo list|\d+ todos"
)
_TEXT_KEYS = ("content", "text", "step", "description")
_CHECKBOX = re.compile(r"(?m)^[ \t]*(?:[-*+]|\d+\.) \[(.)\] +(.+)")
_STATUSES = {
    **dict.fromkeys(("completed", "done", "x", "X"), StepStatus.DONE),
    **dict.fromkeys(("in_progress", ">", "~"), StepStatus.RUNNING),
    "cancelled": StepStatus.UNFINISHED,
}


def keeps_a_list(call: ToolCall) -> bool:
    return call.kind in ("other", "think") and bool(
        _TOOL.fullmatch((call.name or call.title)[:200])
    )


def given_to(call: ToolCall) -> list[PlanItem] | None:
    match call.arguments:
        case {"todos": list(entries)} | {"plan": list(entries)}:
            return list(items_in(entries))
        case {"todos": str(text)} | {"content": str(text)}:
            boxes = _CHECKBOX.findall(text)[:MAX_ITEMS]
            return [PlanItem(x, _STATUSES.get(mark, StepStatus.PENDING)) for mark, x in boxes]
    return None


def items_in(entries: list[object]) -> Iterator[PlanItem]:
    for entry in entries[:MAX_ITEMS]:
        fields = entry if isinstance(entry, dict) else {}
        text = next((x for key in _TEXT_KEYS if isinstance(x := fields.get(key), str)), "")
        status = "done" if fields.get("done") is True else str(fields.get("status"))
        if text.strip():
            yield PlanItem(text, _STATUSES.get(status, StepStatus.PENDING))
