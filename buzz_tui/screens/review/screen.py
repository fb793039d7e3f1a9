"""Read a change one file at a time, comment on its lines, and give a verdict."""

from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.state import notifications
from buzz_core.errors import BuzzError
from buzz_core.protocol.reviews import PostedRemark
from buzz_core.review.discussion import Comment
from buzz_core.review.sensitive import is_sensitive
from buzz_core.text import counted, one_line, size_label
from buzz_tui.actions import REVIEW_KEYS
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.screens.common.picker import KeyMenu, Picker, PickerItem
from buzz_tui.screens.common.reloader import Reloader
from buzz_tui.screens.review import commenting, status
from buzz_tui.screens.review.forms import SendReviewForm
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.screens.review.shown_file import ShownFile
from buzz_tui.theme import palette
from buzz_tui.updates import Notifier, ThrottledCall
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.review.comment_card import CommentCard
from buzz_tui.widgets.review.diff_layout import DiffLayout, has_room_to_split
from buzz_tui.widgets.review.diff_view import DiffView
from buzz_tui.widgets.review.file_list import FileList, FileRow, change_size
from buzz_tui.widgets.text.changes import shorten_path
from buzz_tui.widgets.text.hunks import ParsedDiff

_SIZES = (400_000, 2_000_000)
"""How much of one file's diff is shown at first, and after a request for more."""
_REDRAW_SECONDS = 0.2
_PATH_CELLS = 48


class ReviewScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "back"),
        Binding("l,right,tab", "step(1)", priority=True),
        Binding("h,left,shift+tab", "step(-1)", priority=True),
        Binding("enter", "comment"),
        Binding("question_mark", "keys"),
        *(Binding(key, action) for key, action, _ in REVIEW_KEYS),
    ]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-roomy")]  # noqa: RUF012

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session, self._subject = session, session.subject
        self._index = self._depth = 0
        self._shown: ShownFile | None = None
        self._wants_split: bool | None = None
        self._counts: Counter[str] = Counter()
        self._header, self._status, self._keys = TitleBar(), Static(classes="status"), KeyBar()
        self._view, self._list = DiffView(), FileList(self._file_row, self._go)
        self._notifier = Notifier(self)
        self._redraws = ThrottledCall(self, self._redraw, _REDRAW_SECONDS)
        self._reloader = Reloader(self, self._subject.state, self._refresh, lambda _: None)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._status, Horizontal(self._list, self._view), self._keys)

    def on_mount(self) -> None:
        self.listen_to(self._subject.state, self._on_notification)
        self._reloader.watch(lambda channel: True)
        self._go(0)

    def on_screen_resume(self) -> None:
        self._reloader.request()
        self._redraw()

    def on_resize(self) -> None:
        self._update_bars()

    def on_unmount(self) -> None:
        with suppress(BuzzError):
            self._session.save()

    # Reading

    def action_step(self, step: int) -> None:
        if 0 <= self._index + step < len(self._session.files):
            self._go(self._index + step)

    def action_files(self) -> None:
        rows = map(self._file_row, range(len(self._session.files)))
        items = [
            PickerItem(
                f"{x.sign.plain} {shorten_path(x.path, _PATH_CELLS)}",
                partial(self._go, n),
                x.facts.plain,
            )
            for n, x in enumerate(rows)
        ]
        self.app.push_screen(Picker("Changed files", items, label_cells=_PATH_CELLS + 2))

    def action_jump(self, step: int) -> None:
        if not self._view.go_to_comment(step):
            files = self._session.files
            others = [(self._index + n * step) % len(files) for n in range(1, len(files) + 1)]
            if (
                index := next((n for n in others if self._file_row(n).comment_count), None)
            ) is None:
                self._notifier.show("No other comment is open.")
            else:
                self._go(index, to_comment=step)

    def action_tick(self) -> None:
        session = self._session
        self._notifier.call(partial(session.tick, file := session.files[self._index]))
        later = range(self._index + 1, self._index + len(session.files))
        left = (n % len(session.files) for n in later)
        following = next((n for n in left if not session.is_ticked(session.files[n])), None)
        if session.is_ticked(file) and following is not None:
            self._go(following)
        self._update_bars()

    def action_expand(self, is_whole: bool) -> None:
        async def expand(shown: ShownFile) -> None:
            await shown.expand(None if is_whole else self._view.nearest_row)
            self._redraw()

        if self._shown:
            self._notifier.run(expand(self._shown))

    def action_since(self) -> None:
        if self._session.earlier:
            self._session.show_all()
            self._go_to_same_file()
        else:
            self._notifier.run(self._then_show(self._session.show_new()))

    def action_update(self) -> None:
        async def load() -> None:
            self._session.save()
            await self._subject.load()
            await self._session.begin_version()

        if self._subject.is_outdated:
            self._notifier.run(self._then_show(load()))

    def action_split(self) -> None:
        """Going back to what suits the width lets the width choose again."""
        if layout := self._view.diff_layout:
            fits = has_room_to_split(layout.diff, layout.width)
            self._wants_split = not fits if layout.is_split == fits else None
        self._redraw()

    def action_more(self) -> None:
        if self._shown is None or self._has_more:
            self._depth += self._shown is not None
            self._read(keeps_place=True)

    def action_checks(self) -> None:
        if self._subject.show_checks:
            self._subject.show_checks()
        else:
            self._notifier.show("Only a task has checks that can be read here.")

    async def action_copy(self) -> None:
        await self.copy(self._subject.whole.to_copy)

    def action_keys(self) -> None:
        items = [
            PickerItem(words, partial(self._run, action), key) for key, action, words in REVIEW_KEYS
        ]
        self.app.push_screen(KeyMenu("Review", items))

    def action_back(self) -> None:
        if self._view.is_selecting:
            self._view.toggle_range()
        elif self.leave() and (count := len(self._session.progress.drafts)):
            self.app.notify(f"Kept, and not sent yet: {counted(count, 'comment')}.", timeout=4)

    # Writing

    def action_select(self) -> None:
        self._view.toggle_range()

    def action_comment(self) -> None:
        def ask() -> None:
            session, view = self._session, self._view
            self.app.push_screen(
                commenting.form_for_card(session, view.item)
                if isinstance(view.item, CommentCard) and not view.is_selecting
                else commenting.form_for_lines(session, self._shown, view.selected_rows)
            )

        self._notifier.call(ask)

    def action_resolve(self) -> None:
        async def resolve(comment: Comment) -> None:
            await commenting.resolve_or_reopen(self._session, comment)
            self._redraw()

        if not isinstance(card := self._view.item, CommentCard):
            self._notifier.show("Move to a comment first. N goes to the next.")
        elif card.draft:
            self.app.push_screen(commenting.form_for_dropping(self._session, card.draft))
        elif card.comment:
            self._notifier.run(resolve(card.comment))

    def action_delete(self) -> None:
        def ask(posted: PostedRemark) -> None:
            self.app.push_screen(commenting.form_for_deleting(self._session, posted))

        mine = commenting.mine_among(self._session, self._view.item)
        if not mine:
            self._notifier.show("You have sent no comment here. x drops one that is not sent.")
        elif len(mine) == 1:
            ask(mine[0])
        else:
            items = [PickerItem(one_line(x.remark.text, 200), partial(ask, x)) for x in mine]
            self.app.push_screen(Picker("Delete which comment?", items, label_cells=_PATH_CELLS))

    def action_send(self, approves: bool = False) -> None:
        def sent(result: str | None) -> None:
            goes_on = (
                self._subject.finish
                and self._subject.state.me in self._subject.discussion.approvers
            )
            if result and not goes_on:
                self.leave_for(partial(self.app.notify, result, markup=False, timeout=3))

        if self._subject.is_open:
            self.app.push_screen(SendReviewForm(self._session, approves=approves), sent)

    def action_approve(self) -> None:
        self.action_send(approves=True)

    def action_finish(self) -> None:
        if self._subject.is_outdated:
            self._notifier.show("It has changed since this was loaded. u shows what is new.")
        elif (finish := self._subject.finish) and self._subject.is_open:
            self.leave_for(finish.start)

    # Drawing

    def _run(self, action: str) -> None:
        self.call_later(self.run_action, action)

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.TaskChanged):
            self._redraws.request()

    async def _refresh(self) -> None:
        await self._subject.refresh()
        self._redraw()

    async def _then_show(self, change: Awaitable[None]) -> None:
        await change
        self._go_to_same_file()

    def _go_to_same_file(self) -> None:
        path = self._shown.file.path if self._shown else ""
        if self._session.files:
            self._go(next((n for n, x in enumerate(self._session.files) if x.path == path), 0))
        else:
            self.leave_for(partial(self.app.notify, "It has no changes any more."))

    def _go(self, index: int, to_comment: int = 0) -> None:
        self._index, self._depth, self._shown = index, 0, None
        self._say(Text("Fetching…", palette().quiet))
        self._update_bars()
        self._read(keeps_place=False, to_comment=to_comment)

    @work(exclusive=True, group="file")
    async def _read(self, *, keeps_place: bool, to_comment: int = 0) -> None:
        file = self._session.files[self._index]
        try:
            shown = await ShownFile.read(self._session, file, _SIZES[self._depth])
        except BuzzError as error:
            self._shown = None
            self._say(Text(f"{error} m tries again.", palette().bad))
            return
        keeps_place, self._shown = keeps_place and self._shown is not None, shown
        self._redraw(keeps_place=keeps_place)
        if to_comment:
            self._view.go_to_comment(to_comment, from_edge=True)

    def _say(self, words: Text) -> None:
        layout = partial(DiffLayout, ParsedDiff("", ()), (), words, is_split=False)
        self._view.show(layout, keeps_place=False)

    def _redraw(self, *, keeps_place: bool = True) -> None:
        self._counts = self._session.comment_counts()
        if shown := self._shown:
            layout = self._view.diff_layout
            is_same = layout and keeps_place and layout.diff.rows == shown.rows
            diff = layout.diff if layout and is_same else ParsedDiff(shown.file.path, shown.rows)
            cards, ending = shown.cards(), Text(self._ending(shown), palette().warning)

            def laid_out(width: int) -> DiffLayout:
                fits = has_room_to_split(diff, width)
                is_split = fits if self._wants_split is None else self._wants_split
                return DiffLayout(diff, cards, ending, width, is_split=is_split)

            self._view.show(laid_out, keeps_place=keeps_place)
        self._update_bars()

    @property
    def _has_more(self) -> bool:
        return bool(self._shown and self._shown.is_cut) and self._depth + 1 < len(_SIZES)

    def _ending(self, shown: ShownFile) -> str:
        way = self._subject.whole.name
        if shown.is_taken_back and not shown.rows:
            return "The change no longer touches this file."
        if shown.file.is_binary:
            return f"A binary file has no lines to show. c copies {way}."
        if not shown.is_cut:
            return ""
        rest = "m shows more." if self._has_more else f"For the rest, c copies {way}."
        return f"This is the first {size_label(_SIZES[self._depth])} of a large diff. {rest}"

    def _file_row(self, index: int) -> FileRow:
        session, file = self._session, self._session.files[index]
        comment_count = self._counts[file.path] + self._counts[file.renamed_from or ""]
        # A size is of the whole change, so it would disagree with what is new.
        size = Text() if session.earlier or session.is_taken_back(file) else change_size(file)
        marks = (session.is_ticked(file), is_sensitive(file.path), comment_count)
        return FileRow(file.path, size, *marks)

    def _update_bars(self) -> None:
        session = self._session
        if self._index >= len(session.files):  # Another list of files is on its way.
            return
        file, place = session.files[self._index], f"{self._index + 1} of {len(session.files):,}"
        detail = status.of_file(session, file, self._shown)
        room = self.size.width - len(detail) - len(place) - 8
        self._header.show(shorten_path(file.path, room), detail, place)
        lines = status.lines(session, file, self.size.width - 4)
        self._status.update(Content.from_rich_text(Text("\n").join(lines)))
        self.set_class(len(session.files) > 1, "-several")
        self._list.show(len(session.files), self._index)
        self._show_keys()

    @on(DiffView.Moved)
    def _show_keys(self) -> None:
        hints = status.key_hints(self._session, self._view, has_more=self._has_more)
        self._keys.show(*hints, ("?", "keys"), ("esc", "back"))
