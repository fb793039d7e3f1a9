"""Jobs: a request to one member, and the updates that end it. Tags: docs/compatibility.md."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from msgspec.structs import replace

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import JOB_UPDATE_KINDS, Kind

MAX_DEPTH, MAX_CHILDREN, MAX_FILES = 3, 10, 200
DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS = 180, 7 * 86400
"""How long a job may go without an update. A harness sends one three times as often."""

_PARENT, _TIMEOUT, _CAUSE, _FILE, _SPEND = "parent", "timeout", "cause", "file", "spend"
_FOR, _ANSWER, _DISK = "for", "answer", "disk"


class JobState(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"


ENDINGS: dict[int, JobState] = {
    Kind.JOB_RESULT: JobState.DONE,
    Kind.JOB_CANCEL: JobState.CANCELLED,
    Kind.JOB_ERROR: JobState.FAILED,
}
_STOPS = (Kind.JOB_CANCEL, Kind.JOB_ERROR)


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """The fields of a request event."""

    channel: str
    assignee: str
    task: str
    thread: str | None = None
    """The root of the thread that shows it."""
    parent: str | None = None
    timeout: int = 0
    """The seconds of silence after which the relay fails it, or 0 for never."""
    cause: str | None = None
    """The event that a router made it from: a message, or the end of the last job to be joined."""
    asker: str | None = None
    answers: bool = False
    """Whether its result is also to be posted, to the asker."""

    @classmethod
    def parse(cls, event: Event) -> Self:
        thread = Thread.of(event)
        asker = next(iter(event.tags_named(_FOR)), ("",))
        marked = (tag[1] for tag in event.tags_named(tags.TARGET) if tag[3:4] == (_PARENT,))
        return cls(
            channel=tags.channel_of(event) or "",
            assignee=next(iter(tags.people_of(event)), ""),
            task=event.content,
            thread=thread.root if thread else None,
            parent=next(marked, None),
            timeout=min(_whole_number(event.value(_TIMEOUT)), MAX_TIMEOUT_SECONDS),
            cause=next(filter(is_hex_id, event.values(_CAUSE)), None),
            asker=next(filter(is_hex_id, asker[1:2]), None),
            answers=_ANSWER in asker[2:],
        )

    @property
    def is_separate(self) -> bool:
        """Whether it is worked on apart from its thread's task, since others may run beside it."""
        return not (self.answers and self.thread)

    def template(self) -> Template:
        if not self.task.strip():
            raise InvalidInput("The task is empty. Say what is to be done.")
        fields: list[Tag] = [(tags.PERSON, self.assignee)]
        if self.parent:
            fields.append((tags.TARGET, self.parent, "", _PARENT))
        fields += messages.thread_tags(Thread.under(self.thread) if self.thread else None)
        timeout = str(self.timeout) if self.timeout else None
        fields += tags.optional(timeout=timeout, cause=self.cause)
        if self.asker:
            fields.append((_FOR, self.asker, _ANSWER) if self.answers else (_FOR, self.asker))
        task = messages.check_size(self.task, "task")
        return tags.in_channel(Kind.JOB_REQUEST, self.channel, task, *fields)


