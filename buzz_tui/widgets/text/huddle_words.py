"""How a huddle reads in a timeline: its card, and its captions."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Caption, Entry, Post
from buzz_core.client.state.huddles import Huddle
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.chat.messages import Message
from buzz_core.text import one_line
from buzz_tui import clock
from buzz_tui.settings import key_of
from buzz_tui.theme import palette
from buzz_tui.widgets.text.markdown import NO_BADGE, wrapped

SIGN = "♪"

_NAMES = 6


def place_of(state: RelayState, parent: Conversation | None) -> str:
    if parent is None:
        return "Huddle"
    return f"{'@' if parent.is_direct else '#'}{state.title_of(parent)}"


def where(state: RelayState, parent: Conversation) -> str:
    return f"with {state.title_of(parent)}" if parent.is_direct else f"in {place_of(state, parent)}"


def card(state: RelayState, huddle: Huddle, started_at: int) -> Text:
    colors = palette()
    if huddle.ended_at is None:
        verb = "opens" if state.me in huddle.present else "joins"
        title = Text(f"{SIGN} Huddle, live", colors.good + Style(bold=True))
        notes = [_names(state, huddle.present), f"{key_of('huddle')} {verb} it"]
    else:
        title = Text(f"{SIGN} Huddle ended", colors.quiet)
        length = f"{max(round((huddle.ended_at - started_at) / 60), 1)} min"
        notes = [length, _names(state, huddle.attended)]
    return Text.assemble(title, *((f" · {note}", colors.quiet) for note in notes if note))


def is_transcribing_notice(entry: Entry | None) -> bool:
    return isinstance(entry, Post) and huddles.reads_as_transcribing(entry.message) is not None


def transcribing_line(state: RelayState, notice: Message) -> Text:
    verb = "began" if huddles.reads_as_transcribing(notice) else "stopped"
    return Text(f"· {state.people[notice.author].name} {verb} transcribing", palette().quiet)


def caption_lines(state: RelayState, caption: Caption, width: int, *, is_named: bool) -> list[Text]:
    """As a message is drawn, but its heading says that a model wrote these words down."""
    colors = palette()
    said = wrapped(Text(caption.text.translate(NO_BADGE)), width - 2)
    name = (state.people[caption.author].name, colors.author(caption.author, state.me))
    heading = Text.assemble(name, (f" said  {clock.time_label(caption.created_at)}", colors.quiet))
    heading.truncate(width, overflow="ellipsis")
    return [*[heading] * is_named, *(Text.assemble("  ", line) for line in said)]


def _names(state: RelayState, keys: Sequence[str]) -> str:
    names = ", ".join(one_line(state.people[key].name, 30) for key in keys[:_NAMES])
    return f"{names} and {len(keys) - _NAMES} more" if len(keys) > _NAMES else names
