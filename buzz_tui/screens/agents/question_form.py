"""Answer or decline a question that my agent's runtime asks."""

import math
import time
from contextlib import suppress
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Button, Input, Static

from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.questions import (
    AnswerValue,
    FieldType,
    QuestionField,
    checked_answers,
)
from buzz_core.protocol.agents.sessions import OptionValue
from buzz_core.text import one_line, printable
from buzz_tui.screens.common.form import Form, focus_on_error, text_input
from buzz_tui.widgets.common.answer_list import AnswerList
from buzz_tui.widgets.text import origins

_YES_OR_NO = (OptionValue("True", "Yes"), OptionValue("False", "No"))
_KEYS = "enter next  ^s send  f8 decline  esc later"


class QuestionForm(Form[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f8", "decline"),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
    ]
    AUTO_FOCUS = "AnswerList, Input, Button"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self, workspace: Workspace, question: Approval, kept: dict[str, AnswerValue]
    ) -> None:
        """`kept` holds the answers so far, between two openings."""
        name = workspace.state.people[question.agent].name
        super().__init__(f"{name} has a question", "Send" if question.fields else "Accept", _KEYS)
        self._workspace, self._question, self._kept = workspace, question, kept
        self._boxes = [(x, _box(x, kept.get(x.name, x.default))) for x in question.fields]
        self._decline = Button("Decline", compact=True)
        self._is_declining = False

    def fields(self) -> ComposeResult:
        question = self._question
        yield Static(Content(origins.of_approval(self._workspace.state, question)), classes="note")
        yield Static(Content(printable(question.action)))
        for field, box in self._boxes:
            about = "" if field.description == question.action else printable(field.description)
            notes = (about, "(required)" if field.is_required else "")
            title = (one_line(field.title, 500), "bold")
            yield Static(
                Content.assemble(title, "  ", " ".join(filter(None, notes))), classes="title"
            )
            yield box

    def buttons(self) -> ComposeResult:
        yield from (*super().buttons(), self._decline)

    def on_mount(self) -> None:
        self.listen_to(self._workspace.state, lambda _: self._show_if_over())
        # Focusing the first field may have scrolled past the question.
        self.call_after_refresh(self.query_one(".dialog").scroll_home, animate=False, force=True)

    def action_page(self, step: int) -> None:
        dialog = self.query_one(".dialog")
        dialog.scroll_relative(y=step * (dialog.size.height - 1), animate=False)

    def on_descendant_focus(self) -> None:
        ticks = any(x.type is FieldType.SEVERAL and box.has_focus for x, box in self._boxes)
        self.query_one(".dialog").border_subtitle = f"space tick  {_KEYS}" if ticks else _KEYS

    def action_cancel(self) -> None:
        self._kept.update({field.name: _answer(field, box) for field, box in self._boxes})
        super().action_cancel()

    def action_decline(self) -> None:
        if not self._busy:
            self._is_declining = True
            self.action_submit()

    @on(Button.Pressed)
    def _pressed(self, event: Button.Pressed) -> None:
        if event.button is self._decline:
            event.prevent_default()
            self.action_decline()

    async def submit(self) -> None:
        is_declining, self._is_declining = self._is_declining, False
        if why := self._why_over():
            raise InvalidInput(why)
        if self._workspace.state.offline_reason:
            raise InvalidInput("You are offline. Send it again once you are back.")
        if is_declining:
            await self._workspace.decide(self._question, allow=False)
            return
        answers: dict[str, AnswerValue] = {}
        for field, box in self._boxes:
            with focus_on_error(box):
                answers |= checked_answers([field], {field.name: _answer(field, box)})
        await self._workspace.decide(self._question, allow=True, answers=answers)

    def _why_over(self) -> str:
        if self._question in self._workspace.state.pending_approvals():
            return ""
        has_expired = self._question.expires_at <= time.time()
        what = "has expired" if has_expired else "was withdrawn, or answered elsewhere"
        return f"This question {what}. esc closes it."

    def _show_if_over(self) -> None:
        if not self._busy and (why := self._why_over()):
            self.show_problem(why)


def _box(field: QuestionField, start: AnswerValue | None) -> AnswerList | Input:
    if values := _YES_OR_NO if field.type is FieldType.BOOLEAN else field.values:
        chosen = start if isinstance(start, list) else [str(start)]
        return AnswerList(values, chosen, is_single=field.type is not FieldType.SEVERAL)
    text = ", ".join(start) if isinstance(start, list) else "" if start is None else str(start)
    hints = {
        FieldType.NUMBER: "A number",
        FieldType.INTEGER: "A whole number",
        FieldType.SEVERAL: "Several, with commas between",
    }
    return text_input(hints.get(field.type, ""), printable(text).replace("\n", " "))


def _answer(field: QuestionField, box: AnswerList | Input) -> AnswerValue:
    """What is no number stays a text, which the check refuses with the field's name."""
    if isinstance(box, AnswerList):
        if field.type is FieldType.SEVERAL:
            return box.chosen
        text = "".join(box.chosen)
    else:
        text = box.value.strip()
    if field.type is FieldType.SEVERAL:
        return [*filter(None, map(str.strip, text.split(",")))]
    if field.type is FieldType.BOOLEAN and text:
        return text == "True"
    if field.type is not FieldType.TEXT:
        for convert in (int, float):
            with suppress(ValueError, OverflowError):
                if math.isfinite(number := convert(text)):
                    return number
    return text
