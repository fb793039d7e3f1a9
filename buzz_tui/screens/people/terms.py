"""Read a workspace's terms and privacy policy, and accept them to join it."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.joining import HasTerms
from buzz_core.errors import InvalidInput
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people.roster import MINIMUM_AGE, JoinPolicy
from buzz_tui.screens.common.form import Form, field
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.choice import Choice
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import Markdown

_NO_DOCUMENTS = "This workspace has no terms to read. It asks only for your answer."


class TermsScreen(Overlay[RelayAddress]):
    """It leaves with the relay once that is joined."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave"),
        Binding("enter", "answer"),
    ]

    def __init__(self, terms: HasTerms) -> None:
        super().__init__()
        self._terms, self._reader = terms, Reader()

    def compose(self) -> ComposeResult:
        yield TitleBar(
            f"Before you join {self._terms.relay.authority}", _titles(self._terms.policy)
        )
        yield self._reader
        yield KeyBar(
            ("↑↓", "scroll"), ("space", "more"), ("enter", "answer"), ("esc", "do not join")
        )

    def on_mount(self) -> None:
        self._reader.show(partial(_lines, self._terms.policy))

    def action_answer(self) -> None:
        self.app.push_screen(_AnswerForm(self._terms), self._answered)

    def _answered(self, joined: RelayAddress | None) -> None:
        if joined:
            self.leave(joined)


class _AnswerForm(Form[RelayAddress]):
    """Each answer starts as No, so that pressing enter again and again accepts nothing."""

    AUTO_FOCUS = "Choice"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, terms: HasTerms) -> None:
        keys = "←→ choose  enter next  esc back"
        super().__init__(f"Join {terms.relay.authority}?", "Join", keys)
        self._terms, policy = terms, terms.policy
        self._questions: list[tuple[str, Choice[bool], str]] = []
        if policy.documents or not policy.age_attestation_required:
            self._ask("Terms", f"accept its {_titles(policy) or 'terms'}")
        if policy.age_attestation_required:
            self._ask("Age", f"confirm that you are {MINIMUM_AGE} or older")

    def fields(self) -> ComposeResult:
        for label, choice, words in self._questions:
            yield Static(Content(f"Do you {words}?"))
            yield field(label, choice)

    async def submit(self) -> RelayAddress:
        for _, choice, words in self._questions:
            if not choice.value:
                choice.focus()
                raise InvalidInput(f"You can join only if you {words}.")
        return await self._terms.accept()

    def _ask(self, label: str, words: str) -> None:
        self._questions.append((label, Choice({False: "No", True: "Yes"}, in_a_row=True), words))


def _titles(policy: JoinPolicy) -> str:
    return " and ".join(document.title.lower() for document in policy.documents)


def _lines(policy: JoinPolicy, width: int) -> list[Text]:
    """Each is laid out alone, so that an unclosed block in one cannot take in the other."""
    lines = []
    for title, _, markdown in policy.documents:
        lines += [Text(f"── {title} ".ljust(width, "─"), "bold"), Text()]
        lines += [*Markdown(markdown).lines(width), Text()]
    return lines or Markdown(_NO_DOCUMENTS).lines(width)