@dataclass
class Job:
    request: Event
    updates: list[Event] = field(default_factory=list)
    """Oldest first."""
    children: list["Job"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.details = JobRequest.parse(self.request)

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def requester(self) -> str:
        return self.request.pubkey

    @property
    def ending(self) -> Event | None:
        return next((each for each in self.updates if each.kind in ENDINGS), None)

    @property
    def state(self) -> JobState:
        if ending := self.ending:
            return ENDINGS[ending.kind]
        return JobState.WORKING if self.updates else JobState.WAITING

    @property
    def final_text(self) -> str:
        """Its result, why it has none, or else its latest progress."""
        if ending := self.ending:
            return ending.content
        return next((each.content for each in reversed(self.updates) if each.content), "")

    @property
    def timeout_reason(self) -> str:
        has_begun = any(each.kind not in ENDINGS for each in self.updates)
        silence = "It said nothing" if has_begun else "It was not taken up"
        return f"{silence} for {self.details.timeout} seconds. Its agent may be offline."

    def drop_unsigned_text(self, owner: str | None) -> None:
        """Keep an update's text only from a party to the job, or from `owner`."""
        parties = (self.requester, self.details.assignee, self.details.asker, owner)
        for index, update in enumerate(self.updates):
            if update.pubkey not in parties:
                text = self.timeout_reason if update.kind == Kind.JOB_ERROR else ""
                fields = tuple(tag for tag in update.tags if tag[:1] != (_FILE,))
                self.updates[index] = replace(update, content=text, tags=fields)

    @property
    def files(self) -> list[str]:
        return self.ending.values(_FILE)[:MAX_FILES] if self.ending else []

    @property
    def disk(self) -> str:
        """Set if it is worked on in a checkout. Jobs with the same one can be merged by git."""
        own = (x.value(_DISK) for x in reversed(self.updates) if x.pubkey == self.details.assignee)
        return next(filter(None, own), "")

    @property
    def has_own_task(self) -> bool:
        return bool(self.disk) and self.details.is_separate

    @property
    def may_have_work(self) -> bool:
        """Only a result that its harness wrote lists the files that git found."""
        return bool(self.files or not (self.ending and self.ending.value(_DISK)))

    @property
    def purpose(self) -> tuple[str | None, ...]:
        """The same in the jobs whose results are gathered together."""
        return (self.requester, self.details.parent, self.details.cause, self.details.thread)

    @property
    def is_awaited(self) -> bool:
        """A loose job with no timeout, as a person's is, could hold up a thread for ever."""
        details = self.details
        return not self.ending and bool(details.timeout or details.parent or details.cause)

    @property
    def spend(self) -> Spend:
        """As its assignee reports it, without that of its children."""
        listed = (tag for each in self.updates for tag in each.tags_named(_SPEND) if tag[2:])
        return sum(
            (Spend(1, _whole_number(x[1]), _whole_number(x[2]) / 1e6) for x in listed), Spend()
        )

    def seconds(self, now: float) -> int:
        return max(
            int((self.ending.created_at if self.ending else now) - self.request.created_at), 0
        )

    def walk(self, level: int = 0) -> Iterator[tuple[int, "Job"]]:
        yield level, self
        for child in self.children:
            yield from child.walk(level + 1)

    def update(
        self,
        kind: Kind,
        text: str = "",
        files: Sequence[str] = (),
        spend: Spend | None = None,
        disk: str = "",
    ) -> Template:
        if len(files) > MAX_FILES:
            raise InvalidInput(f"A result names at most {MAX_FILES} files. Name their folders.")
        thread = self.details.thread
        fields = [
            (tags.TARGET, self.id),
            *messages.thread_tags(Thread.under(thread) if thread else None),
            *((_FILE, each) for each in dict.fromkeys(files)),
            *tags.optional(disk=disk or None),
        ]
        if spend:
            fields.append((_SPEND, str(spend.tokens), str(round(spend.cost * 1e6))))
        return tags.in_channel(
            kind, self.details.channel, messages.check_size(text, "text"), *fields
        )


def id_in(update: Event) -> str | None:
    """Return the job that an update is about."""
    named = (x for x in update.tags_named(tags.TARGET) if x[3:4] not in (("root",), ("reply",)))
    return next((tag[1] for tag in named if tag[1:]), None)


def is_only_spend(update: Event) -> bool:
    """Such an update may follow a job's end, since a turn can outlast its job."""
    return update.kind == Kind.JOB_PROGRESS and not update.content and bool(update.value(_SPEND))


def build_trees(events: Iterable[Event]) -> dict[str, Job]:
    """Return each request with its updates and children, oldest first."""
    ordered = sorted(set(events), key=tags.order_of)
    found = {each.id: Job(each) for each in ordered if each.kind == Kind.JOB_REQUEST}
    for update in (each for each in ordered if each.kind in JOB_UPDATE_KINDS):
        job = found.get(id_in(update) or "")
        # Others, such as the relay, can stop a job. Only its assignee can report on the work.
        if job and (update.pubkey == job.details.assignee or update.kind in _STOPS):
            job.updates.append(update)
    for job in found.values():
        if parent := found.get(job.details.parent or ""):
            parent.children.append(job)
    return found


def roots_of(found: dict[str, Job]) -> list[Job]:
    return [job for job in found.values() if job.details.parent not in found]


def requests(channel: str | None = None, limit: int | None = None) -> Filter:
    return Filter(
        kinds=[Kind.JOB_REQUEST], tags={tags.CHANNEL: [channel]} if channel else {}, limit=limit
    )


def events_under(channel: str, ids: Collection[str]) -> Filter:
    """The updates and children of these jobs, or all the job events of these threads."""
    wanted = {tags.CHANNEL: [channel], tags.TARGET: list(ids)}
    return Filter(kinds=[Kind.JOB_REQUEST, *JOB_UPDATE_KINDS], tags=wanted)


def _whole_number(text: str | None) -> int:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) <= 12 else 0
