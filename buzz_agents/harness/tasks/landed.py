"""Close a task whose work has landed, also if a crash came between the two."""

import asyncio
from functools import partial
from typing import Protocol

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.landing import agent_commits, switching
from buzz_agents.landing.commits import Author
from buzz_agents.landing.repository import Repository
from buzz_agents.landing.target import LandingTarget
from buzz_core.protocol.tasks.landings import Destination, Landing

_NOBODY = Author("", "")
"""For what commits nothing."""


class Turns(Protocol):
    """The part of `TaskTurns` that this uses."""

    reporter: TaskReporter
    background_tasks: BackgroundTasks

    async def save(self, task: AgentTask) -> None: ...

    def note(self, task: AgentTask, text: str) -> None: ...


async def close(task: AgentTask, landing: Landing, turns: Turns) -> str:
    """The caller has locked the task, and ended its processes. Return what the thread is told."""
    checkout = task.checkout
    if landing.destination is Destination.PULL_REQUEST:
        done = f"Its pull request was merged into {landing.into}."
    else:
        done = f"Landed on {landing.branch} as {landing.commit[:10]}."
    if checkout.exists and (more := await task.call(partial(_what_is_left, checkout, landing))):
        await task.call(partial(checkout.note_landing, None))
        await turns.save(task)
        turns.reporter.update(task, landing=None if landing.remote else landing)
        done += f" The task stays open, since {more}."
    else:
        if checkout.exists:
            await task.call(partial(checkout.note_landing, landing))
            turns.background_tasks.spawn(asyncio.to_thread(await task.call(checkout.delete_later)))
        turns.reporter.report_gone(task, had_work=True, landing=landing)
    turns.note(task, done)
    return done


async def settle(task: AgentTask, turns: Turns) -> None:
    """Finish a landing that was cut short, or take it back. The caller has locked the task."""
    checkout = task.checkout
    if not (checkout.exists and (landing := checkout.noted_landing(checkout.info.created_at))):
        return

    def has_landed() -> bool:
        with LandingTarget.of(checkout, _NOBODY) as target:
            return target.repository.has_in(landing.branch, landing.commit)

    is_done = True if landing.remote else await task.call(has_landed)
    if is_done:
        await close(task, landing, turns)
    else:
        await task.call(partial(checkout.note_landing, None))


def recover_project(checkout: Checkout) -> None:
    """A revert belongs to no open task, and one that was cut short leaves git's index locked."""
    with checkout.explaining("finish a landing"):
        if not switching.was_cut_short(Repository(checkout.project.root)):
            return
    with LandingTarget.of(checkout, _NOBODY):
        pass


def _what_is_left(checkout: Checkout, landing: Landing) -> str:
    checkout.snapshot(label="", by="")  # A shell or a server may have written to it meanwhile.
    if checkout.info.steps[-1].tree != landing.task_tree:
        return "its files have changed since"
    if agent_commits.has_others(checkout):
        return "it has a stash or another branch that did not land. Discarding it deletes that"
    return ""
