"""The huddle that I am in, at the foot of every screen: who is there, who speaks, and my state."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text

from buzz_core.client.state.entries import Caption, Post
from buzz_core.text import one_line
from buzz_tui.current_huddle import CurrentHuddle
from buzz_tui.settings import key_of
from buzz_tui.theme import palette
from buzz_tui.updates import ThrottledCall, listen
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text import huddle_words
from buzz_tui.widgets.text.markdown import preview_of

if TYPE_CHECKING:
    from buzz_core.huddle.user_call import UserCall

_REDRAW_SECONDS = 0.1
_BAR_CELLS = 12
_BOLD = Style(bold=True)


class HuddleBar(LineWidget):
    def __init__(
        self,
        current: CurrentHuddle,
        is_room_shown: Callable[[], bool] = lambda: False,
        *,
        is_over_dialog: bool = False,
    ) -> None:
        """Over a dialog it shows only while I am heard. The room's own shows through, dimly."""
        super().__init__()
        self.set_class(is_over_dialog, "-over-dialog")
        self._current, self._is_room_shown = current, is_room_shown
        self._redraws = ThrottledCall(self, self.redraw, _REDRAW_SECONDS)

    def on_mount(self) -> None:
        self._stop_listening = listen(self._current, self._redraws.request)
        self.redraw()

    def on_unmount(self) -> None:
        self._stop_listening()

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        call = self._current.call
        lines = [*filter(None, (self._second_line(call), self._main_line(call)))] if call else []
        if call and self.has_class("-over-dialog"):
            lines = lines[-1:] if call.is_microphone_open else []
        if self.display != bool(lines) or self.size.height != len(lines):
            self.display, self.styles.height = bool(lines), len(lines)
        self.paint([self.fill(self.strip_of(Text.assemble(" ", line))) for line in lines])

    def _main_line(self, call: "UserCall") -> Text:
        """What says that I am heard or transcribed is never cut."""
        colors, width = palette(), self.size.width - 2
        state, marks = call.client.state, [_microphone(call)]
        if call.transcribers:
            marks.insert(0, Text("transcribed", colors.warning))
        right = Text(" · ", colors.quiet).join(marks)
        parent = state.conversations.get(call.parent or "")
        place = Text(f"{huddle_words.SIGN} {huddle_words.place_of(state, parent)}", colors.accent)
        place.truncate(max(width // 4, 1), overflow="ellipsis")
        room = max(width - right.cell_len - 2, 1)
        left = Text.assemble(place, "  ", _people(call, room - place.cell_len - 2))
        left.truncate(room, overflow="ellipsis", pad=True)
        return Text.assemble(left, "  ", right)

    def _second_line(self, call: "UserCall") -> Text | None:
        colors = palette()
        for what, fraction in call.loading.items():
            filled = round(_BAR_CELLS * fraction)
            if fraction < 1:
                bar = ("━" * filled, colors.accent), ("━" * (_BAR_CELLS - filled), colors.line)
                return Text.assemble(
                    (f"Downloading {what} ", colors.quiet), *bar, f" {fraction:.0%}"
                )
        if call.conversation is None or self._is_room_shown():
            return None
        if not (call.wants_captions or call.conversation.unread()):
            return None
        entries = call.conversation.timeline()
        recent = (entries[index] for index in reversed(range(len(entries))))
        for entry in recent:
            if isinstance(entry, Caption):
                return self._said(call, entry.author, entry.text)
            if isinstance(entry, Post) and not entry.message.is_notice:
                return self._said(call, entry.message.author, preview_of(entry.message))
        return Text(f"Captions appear here. {key_of('huddle')} shows them all.", colors.quiet)

    def _said(self, call: "UserCall", author: str, text: str) -> Text:
        """Of a long caption, the end."""
        state, words = call.client.state, one_line(text, 2000)
        name = Text(one_line(state.people[author].name, 24), palette().author(author, state.me))
        room = max(self.size.width - name.cell_len - 4, 2)
        return Text.assemble(name, "  ", words if len(words) <= room else f"…{words[1 - room :]}")


def _people(call: "UserCall", width: int) -> Text:
    """If they do not all fit, those who speak come first."""
    colors, me = palette(), call.client.me
    if not call.is_connected:
        return Text("reconnecting…" if call.has_connected else "joining…", colors.warning)

    def listed(keys: list[str]) -> Text:
        names = (
            (x, "you" if x == me else one_line(call.client.state.people[x].name, 24)) for x in keys
        )
        return Text("  ").join(
            Text(f"● {name}", colors.good + _BOLD) if key in call.speaking else Text(f"○ {name}")
            for key, name in names
        )

    keys = [*dict.fromkeys((me, *call.others))]
    if (line := listed(keys)).cell_len > width:
        keys.sort(key=lambda key: key not in call.speaking)
    for count in range(len(keys) - 1, 0, -1):
        if line.cell_len > width:
            line = Text.assemble(listed(keys[:count]), (f"  +{len(keys) - count}", colors.quiet))
    return line


def _microphone(call: "UserCall") -> Text:
    colors, devices = palette(), call.devices
    if devices is None:
        return Text("muted", colors.quiet)
    if not (devices.has_microphone or devices.has_speaker):
        return Text(
            "on your other machine" if call.client.me in call.others else "no sound here",
            colors.quiet,
        )
    lack = "" if devices.has_speaker else "no speaker · "
    if not devices.has_microphone:
        return Text("no microphone", colors.warning)
    if call.is_microphone_open:
        return Text.assemble(
            (lack, colors.warning), (" mic on ", colors.bad + _BOLD + Style(reverse=True))
        )
    keys = f" · hold {key_of('talk')} to talk" if key_of("talk") != "/talk" else ""
    return Text.assemble((lack, colors.warning), ("muted", _BOLD), (keys, colors.quiet))
