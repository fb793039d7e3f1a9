"""Search every channel that I can read."""

import asyncio
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial

from textual import on, work
from textual.content import Content
from textual.widgets import Input

from buzz_core.client.api.search import MessageSearch
from buzz_core.client.api.task_search import StepHit, TaskHit
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.tasks.activity import Step, StepKind
from buzz_core.text import counted, one_line
from buzz_tui import clock
from buzz_tui.screens.common.form import text_input
from buzz_tui.screens.common.listing import Listing, ListRow, byline
from buzz_tui.widgets.text import code_links, titles
from buzz_tui.widgets.text.markdown import text_without_files

_HINT = "Type words and press enter. Narrow with from:NAME in:CHANNEL before: after:"
_NOTHING = "Nothing found. Try fewer words."
_NOUNS = {"canvas": "canvases", "task": "tasks", "message": "messages", "step": "steps"}
_MAX_TASKS, _MAX_STEPS = 30, 100
_LEAD_CHARACTERS = 24
_VISIBLE_CHARACTERS = 60
# Each alternative's group is what stays. In code, a backslash or a star is meant.
_MARKS = re.compile(
    r"\\([!-/:-@\[-`{-~])|```\w*([^`]*)```|`([^`\n]*)`|\*\*|```\w*|^#+ |^> ", re.MULTILINE
)


