"""`buzz://` links to repositories and tickets, which are drawn as a few words."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from rich.style import Style

from buzz_core.client.state.conversation import Conversation
from buzz_core.protocol.chat.messages import Message
from buzz_tui.theme import palette

if TYPE_CHECKING:
    from buzz_core.protocol.git.repos import RepoLink

SCHEME = "buzz://"

_CANDIDATE = re.compile(SCHEME + r"[a-z]{2,5}\?[\w=&.-]{0,299}[\w-]")
_NOUNS = {"repo": "repository", "pr": "pull request"}
_META = "code_link"
_MAX_LINKS = 50


def noun(link: "RepoLink") -> str:
    return _NOUNS.get(link.kind, link.kind)


def label(link: "RepoLink") -> str:
    which = "" if link.kind == "repo" else f"{link.event[:8]} in "
    return f"{noun(link)} {which}{link.repo.id}"


def of_message(conversation: Conversation, message: Message) -> list["RepoLink"]:
    """Return its own links or, if it has none, those of its thread's first message."""
    root = conversation.post(message.root)
    found = [*_found(message.text)] or [*_found(root.message.text if root else "")]
    return [*dict.fromkeys(link for _, link in found)]


def shortened(text: str) -> str:
    return "".join(words for words, _ in spans(text, Style()))


def spans(text: str, style: Style) -> Iterator[tuple[str, Style]]:
    done = 0
    for match, link in _found(text):
        link_style = palette().link + Style(underline=True, meta={_META: match[0]})
        yield from ((text[done : match.start()], style), (label(link), style + link_style))
        done = match.end()
    yield text[done:], style


def under_pointer(style: Style) -> "RepoLink | None":
    return next((link for _, link in _found(style.meta.get(_META, ""))), None)


def _found(text: str) -> Iterator[tuple[re.Match[str], "RepoLink"]]:
    for match in islice(_CANDIDATE.finditer(text), _MAX_LINKS):
        from buzz_core.protocol.git.repos import RepoLink  # Late: a first screen may hold no link.

        if link := RepoLink.first_in(match[0]):
            yield match, link
