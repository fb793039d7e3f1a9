"""Render one entry of a timeline as lines of text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.style import Style
from rich.text import Text

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import AnswerLine, Caption, Entry, Post, StepLine
from buzz_core.client.state.progress import AgentProgress, ProgressState, short_answer_to
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.chat.media import PICTURES
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.system import SystemEventType, SystemLine, SystemReport
from buzz_core.protocol.people.names import badge, displayable
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import counted, one_line, size_label
from buzz_tui import clock
from buzz_tui.settings import key_of
from buzz_tui.theme import palette
from buzz_tui.widgets.text import code_links, huddle_words, task_words, titles
from buzz_tui.widgets.text.markdown import (
    NO_BADGE,
    Markdown,
    code_lines,
    preview_of,
    text_without_files,
    wrapped,
)
from buzz_tui.widgets.text.task_words import LinePart
from buzz_tui.widgets.timeline.answers import answer_line
from buzz_tui.widgets.timeline.pictures import PictureRenderer
from buzz_tui.widgets.timeline.progress import progress_line, remedy_hint

INDENT = "  "

_GROUP_SECONDS = 300
_MAX_CHARACTERS, _MAX_LINES = 16_000, 400
_MAX_PICTURES = 4
_NAME_CHARACTERS = 40
_MIN_NAME_CELLS = 10
_UNWRAPPED_CELLS = 600
_SAID_BY_A_TASK = (
    ProgressState.QUEUED,
    ProgressState.WORKING,
    ProgressState.ASKING,
    ProgressState.FAILED,
    ProgressState.OFFLINE,
)
_PHRASES = {
    SystemEventType.CHANNEL_CREATED: "{actor} created this channel",
    SystemEventType.CHANNEL_DELETED: "{actor} deleted this channel",
    SystemEventType.CHANNEL_ARCHIVED: "{actor} archived this channel",
    SystemEventType.CHANNEL_UNARCHIVED: "{actor} unarchived this channel",
    SystemEventType.CHANNEL_AUTO_ARCHIVED: "This channel was idle, so it was archived",
    SystemEventType.DM_CREATED: "{actor} started this conversation",
    SystemEventType.TTL_CHANGED: "{actor} changed how long this channel may be idle",
    SystemEventType.MEMBER_JOINED: "{actor} added {target}",
    SystemEventType.MEMBER_REMOVED: "{actor} removed {target}",
    SystemEventType.MEMBER_LEFT: "{actor} left",
    SystemEventType.TOPIC_CHANGED: "{actor} set the topic: {detail}",
    SystemEventType.PURPOSE_CHANGED: "{actor} set the purpose: {detail}",
    SystemEventType.VISIBILITY_CHANGED: "{actor} made this channel {detail}",
    SystemEventType.MESSAGE_DELETED: "{actor} deleted a message",
    SystemEventType.REPO_PUSHED: "{actor} pushed to {repo}: {detail}",
    SystemEventType.REPO_FORCE_PUSHED: "{actor} force-pushed to {repo}: {detail}",
    SystemEventType.REPO_REFS_DELETED: "{actor} deleted {detail} from repository {repo}",
    SystemEventType.REPO_REFS_RESTORED: "{actor} restored {detail} in repository {repo}",
    SystemEventType.APPROVAL_ASKED: "Workflow {workflow} asked {asked} for approval",
    SystemEventType.APPROVAL_GRANTED: "{actor} approved workflow {workflow}",
    SystemEventType.APPROVAL_DENIED: "{actor} denied workflow {workflow}",
}


def is_continuation(previous: Entry | None, entry: Entry) -> bool:
    """Whether an entry is drawn as part of the one before, with no gap or heading."""
    if any(isinstance(x, StepLine) and x.steps[0].plan for x in (previous, entry)):
        return False
    if {type(previous), type(entry)} == {AnswerLine, StepLine}:
        return True
    if any(notices := [*map(huddle_words.is_transcribing_notice, (previous, entry))]):
        return all(notices)
    if isinstance(previous, Caption) and isinstance(entry, Caption):
        return previous.author == entry.author
    if not isinstance(previous, Post) or not isinstance(entry, Post):
        return previous is not None and type(previous) is type(entry)
    return (
        previous.message.author == entry.message.author
        and previous.message.workflow == entry.message.workflow
        and entry.created_at - previous.created_at < _GROUP_SECONDS
        and not (entry.huddle or previous.huddle)
        and not (entry.message.takes_votes or previous.reply_count or previous.message.files)
        and code_links.SCHEME not in previous.message.text
    )


def reply_count_label(conversation: Conversation, count: int) -> str:
    in_forum = conversation.channel.is_forum
    return counted(count, "comment") if in_forum else counted(count, "reply", "replies")


def typing_status(
    state: RelayState, conversation: Conversation, root: str | None, keys: tuple[str, ...]
) -> str:
    """Say who is typing or, for an agent, working. One that waits for its owner is not."""
    phrases = []
    for member in (state.people[key] for key in keys if key != state.me):
        if not state.waits_for_owner(conversation, member.key, root):
            phrases.append(f"{member.name} {'is working…' if member.owner else 'is typing…'}")
    return " · ".join(phrases[:3])


def agents_of(tasks: Sequence[Task]) -> set[str]:
    return {record.agent for task in tasks for record in task.records}


def _indented(lines: Sequence[Text]) -> list[Text]:
    """Indent what a member wrote, so that it cannot pass for a heading or a line of ours."""
    indented = [Text.assemble(INDENT, line) for line in lines]
    for line in indented:
        line.plain = line.plain.translate(NO_BADGE)
    return indented


@dataclass(frozen=True)
class EntryRenderer:
    workspace: Workspace
    conversation: Conversation
    pictures: PictureRenderer
    width: int
    in_thread: bool
    tasks: Sequence[Task] = ()
    """Those of the entry's thread, if it is drawn in a channel."""
    is_open: bool = False
    """Whether that thread is on the screen too."""

    def render(
        self,
        entry: Post | SystemLine | AnswerLine | Caption,
        progress: Sequence[AgentProgress],
        *,
        continued: bool,
    ) -> list[Text]:
        if isinstance(entry, AnswerLine):
            return [answer_line(entry, self.width)]
        if isinstance(entry, Caption):
            state = self.workspace.state
            return huddle_words.caption_lines(state, entry, self.width, is_named=not continued)
        if not isinstance(entry, Post):
            return self._client_line(Text(f"· {self._phrase(entry.report)}", palette().quiet))
        if huddle_words.is_transcribing_notice(entry):
            state = self.workspace.state
            return self._client_line(huddle_words.transcribing_line(state, entry.message))
        return self._post(entry, progress, continued=continued)

    def _post(
        self, entry: Post, progress: Sequence[AgentProgress], *, continued: bool
    ) -> list[Text]:
        inner = replace(self, width=self.width - len(INDENT))
        lines = [] if continued else [self._heading(entry)]
        if entry.huddle:
            card = huddle_words.card(self.workspace.state, entry.huddle, entry.created_at)
            lines += self._client_line(card)
        else:
            lines += _indented([*inner._body(entry.message), *inner._files(entry.message)])
        if entry.outbox_entry:
            lines = self._unsent(entry.outbox_entry, lines, entry.is_late)
        # An agent's status reactions are shown as progress lines below instead.
        people = self.workspace.state.people
        marks = Counter(emoji for key, emoji in entry.agent_reactions if people[key].owner)
        if reactions := Counter(dict(entry.reactions)) - marks:
            counts = (f"{one_line(emoji, 24)} {count}" for emoji, count in reactions.items())
            lines += _indented(wrapped(Text("   ".join(counts), palette().quiet), inner.width))
        on_a_task = agents_of(self.tasks)
        with_progress = {each.agent for each in progress} | on_a_task
        typists = tuple(key for key in entry.typists if key not in with_progress)
        if self.tasks:
            lines += self._task_lines(entry, typists, progress)
            progress = [
                x for x in progress if x.agent not in on_a_task or x.state not in _SAID_BY_A_TASK
            ]
        elif not self.in_thread:
            lines += self._thread_summary(entry, typists)
        for each in progress:
            lines += self._client_line(
                progress_line(self.workspace.state, each, entry.message.root)
            )
        return lines

    def _client_line(self, line: Text) -> list[Text]:
        """It may quote a member, so only its first row starts at the edge."""
        if line.cell_len <= self.width:
            return [line]
        first, *rest = wrapped(line, self.width - len(INDENT))
        return [first, *(Text.assemble(INDENT, row) for row in rest)]

    def _unsent(self, outbox_entry: OutboxEntry, lines: list[Text], is_late: bool) -> list[Text]:
        if outbox_entry.refusal:
            keys = f"{key_of('edit')} edits, {key_of('delete')} discards"
            why = f"Not sent. {outbox_entry.refusal} Select it: {keys}."
            return lines + wrapped(Text(why, palette().bad), self.width)
        if is_late or self.workspace.state.offline_reason:
            return [*lines, Text("pending", palette().warning + Style(italic=True))]
        for line in lines:
            line.stylize(palette().quiet)
        return lines

    def _files(self, message: Message) -> list[Text]:
        colors, lines = palette(), []
        for number, file in enumerate(message.files):
            noun = "image" if file.type in PICTURES else "file"
            label = Text.assemble(
                (f"[{noun}] ", colors.quiet),
                (file.name, colors.link + Style(underline=True)),
                (f"  {size_label(file.size)}", colors.quiet),
            )
            lines += self.pictures.lines(file, self.width) if number < _MAX_PICTURES else []
            lines += wrapped(label, self.width)
        return lines

    def _heading(self, post: Post) -> Text:
        message = post.message
        colors, people, me = palette(), self.workspace.state.people, self.workspace.me
        author = people[message.author]
        name = Text(author.given_name, colors.author(author.key, me))
        heading = Text.assemble((author.name.removeprefix(author.given_name), colors.warning))
        label = titles.badge_of(self.workspace.state, author)
        if message.workflow and message.author == self.workspace.client.relay_key:
            workflow = displayable(one_line(message.workflow, _NAME_CHARACTERS))
            name.plain = badge(f"{author.given_name} workflow {workflow}")
            label = ""
        if label:
            heading.append(f" {label}", colors.quiet)
        heading.append(f"  {clock.time_label(message.created_at)}", colors.quiet)
        if message.takes_votes:
            arrow = {1: "▲", 0: "△", -1: "▼"}[post.my_vote]
            color = colors.accent if post.my_vote else colors.quiet
            heading.append(f"  {arrow} {post.score}", color)
        # The name is cut first, or a long one would push its marks out of sight.
        name.truncate(max(self.width - heading.cell_len, _MIN_NAME_CELLS), overflow="ellipsis")
        heading = Text.assemble(name, heading)
        heading.truncate(self.width, overflow="ellipsis")
        return heading

    def _body(self, message: Message) -> list[Text]:
        """An owner's name comes before their words, so that no text can hide it."""
        lines = self._text(message)
        if owner := message.corrected_by:
            name = self.workspace.state.people[owner].name
            return wrapped(Text(f"(edited by {name})", palette().warning), self.width) + lines
        return lines

    def _text(self, message: Message) -> list[Text]:
        colors, state = palette(), self.workspace.state
        whole = text_without_files(message)
        text = "\n".join(whole[:_MAX_CHARACTERS].split("\n", _MAX_LINES)[:_MAX_LINES])
        rest = f"… It goes on. Select it, and {key_of('whole')} shows it all."
        cut = [] if text == whole else wrapped(Text(rest, colors.warning), self.width)
        if message.is_diff:
            return code_lines(text, "diff", self.width) + cut
        if not text and message.files:
            return []
        if message.mentions and OwnerCommand.parse(text):
            names = " ".join(f"@{state.people[key].name}" for key in message.mentions)
            return wrapped(Text.assemble((names, colors.accent), " ", text.strip()), self.width)
        lines = Markdown(text, state.members_of(self.conversation)).lines(self.width)
        if message.is_notice:
            for line in lines:
                line.stylize_before(colors.quiet + Style(italic=True))
        if message.edited and not message.corrected_by:
            mark = Text("(edited)", colors.quiet)
            fits = lines and lines[-1].cell_len + len(mark) < self.width
            lines.append(Text.assemble(lines.pop(), " ", mark) if fits else mark)
        return lines + cut

    def _thread_summary(self, post: Post, typists: tuple[str, ...]) -> list[Text]:
        colors, state = palette(), self.workspace.state
        answer = short_answer_to(state, post)
        parts = [part.text for part in self._thread_parts(post, typists, answer)]
        is_busy = typing_status(state, self.conversation, post.id, typists)
        if answer:
            return self._answer("╰ ", INDENT, parts, answer)
        if (last := post.last_reply) and not is_busy:
            name = state.people[last.author].name
            if last.corrected_by:
                name += f" (edited by {state.people[last.corrected_by].name})"
            parts.append(Text(f"{name}: {preview_of(last)}", colors.quiet))
        summary = Text.assemble(("╰ ", colors.quiet), Text(" · ", colors.quiet).join(parts))
        return [task_words.cut(summary, self.width)] if parts else []

    def _thread_parts(
        self, post: Post, typists: tuple[str, ...], answer: Message | None
    ) -> list[LinePart]:
        colors, parts = palette(), []
        if post.reply_count > bool(answer):
            label = reply_count_label(self.conversation, post.reply_count)
            parts.append(LinePart(Text(label, colors.link), 1))
        if post.open_jobs:
            parts.append(
                LinePart(Text(f"{counted(post.open_jobs, 'job')} open", colors.warning), 2)
            )
        if busy := typing_status(self.workspace.state, self.conversation, post.id, typists):
            parts.append(LinePart(Text(busy, colors.warning), 0))
        return parts

    def _answer(self, mark: str, margin: str, parts: Sequence[Text], answer: Message) -> list[Text]:
        """One that is a single line runs on from its author's name."""
        colors, inner = palette(), self.width - len(mark)
        name = Text(f"{self.workspace.state.people[answer.author].name}:", colors.quiet)
        head = Text(" · ", colors.quiet).join([*parts, name])
        line, *more = replace(self, width=_UNWRAPPED_CELLS)._body(answer) or [Text()]
        if more or line.cell_len >= _UNWRAPPED_CELLS:  # A rule or a code block fills any width.
            body = replace(self, width=inner - len(INDENT))._body(answer)
            first, rest = task_words.cut(head, inner), _indented(body)
        else:
            line.plain = line.plain.translate(NO_BADGE)
            first, *rest = wrapped(Text.assemble(head, " ", line), inner)
        rows = (Text.assemble((margin, colors.quiet), row) for row in rest)
        return [Text.assemble((mark, colors.quiet), first), *rows]

    def _task_lines(
        self, post: Post, typists: tuple[str, ...], progress: Sequence[AgentProgress]
    ) -> list[Text]:
        colors, state = palette(), self.workspace.state
        is_settled = self.tasks[0].state in (TaskState.READY, TaskState.LANDED)
        answer = short_answer_to(state, post) if is_settled and not self.is_open else None
        lines = self._answer("│ ", "│ ", (), answer) if answer else []
        more = [] if self.is_open else self._thread_parts(post, typists, answer)
        for task in self.tasks:
            own = (x for x in progress if x.agent == task.current.agent)
            hints = [LinePart(remedy_hint(state, x), 3) for x in own if x.state in _SAID_BY_A_TASK]
            if len(self.tasks) > 1:
                hints.append(LinePart(Text(task_words.agent_of(state, task), colors.quiet), 8))
            elif task.first.comparison:  # The two requests read the same.
                hints.append(LinePart(Text(task_words.contender_of(state, task), colors.quiet), 8))
            is_last = task is self.tasks[-1]
            parts = [*hints, *(more if is_last else ())]
            line = task_words.status_line(state, task, self.width - 2, *parts, in_channel=True)
            lines.append(Text.assemble(("╰ " if is_last else "├ ", colors.quiet), line))
        return lines

    def _phrase(self, report: SystemReport) -> str:
        people = self.workspace.state.people
        actor = report.actor or "0" * 64
        detail = report.topic or report.purpose or report.visibility or report.refs
        is_self = report.target in (None, report.actor)
        joined = report.type is SystemEventType.MEMBER_JOINED and is_self
        return ("{actor} joined" if joined else _PHRASES[report.type]).format(
            actor=people[actor].name,
            target=people[report.target or actor].name,
            asked=people[report.target].name if report.target else "this channel",
            workflow=one_line(report.workflow or "", _NAME_CHARACTERS),
            repo=one_line(report.repo or ""),
            detail=one_line(detail or "(none)"),
        )
