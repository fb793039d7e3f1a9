"""A channel or a thread: header, timeline, any jobs, any request for approval, and composer."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from buzz_core.client.state import task_progress
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.steps import StepMerger
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line
from buzz_tui.context import Context
from buzz_tui.settings import key_of
from buzz_tui.storage.window_state import Draft
from buzz_tui.widgets.common.bars import TitleBar
from buzz_tui.widgets.room.approval_card import ApprovalCard
from buzz_tui.widgets.room.completion import Completer, Suggestion
from buzz_tui.widgets.room.composer import Composer
from buzz_tui.widgets.room.job_tree import JobTree
from buzz_tui.widgets.room.task_header import TaskHeader
from buzz_tui.widgets.text import huddle_words, task_words, titles
from buzz_tui.widgets.timeline import rows
from buzz_tui.widgets.timeline.layout import TimelineContent
from buzz_tui.widgets.timeline.pictures import PictureRenderer
from buzz_tui.widgets.timeline.view import Timeline

if TYPE_CHECKING:
    from buzz_tui.widgets.room.agent_completion import AgentCompleter

_RECENT_POSTS = 30
_START_CHARACTERS = 2000
_TITLE_CHARACTERS = 40
_FIRST_STEPS = """\
**No messages yet.** Write below and press `enter`, or:

- {agent_step}
- {next_step}
- `{help}` lists every key"""
_FIRST_IN_A_HUDDLE = """\
**Nothing is written here yet.** What you type below is spoken to the others.

