"""A huddle's captions and typed lines, as messages to keep."""

import re
from collections.abc import Iterable

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Caption, Post
from buzz_core.client.state.people import People
from buzz_core.protocol.chat import long_text
from buzz_core.text import one_line

_MARKS = re.compile(r"[\\`*\[\]<>~|&]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore inside a word is no mark, and its escape would be taken for a Windows path."""
_HEADINGS = {True: "Transcript, of when I had captions on:", False: "What was typed:"}
_PART_BYTES = 5900
"""`split` leaves parts of under 4,000 characters, which an agent's prompt quotes whole."""
_LINE_CHARACTERS = 3000


def lines_in(room: Conversation) -> list[Caption]:
    lines = []
    for entry in room.timeline():
        if isinstance(entry, Caption):
            lines.append(entry)
        elif isinstance(entry, Post) and not (entry.message.is_notice or entry.outbox_entry):
            lines.append(Caption(entry.message.author, entry.message.text, entry.order))
    return lines


def as_messages(lines: Iterable[Caption], people: People, *, has_speech: bool) -> list[str]:
    """Whoever posts it signs others' words, so none of them is a mention or can begin a line."""
    said = (f"- **{_plain(people[x.author].name)}:** {_plain(x.text)}" for x in lines)
    return long_text.split("\n".join([_HEADINGS[has_speech], "", *said]), _PART_BYTES)


def keepers_in(channel: Conversation, root: str) -> list[str]:
    """Return who has posted a transcript in a huddle's thread."""
    posts = (x.message for x in channel.thread(root) if isinstance(x, Post))
    return [*dict.fromkeys(x.author for x in posts if x.text.startswith((*_HEADINGS.values(),)))]


def _plain(text: str) -> str:
    text = one_line(text, _LINE_CHARACTERS).replace("@", "").replace("nostr:", "nostr ")
    return _MARKS.sub(r"\\\g<0>", text)
