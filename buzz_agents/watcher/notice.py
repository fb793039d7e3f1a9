"""The words of a notification."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from buzz_agents.watcher.settings import Destination
from buzz_core.client.state.needs import Need, NeedKind
from buzz_core.text import counted, one_line

_MAX_LINES = 5
_TEXT_CHARACTERS = 160
_NOUNS = {
    NeedKind.REVIEW: ("task to review", "tasks to review"),
    NeedKind.MENTION: ("message for you", "messages for you"),
}


class Notice(NamedTuple):
    title: str
    body: str


TEST = Notice("Buzz: a test", "You will be told here when something needs you.")


def notice_for(destination: Destination, needs: Sequence[tuple[Need, str]]) -> Notice:
    """Each need comes with its place. Off this machine, names are private too."""
    kinds = Counter(need.kind for need, _ in needs)
    counts = ", ".join(counted(n, *_NOUNS.get(kind, (kind,))) for kind, n in kinds.items())
    if not (destination.with_text or destination.method.stays_here):
        return Notice("Buzz needs you", f"{counts}.")
    lines = [_line(need, place, destination.with_text) for need, place in needs[:_MAX_LINES]]
    lines += [f"and {len(needs) - _MAX_LINES} more"] if needs[_MAX_LINES:] else []
    return Notice(f"Buzz: {counts}", "\n".join(lines))


def _line(need: Need, place: str, with_text: bool) -> str:
    line = one_line(f"{need.who} {need.what}") + (f" ({one_line(place)})" if place else "")
    start = one_line(need.text[: 4 * _TEXT_CHARACTERS], _TEXT_CHARACTERS)
    return f"{line}: {start}" if with_text and start else line
