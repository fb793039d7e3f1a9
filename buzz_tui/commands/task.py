"""What can be done to a task: the one on show, or the one that is chosen in the list."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from textual.content import Content

from buzz_agents import shims
from buzz_core.client.state import task_progress
from buzz_core.client.state.tasks import Task
from buzz_core.client.sync.task_review import TaskReview
from buzz_core.errors import InvalidInput, Refused, Unreachable
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.encryption import MAX_READERS
from buzz_core.text import counted
from buzz_tui import terminal
from buzz_tui.commands import Room
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.review.screen import ReviewScreen
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.screens.review.subject import FinalAction
from buzz_tui.screens.tasks.checks import ChecksScreen
from buzz_tui.screens.tasks.compare_form import CompareForm
from buzz_tui.screens.tasks.comparison import ComparisonScreen
from buzz_tui.screens.tasks.land_form import LandForm
from buzz_tui.screens.tasks.subject import TaskSubject
from buzz_tui.settings import key_of
from buzz_tui.storage import review_progress
from buzz_tui.storage.review_progress import ReviewProgress
from buzz_tui.widgets.room.pane import Place
from buzz_tui.widgets.text import origins, task_words
from buzz_tui.widgets.text.changes import shorten_path
from buzz_tui.widgets.text.task_words import quoted

_NAMED_FILES = 5
_SHARING = "They can read it, comment and approve. Only you can land it."


async def diff(room: Room, _: str) -> str | None:
    return await _on_show(room).diff()


def land(room: Room, _: str) -> str | None:
    return _on_show(room).land()


def checks(room: Room, _: str) -> None:
    _on_show(room).checks()


async def fix(room: Room, _: str) -> str | None:
    return await _on_show(room).fix()


def revert(room: Room, _: str) -> str | None:
    return _on_show(room).revert()


async def undo(room: Room, _: str) -> str | None:
    return await _on_show(room).undo()


async def redo(room: Room, _: str) -> str | None:
    return await _on_show(room).redo()


def discard(room: Room, _: str) -> None:
    _on_show(room).discard()


async def shell(room: Room, _: str) -> None:
    await _on_show(room).shell()


async def open(room: Room, _: str) -> None:
    await _on_show(room).open()


async def forward(room: Room, port: str) -> str | None:
    return await _on_show(room).forward(port)


def readers(room: Room, _: str) -> str | None:
    return _on_show(room).readers()


def compare(room: Room, request: str) -> None:
    task = room.panes.task
    if task and task_progress.rivals_of(room.state, task) and not request:
        TaskActions(room, task).compare()
        return
    here = room.panes.current
    if here.is_direct:
        raise InvalidInput("A direct message has one task at a time. Compare in a channel.")
    if not (agents := Place(here).own_agents(room.state)):
        raise InvalidInput(f"No agent of yours is here. {key_of('agent')} creates one.")
    # In place, both would change the owner's own folder, and there would be no diffs to compare.
    in_place = [
        x for x in agents if (kept := room.context.agents.get(x.key)) and not kept.has_tasks()
    ]
    if in_place == agents:
        raise InvalidInput(
            f"{agents[0].name} works in place, so there would be nothing to compare. "
            f"Give it a git repository and a checkout for each thread, under {key_of('agents')}."
        )
    able = [agent for agent in agents if agent not in in_place]

    def show_requests() -> None:
        room.panes.show_thread(None)
        room.panes.channel.timeline.follow()

    room.app.push_screen(CompareForm(room.workspace, here, able, request, show_requests))


def _on_show(room: Room) -> "TaskActions":
    if (task := room.panes.task) is None:
        raise InvalidInput(f"There is no task here. Open its thread; {key_of('tasks')} lists them.")
    return TaskActions(room, task)


@dataclass(frozen=True)
class TaskActions:
    """One method for each row of `actions.ON_TASK`, and `cancel`."""

    room: Room
    task: Task

    def start(self, name: str) -> None:
        """Run it at once if it can be, so that the next keys reach the screen that it opens."""
        self.room.notifier.call(getattr(self, name))

    async def diff(self) -> str | None:
        room, task = self.room, self.task
        if not task.is_open and task.changes.diff is None:
            return f"This task was {task.state}, and its diff is gone."
        screen, subject = room.app.screen, TaskSubject(room.context, task)
        await subject.load()
        if not subject.changes.files:
            return "This task has no changes."
        if task.owner == room.state.me:
            subject.finish = FinalAction(
                "land", lambda: TaskActions(room, subject.task).start("land")
            )
        subject.show_checks = lambda: TaskActions(room, subject.task).checks()
        session = await ReviewSession.open(subject)
        if screen.is_active:  # Or the key was pressed twice.
            room.app.push_screen(ReviewScreen(session))
        return None

    def land(self) -> str | None:
        self._require_reachable()
        if self.task.state in task_progress.UNDER_WAY:
            return f"Its turn is not over. Wait for it, or cancel it with {key_of('cancel')}."
        if not self.task.changes.file_count:
            return "This task has no changes, so there is nothing to land."

        def tell(result: str | None) -> None:
            if words := result and self._unless_in_view(result):
                self.room.notifier.show(words)

        context = self.room.context
        path = review_progress.path_of(context.folder, self.task.latest.review_subject)
        unsent = (ReviewProgress.load(path) or ReviewProgress()).drafts
        self.room.app.push_screen(LandForm(self._review, context.window_state, len(unsent)), tell)
        return None

    def checks(self) -> None:
        screen = ChecksScreen(self.room.workspace, self.task, partial(self.start, "fix"))
        self.room.app.push_screen(screen)

    async def fix(self) -> str | None:
        self._require_mine()
        await self.room.workspace.tasks.refresh(self.task)
        if (wrong := self._review.what_is_wrong()) is None:
            return "No check fails, and no comment waits for an answer."
        return self._unless_in_view(await self._review.hand_over(*wrong))

    def revert(self) -> str | None:
        self._require_owner()
        landing = self.task.landing
        if landing is None or landing.remote or landing.reverted_by:
            return "This task has no landing on a branch of the project's to take back."

        results: list[str] = []

        async def revert() -> None:
            self._require_running()
            result = await self.room.workspace.tasks.control(self.task, TaskControl.REVERT)
            results.append(quoted(result.text))

        def tell(_: None) -> None:
            if words := results and self._unless_in_view(results[0]):
                self.room.notifier.show(words)

        words = f"A new commit on {quoted(landing.branch, 60)} takes back {landing.commit[:10]}, "
        words += f"“{self._title}”.\nYour uncommitted work is kept."
        form = Confirm("Revert this landing?", words, "Revert", revert, cancel_label="keep it")
        self.room.app.push_screen(form, tell)
        return None

    async def undo(self) -> str | None:
        self._require_mine()
        if not self.task.changes.undo and self.task.state not in task_progress.UNDER_WAY:
            return "There is no turn to undo."
        return self._unless_in_view(await self._control(TaskControl.UNDO))

    async def redo(self) -> str | None:
        self._require_mine()
        if not self.task.changes.redo:
            return "There is no turn to redo."
        return self._unless_in_view(await self._control(TaskControl.REDO))

    def discard(self, question: str = "Discard this task?") -> None:
        self._require_reachable()
        changes = self.task.changes
        lines = [f"“{self._title}” ends, and its checkout is deleted."]
        if changes.file_count:
            lines.append(f"\nIts changes go with it: {task_words.size_of(changes).plain}")
            named = changes.files[:_NAMED_FILES]
            lines += (f"  {shorten_path(file.path, 66)}" for file in named)
            lines += [f"  and {more:,} more"] if (more := changes.file_count - len(named)) else []
        act = partial(self._control, TaskControl.DISCARD)
        form = Confirm(question, "\n".join(lines), "Discard", act, cancel_label="keep it")
        self.room.app.push_screen(form)

    def cancel(self) -> str | None:
        self._require_mine()
        task, room = self.task, self.room
        if task.state not in task_progress.UNDER_WAY:
            return "Nothing is running in this task."
        agent, root = room.state.people[task.current.agent], task.latest.thread_root
        words = f"On “{self._title}”, in {origins.place(room.state, task.channel)}.\n"
        words += "What it has changed is kept, and other tasks go on."
        act = partial(room.workspace.command, task.channel, agent.key, CommandVerb.CANCEL, root)
        question = f"Cancel {agent.name}'s turn?"
        room.app.push_screen(Confirm(question, words, "Cancel turn", act, cancel_label="keep it"))
        return None

    async def shell(self) -> None:
        # A shell exits with the code of its last command, whose failure has been read already.
        await self._run_buzz("shell", "--ignore-code")

    async def open(self) -> None:
        await self._run_buzz("edit")

    async def forward(self, port: str = "") -> str | None:
        self._require_reachable()
        send = partial(self._control, TaskControl.FORWARD)
        if port:
            digits = port.removeprefix(":")
            if not (digits.isascii() and digits.isdigit() and 0 < int(digits[:6]) < 2**16):
                raise InvalidInput("A port is a number from 1 to 65535, as in /forward 3000.")
            return await send(str(int(digits)))
        ports = {x: record.forwarded.get(x) for record in self.task.records for x in record.ports}
        if not ports:
            return "Nothing listens in this task. Ask its agent to start the server."
        if len(ports) == 1:
            return await send(str(*ports))
        start = self.room.notifier.in_background(send)
        items = [
            PickerItem(str(x), partial(start, str(x)), f"at localhost:{local}" if local else "")
            for x, local in sorted(ports.items())
        ]
        self.room.app.push_screen(Picker("Forward which port?", items))
        return None

    def readers(self) -> str | None:
        self._require_reachable()
        state, task = self.room.state, self.task
        conversation = state.conversations.get(task.channel)
        members = state.members_of(conversation) if conversation else []
        people = {each.key for each in members if not each.owner}
        shared = set(task.latest.shared_with)
        others = people - {state.me, *(asker for x in task.records for asker in x.askers)}
        staying = shared & {each.key for each in members}  # Its agent refuses anyone who has left.
        if not others | shared:
            return "There is nobody to share it with: everyone here can read it already."
        share = self.room.notifier.in_background(self._share)
        items = [
            PickerItem(
                f"{'●' if key in shared else '○'} {state.people[key].name}",
                partial(share, staying - {key} if key in shared else staying | {key}),
                "stop sharing" if key in shared else "share",
            )
            for key in sorted(others | shared, key=lambda x: state.people[x].name.casefold())
        ]
        if len(others - shared) > 1:
            label = f"Everyone now in {origins.place(state, task.channel)}"
            note = counted(len(others), "person", "people")
            items.append(PickerItem(label, partial(share, staying | others), note))
        if len(shared) > 1:
            items.append(PickerItem("Stop sharing with all", partial(share, ())))
        self.room.app.push_screen(Picker("Share this task", items, intro=Content(_SHARING)))
        return None

    def compare(self) -> str | None:
        room = self.room
        if not (rivals := task_progress.rivals_of(room.state, self.task)):
            return "Nobody else was asked this. /compare in a channel asks two at once."

        def keep(kept: Task, other: Task) -> None:
            names = [task_words.contender_of(room.state, each) for each in (kept, other)]
            question = f"Keep {names[0]}'s work, and discard {names[1]}'s?"
            room.notifier.call(partial(TaskActions(room, other).discard, question))

        def show_diff(task: Task) -> None:
            TaskActions(room, task).start("diff")

        pair = sorted((self.task, rivals[0]), key=partial(task_words.contender_of, room.state))
        chosen = pair.index(self.task)
        room.app.push_screen(ComparisonScreen(room.workspace, pair, chosen, keep, show_diff))
        return None

    @property
    def _title(self) -> str:
        return quoted(task_words.title_of(self.room.state, self.task), 80)

    @property
    def _review(self) -> TaskReview:
        return TaskReview(self.room.workspace.client, self.room.workspace.tasks, self.task.key)

    def _unless_in_view(self, result: str) -> str | None:
        """Its agent also puts the result at the end of the thread."""
        pane = self.room.panes.active
        is_shown = pane.shown_task and pane.shown_task.key == self.task.key
        return None if is_shown and pane.screen.is_active and pane.timeline.is_following else result

    async def _share(self, keys: Collection[str]) -> str:
        room_for = MAX_READERS - 1 - len(self.task.latest.askers)
        if len(keys) > room_for:
            raise InvalidInput(f"A task can be shared with {room_for} people at most. Choose some.")
        return await self._control(TaskControl.SHARE, " ".join(sorted(keys)))

    async def _control(self, control: TaskControl, value: str = "") -> str:
        self._require_reachable()
        result = await self.room.workspace.tasks.control(self.task, control, value)
        return quoted(result.text, 500) or "Done."

    async def _run_buzz(self, *words: str) -> None:
        self._require_mine()
        context = self.room.context
        relay = "" if context.own else context.workspace.relay.websocket
        buzz = (*shims.command_of(shims.PROGRAMS["buzz"]), "--as-me", f"--relay={relay}")
        variables = os.environ | {"BUZZ_HOME": str(context.home)}
        command = terminal.pausing_on_failure([*buzz, "tasks", *words, self.task.id])
        await terminal.run_in_terminal(self.room.app, command, variables)

    def _require_owner(self) -> None:
        state, task = self.room.state, self.task
        if task.owner != state.me:
            raise Refused(f"Only its owner, {state.people[task.owner].name}, can do that to it.")

    def _require_mine(self) -> None:
        self._require_owner()
        if not self.task.is_open:
            raise Refused(f"This task was {self.task.state}. Mention its agent to begin another.")

    def _require_reachable(self) -> None:
        self._require_mine()
        self._require_running()

    def _require_running(self) -> None:
        """Or the control would wait a minute for an answer that cannot come."""
        state = self.room.state
        if state.offline_reason:
            raise Unreachable("You are offline. Try it again later.")
        if not any(state.people.is_present(record.agent) for record in self.task.records):
            name = state.people[self.task.current.agent].name
            raise Unreachable(
                f"{name} is stopped, and it keeps this task. /start {name} starts it."
            )
