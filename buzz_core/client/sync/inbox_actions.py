"""Set reminders, and take things off the list of what needs me."""

from msgspec.structs import replace

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.needs import SNOOZED_TASK, Need
from buzz_core.client.state.tasks import Task
from buzz_core.client.sync.preferences import Preferences
from buzz_core.errors import InvalidInput, Refused
from buzz_core.nostr import Template
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.preferences import DISMISSED
from buzz_core.protocol.chat.reminders import Reminder, Target

_NO_REMINDERS = "This relay keeps no reminders. Ask its operator to upgrade it."


class InboxActions:
    def __init__(self, client: LiveClient, preferences: Preferences) -> None:
        self._client, self._preferences = client, preferences
        self._keys = client.identity.keys

    async def remind(self, due: int, note: str = "", target: Target | None = None) -> None:
        await self._publish(Reminder.new(due, note, target).record(self._keys))

    async def dismiss(self, need: Need) -> None:
        """A task or a thread returns when there is something new in it."""
        _require_dismissable(need)
        if need.reminder:
            await self._publish(need.reminder.closed(self._keys))
        self._hide(need)

    async def snooze(self, need: Need, due: int) -> None:
        _require_dismissable(need)
        if need.reminder:
            await self._publish(replace(need.reminder, due=due).record(self._keys))
        elif isinstance(task := need.subject, Task):
            asker = next(iter(task.first.askers), task.owner)
            await self.remind(due, SNOOZED_TASK, Target(task.id, task.channel, task.title, asker))
        elif isinstance(need.subject, Message):
            await self.remind(due, "", Target.of(need.subject))
        self._hide(need)

    def _hide(self, need: Need) -> None:
        if not isinstance(need.subject, Reminder):
            self._preferences.change(DISMISSED, *need.parts or [need.id], is_set=True)

    async def _publish(self, template: Template) -> None:
        try:
            self._client.sync.apply(await self._client.publish(template))
        except Refused as refusal:
            raise (Refused(_NO_REMINDERS) if "kind" in str(refusal) else refusal) from None


def _require_dismissable(need: Need) -> None:
    if not need.can_be_dismissed:
        raise InvalidInput("That one stays until you answer it. Open it to do so.")
