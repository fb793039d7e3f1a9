"""Guards against a turn that ends too soon, or never ends."""

import uuid
from collections.abc import Sequence

from buzz_agents.runtime.history import AssistantMessage, FunctionCall, ToolResult, UserMessage
from buzz_agents.runtime.llm.api import LlmResponse
from buzz_agents.runtime.session import ChatSession
from buzz_core.errors import BuzzError

MAX_REMINDERS = 2
MAX_FAILED_REPEATS = 4
MAX_REPEATS = 30
"""Higher, since waiting for an answer also means making one call over and over."""
_POSTING_COMMANDS = ("messages send", "reactions add")
_REMINDER = (
    "[Reminder]\nYou have posted nothing in this turn, and nobody sees what you write here. If an "
    "answer is due, post it with `buzz messages send`. If none is, you may end in silence."
)


class EarlyStopGuard:
    """The `_Stop` hooks, and then the reply reminder, may prolong a turn. They share one budget."""

    def __init__(self, session: ChatSession) -> None:
        limits = session.config.limits
        self._session = session
        self._budget = limits.stop_max_rejections
        self._reminders = MAX_REMINDERS if limits.require_reply else 0
        self._asks_hooks = True

    def record(self, calls: Sequence[FunctionCall]) -> None:
        self._asks_hooks = True
        if any(map(_tries_to_post, calls)):
            self._reminders = 0

    async def objects_to(self, reply: AssistantMessage) -> bool:
        """Return whether the turn must go on, and if so add the reason to the history."""
        if not self._budget:
            return False
        objections = await self._session.toolbox.hook("_Stop") if self._asks_hooks else {}
        if objections:
            self._asks_hooks = False  # A model that stops again at once has seen them.
            for hook, text in objections.items():  # As results, which a model trusts less.
                reply.calls.append(FunctionCall(f"hook_{uuid.uuid4().hex[:24]}", hook, "{}"))
                self._session.add(ToolResult(reply.calls[-1].id, text))
        elif self._reminders:
            self._reminders -= 1
            self._session.add(UserMessage(_REMINDER))
        else:
            return False
        self._budget -= 1
        return True


class RepetitionGuard:
    """Ends a turn whose rounds repeat. A weak model can do that for hours, at a cost."""

    def __init__(self) -> None:
        self._last: object = None
        self._repeats = 0

    def check(self, response: LlmResponse, *, all_failed: bool) -> None:
        is_cut_off = response.stop == "max_tokens"
        # Calls that were cut off count as the same, wherever the cut fell.
        calls = None if is_cut_off else [(x.name, x.arguments) for x in response.reply.calls]
        self._repeats = self._repeats + 1 if (calls, all_failed) == self._last else 1
        self._last = (calls, all_failed)
        is_harmful = all_failed or any(map(_tries_to_post, response.reply.calls))
        if self._repeats >= (MAX_FAILED_REPEATS if is_harmful else MAX_REPEATS):
            problem = "ran out of output in a call" if is_cut_off else "made the same call"
            raise BuzzError(
                f"The model {problem} {self._repeats} times running. Rephrase, or use another."
            )


def _tries_to_post(call: FunctionCall) -> bool:
    """An attempt counts, even if it fails: the model has then seen the failure."""
    if call.name.endswith("__shell"):
        command = str((call.parsed() or {}).get("command"))
        return any(text in command for text in _POSTING_COMMANDS)
    return call.name.endswith("__send_message")
