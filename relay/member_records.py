"""When a long list of members is signed anew: soon after it changes, or before it is read."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from buzz_core.nostr import Filter
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import member_changes
from relay import limits
from relay.effects import member_lists
from relay.refusal import Refusal
from relay.state import GLOBAL, Directory, StoredEvent
from relay.store import Snapshot
from relay.timers import Enqueue
from relay.write.writer import WriteResult, wait_for_result


class MemberRecords:
    def __init__(self, enqueue: Enqueue) -> None:
        self._enqueue = enqueue
        self._outdated: dict[str, asyncio.TimerHandle] = {}

    def reload_state(self, outdated: Iterable[str]) -> None:
        self.stop()
        for place in outdated:
            self._schedule(place)

    def stop(self) -> None:
        while self._outdated:
            self._outdated.popitem()[1].cancel()

    def on_event(self, stored_event: StoredEvent) -> None:
        kind, place = stored_event.event.kind, stored_event.channel
        if kind in member_changes.KINDS and place not in self._outdated:
            self._schedule(place)
        elif kind in (Kind.MEMBERS, Kind.ROSTER):
            self._forget(place)

    async def before_reading(self, filters: Sequence[Filter]) -> None:
        for place in [x for x in self._outdated if any(_may_read(each, x) for each in filters)]:
            with suppress(Refusal):  # On a full disk, reading goes on.
                await wait_for_result(partial(self._update, place))

    def _schedule(self, place: str) -> None:
        self._outdated[place] = asyncio.get_running_loop().call_later(
            limits.MEMBER_RECORD_SECONDS, self._update, place, lambda _: None
        )

    def _forget(self, place: str) -> None:
        if timer := self._outdated.pop(place, None):
            timer.cancel()

    def _update(self, place: str, answer: Callable[[WriteResult], None]) -> None:
        def committed(result: WriteResult) -> None:
            self._forget(place)
            if isinstance(result, Refusal):
                self._schedule(place)
            answer(result)

        self._enqueue(partial(member_lists.bring_up_to_date, place), committed)


def _may_read(wanted: Filter, place: str) -> bool:
    kinds = {Kind.ROSTER} if place == GLOBAL else {Kind.MEMBERS, Kind.ADMINS}
    is_of_kind = wanted.kinds is None or not kinds.isdisjoint(wanted.kinds)
    is_named = place in wanted.tags.get("d", [place])
    return is_of_kind and is_named and wanted.limit != 0 and wanted.ids is None


def outdated_in(store: Snapshot, directory: Directory) -> list[str]:
    """A list that has shrunk may have changes too."""
    places = (
        x
        for x, state in directory.channels.items()
        if len(state.members) >= member_changes.LONG_LIST
    )
    return [place for place in (GLOBAL, *places) if store.member_changes(place)]
