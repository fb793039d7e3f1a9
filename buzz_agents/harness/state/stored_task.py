"""What an agent keeps of a task. The work itself is in its checkout."""

import msgspec

from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.tasks.records import TaskRecord, TaskState


class StoredTask(msgspec.Struct, kw_only=True):
    record: TaskRecord
    root: str
    """The repository's."""
    folder: str
    title_from: str = ""
    """A request's id."""
    authors: dict[str, str] = {}
    """Of each request whose words are its title or the label of a step, by that request's id."""
    job: str = ""
    """The id of the job that has it to itself."""
    jobs_above: tuple[str, ...] = ()
    job_began_at: tuple[str, str] = ("", "")
    """The latest job that was worked on in it, and the tree that it found."""
    agent_readers: tuple[str, ...] = ()
    """The owner's other agents that were asked in its thread."""
    is_title_erased: bool = False
    checkout_made_at: int = 0
    """Of the checkout that this agent last worked in on this disk."""
    told_version: int = 0
    """The model knows what happened to the checkout up to this."""
    ended_as: TaskState | None = None
    """Discarded or landed. The model has yet to be told."""
    has_work: bool = False
    """Also in commits, or in a turn that is undone."""
    failure: str = ""
    """Why its last request had no answer."""
    turn_label: str = ""
    """Set during a turn, so that its changes get a snapshot even after a crash."""
    turn_request: str = ""
    granted: tuple[Permit, ...] = ()
    """All that its turns were allowed beyond the sandbox."""
    pull_news_seen: tuple[str, ...] = ()
    feedback: tuple[str, ...] = ()
    """From its pull request. The model gets it when the owner says so."""
