"""Publish each turn's steps, and keep its pages right when they are shared, deleted or cut off."""

import asyncio
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.harness.activity import output
from buzz_agents.harness.activity.folders import RuntimePaths
from buzz_agents.harness.activity.pages import DraftPage, TurnPages
from buzz_agents.harness.activity.recorder import TurnRecorder, ended
from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_agents.harness.activity.store import RelayPages
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_core.batches import batched
from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.tasks import activity
from buzz_core.protocol.tasks.activity import ActivityPage, Step, StepKind, StepStatus
from buzz_core.protocol.tasks.encryption import MAX_READERS

_NOTE_BYTES = 4000
_REFRESH_SECONDS = 0.05
_DELETIONS_AT_ONCE = 40


@dataclass(frozen=True)
class ActivityContext:
    checkout: str
    """Empty if the agent works in place."""
    folder_inside: Path
    """The runtime's working folder."""
    root_inside: Path
    root_outside: Path
    """Where the files under `root_inside` are on the host."""
    shared_with: tuple[str, ...] = ()


@dataclass(kw_only=True)
class ActivityLog:
    config: HarnessConfig
    client: LiveClient
    publisher: Publisher
    replaceable: ReplaceablePublisher
    background_tasks: BackgroundTasks
    granted: Callable[[AgentRequest | None], Collection[Permit]]

    def __post_init__(self) -> None:
        config, folder = self.config, self.config.workdir
        self.context_of: Callable[[ConversationKey], ActivityContext] = lambda key: ActivityContext(
            "", folder, folder, folder
        )
        self.on_step: Callable[[ConversationKey, Step], None] = lambda key, step: None
        """Called when a tool call begins, and when it ends."""
        has_threads = config.limits.work_in or config.settings.session_policy == "thread"
        self._owner = config.owner if has_threads else None
        self._store = RelayPages(
            client=self.client, publisher=self.publisher, replaceable=self.replaceable
        )
        self._secrets = SecretFilter(config)
        self._held: dict[str, TurnPages] = {}
        """By turn, until it has ended and the relay has all its pages."""
        self._rewriting = asyncio.Lock()
        self._deleted: set[str] = set()

    def record(
        self, turn: str, key: ConversationKey, requests: Sequence[AgentRequest]
    ) -> TurnRecorder | None:
        """Begin to publish a turn, if it is to have pages. The caller ends the recorder."""
        if self._owner is None or not requests:
            return None
        last, context = requests[-1], self.context_of(key)
        root = last.answer_thread.root if last.answer_thread else None
        # A turn reads only what all its guests could, so they alone may see what it has read.
        blank = self._blank(turn, last.channel, root, context.checkout, key.guests.keys)
        pages = self._held[turn] = TurnPages(replace(blank, request=last.id), context.shared_with)
        self._secrets.add_granted(self.granted(last))
        folders = RuntimePaths(context.folder_inside, context.root_inside, context.root_outside)
        recorder = TurnRecorder(pages, folders, self._secrets, lambda x: self.on_step(key, x))
        recorder.add_requests(requests)
        self.background_tasks.spawn(self._publish(pages, recorder))
        return recorder

    def note(
        self,
        *,
        channel: str,
        thread_root: str | None,
        checkout: str,
        text: str,
        readers: Collection[str],
        output: str = "",
        is_failure: bool = False,
        shared_with: Collection[str] = (),
    ) -> None:
        """`readers` stay through a `reshare`, as a turn's askers do, and `shared_with` do not."""
        if self._owner is None:
            return
        blank = self._blank(str(uuid.uuid4()), channel, thread_root, checkout, readers)
        pages = self._held[blank.turn] = TurnPages(blank, shared_with)
        self._secrets.add_granted(self.granted(None))
        entry = pages.add()
        pages.set(entry, _note(entry.at, text, output, is_failure, self._secrets))
        self.background_tasks.spawn(self._publish(pages, None))

    async def reshare(
        self, channel: str, thread_root: str | None, checkout: str, shared_with: Collection[str]
    ) -> None:
        def is_its(page: ActivityPage) -> bool:
            return (page.channel, page.checkout) == (channel, checkout)

        async with self._rewriting:
            held = {turn: x for turn, x in self._held.items() if is_its(x.blank)}
            for pages in held.values():
                pages.share(tuple(shared_with))
            wanted = activity.written_by(self.client.me, [thread_root or channel])
            for stored in await self._store.fetch(wanted):
                page = stored.page
                if is_its(page) and page.turn not in held and page.turn not in self._held:
                    readers = self._store.readers_of(page, shared_with)
                    if set(readers) != stored.readers:
                        await self._store.replace(stored, page, readers)

    def erase(self, deletion: Event) -> None:
        """Empty the pages of the turns for a message that is deleted, or in its thread."""
        if self._owner:
            is_under_way = bool(self._deleted)
            self._deleted.update(filter(is_hex_id, tags.targets_of(deletion)))
            if not is_under_way:
                self.background_tasks.spawn(self._erase_deleted())

    def mend(self) -> None:
        """Call at the start. A run that was killed has left its last steps running."""
        if self._owner:
            self.background_tasks.spawn(self._mend())

    def _blank(
        self, turn: str, channel: str, root: str | None, checkout: str, askers: Collection[str]
    ) -> ActivityPage:
        assert self._owner
        return ActivityPage(
            agent=self.client.me,
            owner=self._owner,
            channel=channel,
            thread_root=root,
            turn=turn,
            number=0,
            checkout=checkout,
            askers=tuple(sorted({*askers} - {self._owner})[:MAX_READERS]),
        )

    async def _publish(self, pages: TurnPages, recorder: TurnRecorder | None) -> None:
        def seal(page: DraftPage) -> Template:
            if recorder:
                recorder.refresh()
            return self._store.encrypted(pages.take(page), pages.shared_with)

        while True:
            pages.has_changed.clear()
            if recorder:
                recorder.refresh()
            is_wanted = recorder is None or recorder.has_work
            if is_wanted and (page := pages.next_changed()):
                await self._store.publish(pages.slot_of(page), partial(seal, page))
            elif recorder and not recorder.has_ended:
                await pages.has_changed.wait()
                await asyncio.sleep(_REFRESH_SECONDS)
            else:
                break
        del self._held[pages.blank.turn]

    async def _erase_deleted(self) -> None:
        async with self._rewriting:
            left, self._deleted = sorted(self._deleted), set()
            for batch in batched(left, _DELETIONS_AT_ONCE):
                await self._erase(set(batch))

    async def _erase(self, ids: set[str]) -> None:
        def messages_of(page: ActivityPage) -> set[str]:
            return ids & {*page.requests, page.place}

        held = [each.blank for each in self._held.values()]
        stored = await self._store.fetch(activity.written_by(self.client.me, ids, ids))
        found = [x for x in (*held, *(each.page for each in stored)) if messages_of(x)]
        if not found:
            return
        # Anyone can publish a deletion. The message is gone only if they may delete it.
        ids -= {event.id for event in await self._store.query(Filter(ids=sorted(ids)))}
        places = {page.turn: page.place for page in found if messages_of(page)}
        for turn in places.keys() & self._held.keys():
            self._held[turn].erase()
        if places:  # A request that joined a turn is not named by its earlier pages.
            wanted = activity.written_by(self.client.me, set(places.values()))
            for each in await self._store.fetch(wanted):
                if each.page.turn in places and each.page.turn not in self._held:
                    await self._store.replace(each, replace(each.page, steps=()), each.readers)

    async def _mend(self) -> None:
        async with self._rewriting:
            for stored in await self._store.fetch(activity.with_running_steps(self.client.me)):
                if stored.page.turn not in self._held:
                    page = replace(stored.page, steps=tuple(map(ended, stored.page.steps)))
                    readers = self._store.readers_of(replace(page, askers=()), stored.readers)
                    await self._store.replace(stored, page, readers)


def _note(at: int, text: str, printed: str, is_failure: bool, secrets: SecretFilter) -> Step:
    most = output.FAILURE_BYTES if is_failure else output.USUAL_BYTES
    return Step(
        StepKind.NOTE,
        at,
        output.shown(text, secrets, _NOTE_BYTES),
        StepStatus.FAILED if is_failure else StepStatus.DONE,
        output=output.shown(printed, secrets, most),
    )