class SearchScreen(Listing):
    def __init__(
        self,
        workspace: Workspace,
        go_to: Callable[[Message], None],
        go_to_step: Callable[[Message, str, Step], None],
        open_canvas: Callable[[Conversation, list[str]], None],
        query: str,
    ) -> None:
        self._query = text_input("Search messages, canvases and tasks", query)
        super().__init__([("↑↓", "move"), ("enter", "search, or go to the result")], self._query)
        self._workspace, self._go_to, self._open_canvas = workspace, go_to, open_canvas
        self._go_to_step = go_to_step
        self._search: MessageSearch | None = None
        self._searched = ""
        self._is_fetching = False
        self._counts: Counter[str] = Counter()
        self._note = ""
        """How far the search of tasks' activity has got."""

    def on_mount(self) -> None:
        self.header.show("Search")
        self.set_status(_HINT)
        self._enter()

    def load_more(self) -> None:
        if self._search and self._search.has_more and not self._is_fetching:
            self._fetch(None)

    @on(Input.Submitted)
    def _enter(self) -> None:
        query = self._query.value.strip()
        if query == self._searched and self.rows:
            self.pick()
        elif query:
            self._fetch(query)

    @work(exclusive=True)
    async def _fetch(self, query: str | None) -> None:
        """Start a new search, or with no query get the next page of this one."""
        self._is_fetching = True
        with self.showing_errors():
            if query is not None:
                await self._begin(query)
            elif self._search:
                self._add_messages(self._search, await self._search.next_page())
        self._is_fetching = False

    async def _begin(self, query: str) -> None:
        workspace, self._search, self._searched = self._workspace, None, query
        self.workers.cancel_group(self, "steps")
        self.show([])
        self.set_status("Searching…")
        known = workspace.state.conversations
        search = MessageSearch(query, workspace.state, workspace.client.http)
        canvases, tasks, hits = await asyncio.gather(
            search.canvases(), workspace.tasks.search.tasks(search.wanted), search.next_page()
        )
        self._search, self._counts = search, Counter()
        self._note = "searching tasks' steps…" if search.words else ""
        words, found = search.words, [(known[x], canvases[x]) for x in canvases if x in known]
        self._add("canvas", [self._canvas_row(*each, words) for each in found])
        tasks = [hit for hit in tasks if hit.task.channel in known]
        self._add("task", [self._task_row(hit, words) for hit in tasks[:_MAX_TASKS]], len(tasks))
        self._add_messages(search, hits)
        if words:
            self._find_steps(search)

    @work(group="steps")
    async def _find_steps(self, search: MessageSearch) -> None:
        """They come last, since the first search must fetch and decrypt them all."""
        try:
            found = await self._workspace.tasks.search.steps(search.wanted)
        except BuzzError as error:
            self._note = f"tasks' steps were not searched. {error}"
            self._add("step", [])
            return
        self._note = ""
        if found.unsearched_before:
            day = date.fromtimestamp(found.unsearched_before) + timedelta(1)
            self._note = f"older steps were not searched: add before:{day}"
        hits = [x for x in found.hits if x.page.channel in self._workspace.state.conversations]
        self._add("step", [self._step_row(x, search.words) for x in hits[:_MAX_STEPS]], len(hits))

    def _add_messages(self, search: MessageSearch, hits: list[Message]) -> None:
        known = self._workspace.state.conversations
        self._add("message", [self._row(hit, search.words) for hit in hits if hit.channel in known])

    def _add(self, noun: str, rows: list[ListRow], found: int = 0) -> None:
        self.extend(rows)
        self._counts[noun] += len(rows)
        self._counts[f"unlisted {noun}"] = max(found - len(rows), 0)
        counts = [self._count_of(each) for each in _NOUNS if self._counts[each]]
        listed = " and ".join(filter(None, (", ".join(counts[:-1]), *counts[-1:])))
        more = "more below" if counts and self._search and self._search.has_more else ""
        parts = (listed or "Nothing found", more, self._note)
        self.set_status("; ".join(filter(None, parts)) if counts or self._note else _NOTHING)

    def _count_of(self, noun: str) -> str:
        listed, unlisted = self._counts[noun], self._counts[f"unlisted {noun}"]
        words = counted(listed + unlisted, noun, _NOUNS[noun])
        return f"{listed} of {words}" if unlisted else words

    def _task_row(self, hit: TaskHit, words: list[str]) -> ListRow:
        task, record = hit.task, hit.task.latest
        heading = self._heading(record.agent, f"task, {task.state}", task.channel, task.updated_at)
        line = task.title if hit.line == task.title else f"{one_line(task.title, 30)} · {hit.line}"
        opening = partial(self._go_to, _request(task.channel, record.thread_root, task.id))
        return ListRow(heading + "\n" + excerpt(line, words), opening)

    def _step_row(self, hit: StepHit, words: list[str]) -> ListRow:
        page, step = hit.page, hit.step
        is_prose = step.kind in (StepKind.NARRATION, StepKind.NOTE)
        is_in_body = not is_prose and hit.line not in step.text
        note = f"{step.kind} {one_line(step.text, 30) if is_in_body else ''}".strip()
        heading = self._heading(page.agent, note, page.channel, step.at // 1000)
        task = self._workspace.state.tasks.get(page.owner, page.checkout)
        start = page.request or page.thread_root or (task.id if task else "")
        request = _request(page.channel, page.thread_root, start)
        opening = partial(self._go_to_step, request, page.agent, step)
        return ListRow(heading + "\n" + excerpt(hit.line, words), opening)

    def _heading(self, agent: str, note: str, channel: str, at: int) -> Content:
        state = self._workspace.state
        where = titles.heading(state, state.conversations[channel])
        details = f"  {note}  {where}  {clock.moment_label(at)}"
        return Content.assemble((state.people[agent].name, "bold"), (details, "$quiet"))

    def _canvas_row(self, conversation: Conversation, hit: Canvas, words: list[str]) -> ListRow:
        heading = byline(self._workspace.state, conversation.id, hit, "canvas")
        content = heading + "\n" + excerpt(strip_markdown(hit.text), words)
        return ListRow(content, partial(self._open_canvas, conversation, words))

    def _row(self, hit: Message, words: list[str]) -> ListRow:
        text = strip_markdown(code_links.shortened(text_without_files(hit)))
        text += "".join(f" {file.name}" for file in hit.files)
        content = byline(self._workspace.state, hit.channel, hit) + "\n" + excerpt(text, words)
        return ListRow(content, partial(self._go_to, hit))


def _request(channel: str, thread_root: str | None, id_: str) -> Message:
    """Going to a message needs only its id, channel and thread."""
    thread = Thread.under(thread_root) if thread_root else None
    return Message(id_, channel, "", "", (0, 0, ""), thread, (), False, False)


def strip_markdown(markdown: str) -> str:
    """Strip Markdown syntax. This is far quicker than rendering every hit."""
    return _MARKS.sub(r"\1\2\3", markdown)


def excerpt(text: str, words: list[str]) -> Content:
    """Return the part around the first hit, with the hits marked in any case or accent."""
    text = one_line(text, len(text) + 1)
    terms = re.findall(r"\w+", _plain(" ".join(words)))
    pattern = re.compile("|".join(terms) or "(?!)")
    plain = _plain(text)
    first = pattern.search(plain)
    start = 0
    if first and first.end() > _VISIBLE_CHARACTERS:
        start = max(first.start() - _LEAD_CHARACTERS, 0)
        start = text.find(" ", start, first.start()) + 1 or start
    part = Content(text[start : start + 300])
    for hit in pattern.finditer(plain[start : start + 300]):
        part = part.stylize("bold underline $accent", hit.start(), hit.end())
    return Content("…") + part if start else part


def _plain(text: str) -> str:
    """Drop case and accents, one character for one, so that positions still agree."""
    bare = {ord(c): unicodedata.normalize("NFD", c.lower())[0] for c in set(text) if c < "\u2000"}
    return text.translate(bare)