- `/captions` writes down what is said
- `/call` adds an agent"""
_FIRST_POST = "**No posts yet.** Write one below. Others answer it in its thread, and vote on it."


class Place(msgspec.Struct, frozen=True):
    """A channel, or a thread in it."""

    conversation: Conversation
    thread_root: str | None = None

    @property
    def draft_key(self) -> str:
        return f"{self.conversation.id}/{self.thread_root or ''}"

    def own_agents(self, state: RelayState) -> list[Profile]:
        mine = (x.key for x in state.members_of(self.conversation) if x.owner == state.me)
        return [state.people[key] for key in mine]

    def listening_agents(self, state: RelayState) -> list[Profile]:
        """Return my agents in this DM, or those that are in this thread, the latest first."""
        if not (self.thread_root or self.conversation.is_direct):
            return []
        mine = {agent.key: agent for agent in self.own_agents(state)}
        if self.conversation.is_direct or not mine:
            return [*mine.values()]
        thread = self.conversation.thread(self.thread_root or "")
        numbers = range(len(thread))
        recent = (thread[n] for n in (*numbers[::-1][:_RECENT_POSTS], *numbers[:1]))
        said = (each.message for each in recent if isinstance(each, Post))
        keys = dict.fromkeys(key for each in said for key in (each.author, *each.mentions))
        return [mine[key] for key in keys if key in mine]


class Pane(Vertical):
    @dataclass
    class Submitted(Message):
        pane: "Pane"
        place: Place | None
        text: str
        chosen: frozenset[str]

    def __init__(self, context: Context, pictures: PictureRenderer, *, in_thread: bool) -> None:
        super().__init__(id="thread" if in_thread else "channel")
        self.place: Place | None = None
        self.transfers: dict[object, str] = {}
        """How each upload or download is going."""
        self.on_card: frozenset[tuple[str, str]] = frozenset()
        """Each agent and thread whose request has a card, in either pane."""
        self.elsewhere = ""
        """Names a request that waits in another channel."""
        self.open_thread: str | None = None
        """The thread that is open beside this channel."""
        self.has_work = False
        """Whether it shows a task, or an agent's steps."""
        self._was_current = False
        self._unread_mark = 0
        self._workspace = context.workspace
        self._state = context.workspace.state
        self._window_state = context.window_state
        self._huddle = context.huddle
        self._is_own = context.own is not None
        self._header = TitleBar()
        self._task_header = TaskHeader(self._state, in_thread=in_thread)
        self._steps = StepMerger(self._state)
        self._status = Static(classes="status")
        self._status_text = ""
        self._completer = Completer(self._state, from_agent=self._suggest_from_agent)
        self._sessions = context.workspace.agent_activity.sessions
        self._own_agents: list[Profile] = []
        self._listening: list[Profile] = []
        self._session_line = Content()
        self.timeline = Timeline(self._workspace, pictures, in_thread=in_thread)
        self._jobs = JobTree(self._state) if in_thread else None
        self.card = ApprovalCard(self._workspace)
        self.composer = Composer(self._completer)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._task_header)
        # Boxed together, so that the tree's share is of what the composer and the card leave.
        yield Vertical(self.timeline, self._jobs) if self._jobs else self.timeline
        yield from (self._status, self.card, self.composer.suggestions, self.composer)

    @property
    def shown_task(self) -> Task | None:
        """A direct message has one task after another, so there the selection says which."""
        if (place := self.place) is None:
            return None
        at = self.timeline.cursor.order if self.timeline.cursor else None
        return task_progress.task_in(self._state, place.conversation, place.thread_root, at)

    def open(self, place: Place | None) -> None:
        if place is None and self.place is None:
            return
        self._keep_draft()
        typed_early = self.composer.text if self.place is None else ""
        self.place = place
        self._completer.conversation = place.conversation if place else None
        self.composer.set_draft(self._window_state.draft(place.draft_key).text if place else "")
        if typed_early:
            self.composer.insert(typed_early)
        self.timeline.start_at(self._first_unread())
        self._was_current = bool(place and place.conversation.is_current)
        self.redraw()

    def add_to_draft(self, place: Place | None, text: str, *, last: bool = False) -> None:
        """Add text to a place's draft on its own line: at the start, or with `last` the end."""
        is_open = place is None or place == self.place
        draft = self._window_state.draft(place.draft_key).text if place and not is_open else ""
        parts = [text, self.composer.text if is_open else draft]
        joined = "\n".join(filter(None, reversed(parts) if last else parts))
        if place and not is_open:
            self._window_state.keep_draft(place.draft_key, Draft(joined))
        else:
            self.composer.set_draft(joined)
            self._keep_draft()  # At once: the app may be closing.

    def remove_from_draft(self, place: Place | None, text: str) -> bool:
        """Undo `add_to_draft`, unless the user has changed that text or gone elsewhere."""
        if place != self.place or not self.composer.text.startswith(text):
            return False
        self.composer.set_draft(self.composer.text.removeprefix(text).removeprefix("\n"))
        self._keep_draft()
        return True

    def redraw(self) -> None:
        state, place = self._state, self.place
        if self._jobs:
            self._jobs.show(place.conversation.jobs.roots(place.thread_root or "") if place else ())
        task = self.shown_task
        self._task_header.show(task)
        self._header.display = not (task and place and place.thread_root)
        self.has_work = False
        if self.place is None:
            self._header.show("")
            none = f"There is no channel that you can open. `{key_of('channel')}` makes one."
            self.timeline.show(None, "" if state.active_conversations() else none)
            return
        conversation, root = self.place.conversation, self.place.thread_root
        self._show_where_unread_begins(conversation)
        if root and not task and (ended := self._without_changes(self.place)):
            title = one_line(task_words.title_of(state, ended), _TITLE_CHARACTERS)
            self._header.show(title, f"{task_words.agent_of(state, ended)} · no changes", "esc")
        elif root:
            self._header.show("Thread", titles.heading(state, conversation), "esc")
        else:
            detail, aside = self._about(conversation)
            aside = f"not encrypted · {aside}" if self._workspace.relay.is_exposed else aside
            self._header.show(titles.heading(state, conversation), detail, aside)
        entries = self._steps.entries(conversation, root)
        self.has_work = bool(task or entries.actors)
        intro = "" if root else _intro(state, conversation, self._is_own)
        self.timeline.show(
            TimelineContent(conversation, entries, intro, self.on_card, task, self.open_thread)
        )
        self.composer.placeholder = Content(self._placeholder(self.place, task))
        self._show_status(self.place, task)
        self._own_agents = self.place.own_agents(state)
        self._listening = self.place.listening_agents(state)
        self.show_session()

    @on(Composer.Changed)
    def show_session(self) -> None:
        """Show, under the composer, the session of the agent that it writes to, or that plans."""
        if self.place is None:
            return
        where, line = (self.place.conversation.id, self.place.thread_root), Content()
        for each in self._own_agents:
            if self._sessions.should_look(each.key, *where):
                self.run_worker(self._sessions.look(each.key, *where))
        addressee = self._addressee(self.composer.text)
        for agent in [addressee] if addressee else self._own_agents:
            session = self._sessions.known(agent.key, *where)
            mode = session.options.get(OptionKind.MODE) if session else None
            is_planning = session and mode and session.plan_mode == (mode.current or None)
            if session and (addressee or is_planning):
                from buzz_tui.widgets.text.session_line import session_line  # Late: not at start.

                task = self.shown_task
                if task and task.current.agent == agent.key and task.current.context_size:
                    session = msgspec.structs.replace(session, context_size=0)  # The header has it.
                in_task = bool(task or self._without_changes(self.place))
                line = session_line(agent.name, session, self.size.width - 6, in_task=in_task)
        if line != self._session_line:
            self.composer.border_subtitle = self._session_line = line

    def has_command(self, name: str) -> bool:
        """Whether an agent of mine in this thread or DM is known to have this command."""
        where = (self.place.conversation.id, self.place.thread_root) if self.place else ("", None)
        known = (self._sessions.known(agent.key, *where) for agent in self._listening)
        return any(each.name == name for session in known if session for each in session.commands)

    def on_resize(self) -> None:
        self.show_session()

    def _without_changes(self, place: Place) -> Task | None:
        """Return what was shown here as a task while it ran, and ended with no file changed."""
        found = self._state.tasks.in_place(place.conversation.id, place.thread_root)
        return next((x for x in found if x.title and not (x.state or x.latest.is_job)), None)

    def _addressee(self, text: str) -> Profile | None:
        """Return the agent of mine that a text here is for."""
        if self.place and self._own_agents and "@" in text:
            members = self._state.members_of(self.place.conversation)
            found = mentions.find(text[:_START_CHARACTERS], members)
            if named := [member for mention in found for member in mention.candidates]:
                return next((each for each in named if each.owner == self._state.me), None)
        return next(iter(self._listening), None)

    @cached_property
    def _agent_completer(self) -> "AgentCompleter":
        from buzz_tui.widgets.room.agent_completion import AgentCompleter  # Late: not at start.

        return AgentCompleter(self._sessions, self, self.composer.suggest)

    def _suggest_from_agent(self, text: str, wants_path: bool) -> list[Suggestion]:
        agent = self._addressee(text)
        if not (self.place and agent and self._state.people.is_present(agent.key)):
            return []
        channel, root = self.place.conversation.id, self.place.thread_root
        return self._agent_completer.suggest(agent, channel, text, wants_path, root)

    def _about(self, conversation: Conversation) -> tuple[str, str]:
        state, channel = self._state, conversation.channel
        if conversation.is_huddle_room:
            call = self._huddle.call_in(conversation.id)
            names = ", ".join(state.people[key].name for key in (call.transcribers if call else ()))
            parent = state.parent_of(conversation.id)
            where = huddle_words.where(state, parent) if parent else ""
            return where, "ended" if channel.archived else one_line(
                names and f"transcribed by {names}", 40
            )
        others = [key for key in channel.participants if key != state.me]
        if len(others) == 1:
            presence = "online" if state.people.is_present(others[0]) else "offline"
            return state.people.status_text(others[0]), presence
        notes = [
            "archived" if channel.archived else "",
            "canvas" if conversation.canvas else "",
            counted(len(conversation.members), "member"),
        ]
        return one_line(channel.topic or channel.about), " · ".join(filter(None, notes))

    def _placeholder(self, place: Place, task: Task | None) -> str:
        conversation, channel = place.conversation, place.conversation.channel
        if conversation.is_huddle_room and channel.archived:
            return "This huddle has ended. /transcript keeps what was said"
        if self._huddle.call_in(conversation.id) and not place.thread_root:
            return "Type, and it is spoken"
        if channel.archived:
            return "Archived, so read-only. /archive brings it back"
        if self._workspace.client.relay_key in channel.participants:
            return "Notices from the relay. Nobody reads replies here"
        if place.thread_root and task and task.is_open and task.owner == self._state.me:
            return f"Reply to {self._state.people[task.current.agent].name}"
        if place.thread_root:
            return "Comment" if channel.is_forum else "Reply"
        verb = "Post in" if channel.is_forum else "Message"
        verb = verb if self._state.is_member(conversation) else "Write to join"
        sign = "" if conversation.is_direct else "#"
        return f"{verb} {sign}{self._state.title_of(conversation)}"

    def _show_status(self, place: Place, task: Task | None) -> None:
        state, conversation = self._state, place.conversation
        in_header = rows.agents_of([task] if task else [])
        typists = tuple(x for x in conversation.typists(place.thread_root) if x not in in_header)
        text = self.elsewhere or rows.typing_status(state, conversation, place.thread_root, typists)
        is_behind = not place.thread_root and not self.timeline.is_following
        if is_behind and state.is_member(conversation) and (unread := conversation.unread()):
            text = f"↓ {counted(len(unread), 'new message')}; esc jumps there"
        if not text and (orphaned := state.orphaned_outbox_entries()):
            text = f"{counted(len(orphaned), 'message')} not sent; /unsent has the text"
        if conversation.id not in state.conversations:
            text = "This channel is gone, or closed to you. /unsent will have your text."
        elif place.thread_root and conversation.was_deleted(place.thread_root):
            text = "This thread was deleted. /unsent will have your text."
        text = " · ".join(self.transfers.values()) or text
        if state.offline_reason:
            text = f"Offline. {state.offline_reason}"
        if text != self._status_text:
            fits = max(len(text), len(self._status_text)) < self._status.size.width // 2
            self._status.update(Content(text), layout=not fits)
            self._status.set_class(bool(state.offline_reason), "-offline")
            self._status_text = text

    def _show_where_unread_begins(self, conversation: Conversation) -> None:
        has_caught_up = conversation.is_current and not self._was_current
        is_newly_marked = conversation.unread_mark not in (0, self._unread_mark)
        self._was_current, self._unread_mark = conversation.is_current, conversation.unread_mark
        if has_caught_up and self.timeline.is_following and (missed := self._first_unread()):
            self.timeline.start_at(missed)
        elif is_newly_marked:
            self.timeline.draw_line_above(self._first_unread())

    def _first_unread(self) -> Post | None:
        place = self.place
        if place is None or place.thread_root or not self._state.is_member(place.conversation):
            return None
        if place.conversation.is_huddle_room:  # It must keep up with the talk.
            return None
        first = next((each for each in place.conversation.unread() if each.thread is None), None)
        return place.conversation.post(first.id) if first else None

    @on(Composer.Changed)
    def _keep_draft(self) -> None:
        if self.place:
            self._window_state.keep_draft(self.place.draft_key, Draft(self.composer.text))

    @on(Composer.Typed)
    def _send_typing(self) -> None:
        if (place := self.place) and not self.composer.text.startswith("/"):
            self.run_worker(self._workspace.send_typing(place.conversation, place.thread_root))

    @on(Composer.Submitted)
    def _submit(self, event: Composer.Submitted) -> None:
        self.post_message(self.Submitted(self, self.place, event.text, event.chosen))

    @on(Composer.LeftTop)
    def _select_messages(self) -> None:
        self.timeline.focus()

    @on(Composer.Scrolled)
    def _page(self, event: Composer.Scrolled) -> None:
        self.timeline.action_page(event.pages)

    @on(Timeline.LeftBottom)
    def _write(self) -> None:
        self.composer.focus()


def _intro(state: RelayState, conversation: Conversation, is_own_workspace: bool) -> str:
    entries = conversation.timeline()
    if not conversation.loaded:
        return "" if entries else "*Loading…*"
    if conversation.is_huddle_room:
        return "" if conversation.captions or entries.has_posts else _FIRST_IN_A_HUDDLE
    if conversation.is_direct or entries.has_posts:
        return ""
    if conversation.channel.is_forum:
        return _FIRST_POST
    step = "`/invite` brings in a teammate" if is_own_workspace else "`/browse` lists the channels"
    agent_step = f"`{key_of('agent')}` adds an agent that you can @mention"
    if not conversation.members.keys().isdisjoint(state.own_agents()):
        agent_step = "`@` names your agent; then say what it should do"
    return _FIRST_STEPS.format(agent_step=agent_step, next_step=step, help=key_of("help"))
