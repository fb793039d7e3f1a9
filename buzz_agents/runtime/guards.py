"""What keeps a turn from ending too soon, and from never ending."""

import uuid
from collections.abc import Sequence

from buzz_agents.runtime.history import Call, Prompt, Reply, Result
from buzz_agents.runtime.session import Session
from buzz_agents.runtime.wires.wire import Answer
from buzz_core.errors import BuzzError

MAX_REMINDERS = 2
MAX_FAILED_REPEATS = 4
MAX_REPEATS = 30
"""Higher, since waiting for an answer also means making one call over and over."""
_PUBLISHING = ("messages send", "reactions add")
_REMINDER = (
    "[Reminder]\nYou have posted nothing in this turn, and nobody sees what you write here. If an "
    "answer is due, post it with `buzz messages send`. If none is, you may end in silence."
)


class Reluctance:
    """The `_Stop` hooks and then the reply guard may object to an end. They share one budget."""

    def __init__(self, session: Session) -> None:
        self._session, limits = session, session.config.limits
        self._budget = limits.stop_max_rejections
        self._reminders = MAX_REMINDERS * limits.require_reply
        self._asks_hooks = True

    def note(self, calls: Sequence[Call]) -> None:
        self._asks_hooks = True
        if any(map(_publishes, calls)):
            self._reminders = 0

    async def holds_back(self, reply: Reply) -> bool:
        if not self._budget:
            return False
        if objections := self._asks_hooks and await self._session.toolbox.hook("_Stop"):
            self._asks_hooks = False  # A model that stops again at once has heard them.
            for hook, words in objections.items():  # As results, which a model trusts less.
                reply.calls.append(Call(f"hook_{uuid.uuid4().hex[:24]}", hook, "{}"))
                self._session.add(Result(reply.calls[-1].id, words))
        elif self._reminders:
            self._reminders -= 1
            self._session.add(Prompt(_REMINDER))
        else:
            return False
        self._budget -= 1
        return True


class Rut:
    """A weak model can repeat itself for hours, and each round is paid for."""

    def __init__(self) -> None:
        self._last: object = None
        self._repeats = 0

    def note(self, answer: Answer, *, all_failed: bool) -> None:
        is_cut_off = answer.stop == "max_tokens"
        calls = is_cut_off or [(call.name, call.arguments) for call in answer.reply.calls]
        self._repeats = self._repeats + 1 if (calls, all_failed) == self._last else 1
        self._last = (calls, all_failed)
        is_harmful = all_failed or any(map(_publishes, answer.reply.calls))
        if self._repeats >= (MAX_FAILED_REPEATS if is_harmful else MAX_REPEATS):
            fault = "ran out of output in a call" if is_cut_off else "made the same call"
            raise BuzzError(
                f"The model {fault} {self._repeats} times running. Rephrase, or use another."
            )


def _publishes(call: Call) -> bool:
    """An attempt counts, even if it fails: the model has then seen the failure."""
    command = str((call.parsed() or {}).get("command")) if call.name.endswith("__shell") else ""
    return call.name.endswith("__send_message") or any(words in command for words in _PUBLISHING)
