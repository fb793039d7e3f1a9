"""The list of a channel's workflows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError
from buzz_core.protocol import workflows
from buzz_core.protocol.workflows import Workflow, WorkflowApproval
from buzz_core.text import counted, one_line
from buzz_core.workflows.definition import parse, secrets_used_by
from buzz_core.workflows.fields import DefinitionError
from buzz_tui.context import Context
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.workflows.editor import WorkflowEditor
from buzz_tui.screens.workflows.examples import EXAMPLES
from buzz_tui.screens.workflows.runs import RunHistory, StartRunForm
from buzz_tui.screens.workflows.secrets import SecretList
from buzz_tui.widgets.text import titles

_NEW = ("n", "new")
_HINTS = (
    ("enter", "runs"),
    _NEW,
    ("e", "edit"),
    ("t", "run now"),
    ("s", "secrets"),
    ("d", "delete"),
)
_WEBHOOK = ("w", "webhook")
_NONE = "No workflow yet. Press n to create one from an example."
_HIDDEN = "Others' workflows whose calls may hold tokens are shown only to admins."


class ExampleList(Listing):
    def __init__(self, start_from: Callable[[str], None]) -> None:
        super().__init__([("↑↓", "move"), ("enter", "edit")])
        self._start_from = start_from

    def on_mount(self) -> None:
        self.header.show("New workflow")
        self.set_status("Start from an example.")
        self.show(ListRow(Content(x), partial(self._start_from, EXAMPLES[x])) for x in EXAMPLES)


class WorkflowList(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "new"),
        Binding("e", "edit"),
        Binding("t", "trigger"),
        Binding("s", "secrets"),
        Binding("w", "webhook"),
        Binding("d", "delete"),
    ]

    def __init__(
        self,
        context: Context,
        review: Callable[[WorkflowApproval], None],
        conversation: Conversation,
    ) -> None:
        super().__init__([_NEW])
        self.context, self._workspace = context, context.workspace
        self._review, self._conversation = review, conversation
        self._workflow_api = WorkflowApi(context.workspace.client.http)
        self._workflows: list[Workflow] = []
        self._just_saved: str | None = None

    def on_mount(self) -> None:
        self.header.show("Workflows", titles.heading(self._workspace.state, self._conversation))

    def on_screen_resume(self) -> None:
        self.run_worker(self._load(), exclusive=True)

    def action_new(self) -> None:
        self.app.push_screen(ExampleList(self._edit))

    def action_edit(self) -> None:
        if chosen := self._chosen:
            self._edit(chosen.text, chosen)

    def action_trigger(self) -> None:
        chosen = self._chosen
        if chosen and chosen.author != self._workspace.me:
            self.notify("Only its author can run a workflow by hand.")
        elif chosen:
            form = StartRunForm(self._workflow_api, chosen, _name_and_details(chosen)[0])
            self.app.push_screen(form, lambda done: self._show_runs(chosen) if done else None)

    def action_secrets(self) -> None:
        chosen = self._chosen
        if chosen and chosen.author != self._workspace.me:
            self.notify("Only its author can manage a workflow's secrets.")
        elif chosen:
            self.app.push_screen(
                SecretList(self._workflow_api, chosen, _name_and_details(chosen)[0])
            )

    def action_webhook(self) -> None:
        if (chosen := self._chosen) is None or not self._is_my_webhook(chosen):
            self.notify("Only a webhook of your own can be given a new secret.")
            return
        result: dict[str, str] = {}

        async def replace() -> None:
            receipt = await self._workflow_api.replace_webhook_secret(chosen)
            result.update(workflows.result_in(receipt.message))

        question = f"Replace the webhook secret of {_name_and_details(chosen)[0]}?"
        words = "Whoever sends the old one is refused from then on."
        self.app.push_screen(
            Confirm(question, words, "Replace", replace), lambda _: self._saved(result)
        )

    def action_delete(self) -> None:
        if chosen := self._chosen:

            async def delete() -> None:
                await self._workflow_api.delete(chosen)

            question = f"Delete {_name_and_details(chosen)[0]}?"
            words = "Its runs are cancelled, and its secrets are deleted."
            self.app.push_screen(Confirm(question, words, "Delete", delete))

    @property
    def _chosen(self) -> Workflow | None:
        return None if self.list.highlighted is None else self._workflows[self.list.highlighted]

    def _is_my_webhook(self, workflow: Workflow) -> bool:
        with suppress(DefinitionError):
            is_hook = parse(workflow.text, workflow.channel).trigger.on == "webhook"
            return is_hook and workflow.author == self._workspace.me
        return False

    def _edit(self, text: str, previous: Workflow | None = None) -> None:
        window_state, info = self.context.window_state, self._workspace.client.relay_info
        editor = WorkflowEditor(
            self._workflow_api, info, window_state, self._conversation.id, text, previous
        )
        self.app.push_screen(editor, self._saved)

    def _saved(self, result: dict[str, str] | None) -> None:
        self._just_saved = result.get("workflow_id") if result else None
        if result and (secret := result.get("webhook_secret")):
            path = workflows.HOOK_PATH.format(id=result.get("workflow_id"))
            relay = self.context.public_address
            # In a header, since proxies log a URL.
            lines = [f"POST {relay.http}{path}", f"x-webhook-secret: {secret}"]
            lines += [f"Certificate pin: {relay.curl_pin}"] if relay.pin else []
            words = "The secret is shown only now. Whoever sends this header runs the workflow."
            shown = "\n\n".join([words, *lines])
            copy = partial(self.copy, "\n".join(lines))
            self.app.push_screen(Confirm("The webhook", shown, "Copy", copy, cancel_label="close"))

    def _show_runs(self, workflow: Workflow) -> None:
        self.app.push_screen(
            RunHistory(self._workspace, self._review, workflow, _name_and_details(workflow)[0])
        )

    async def _load(self) -> None:
        try:
            found = await self._workflow_api.in_channel(self._conversation.id)
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)
            return
        saved = next((each for each in found if each.id == self._just_saved), None)
        wanted = self._just_saved or (self._chosen.id if self._chosen else None)
        self._just_saved = None
        self._workflows = sorted(
            found, key=lambda each: (_name_and_details(each)[0].casefold(), each.id)
        )
        self.show(map(self._row, self._workflows), keep_place=True)
        if wanted in (ids := [each.id for each in self._workflows]):
            self.list.highlighted = ids.index(wanted)
        summary = counted(len(found), "workflow") if found else _NONE
        is_admin = self._conversation.can_manage
        self.set_status(summary if is_admin else f"{summary}\n{_HIDDEN}")
        of_hooks = [_WEBHOOK] if any(map(self._is_my_webhook, found)) else []
        self.keys.show(*(_HINTS if found else [_NEW]), *of_hooks, ("esc", "back"))
        if saved and (missing := await self._missing_secrets(saved)):
            self.set_status(f"Saved. Press s to set {', '.join(missing)}.", is_problem=True)

    async def _missing_secrets(self, workflow: Workflow) -> list[str]:
        if used := secrets_used_by(workflow.text, workflow.channel):
            with suppress(BuzzError):
                usable = {
                    each.name for each in await self._workflow_api.secrets(workflow) if each.usable
                }
                return [name for name in used if name not in usable]
        return []

    def _row(self, workflow: Workflow) -> ListRow:
        name, details = _name_and_details(workflow)
        author = self._workspace.state.people[workflow.author].name
        content = Content.assemble((name, "bold"), (f"  by {author}\n  {details}", "$quiet"))
        return ListRow(content, partial(self._show_runs, workflow), closes=False)


def _name_and_details(workflow: Workflow) -> tuple[str, str]:
    try:
        found = parse(workflow.text, workflow.channel)
    except DefinitionError as error:  # Another relay may take what we would not.
        return workflow.id, str(error)
    state = "" if found.enabled else "Disabled · "
    steps = counted(len(found.steps), "step")
    trigger = found.trigger
    when = f"{trigger.cron} UTC" if trigger.cron else trigger.emoji
    when = f"every {_span(trigger.interval)}" if trigger.interval else when
    on = one_line(f"{trigger.on} {when}", 60).strip()
    return one_line(found.name, 50), f"{state}on {on} · {steps}"


def _span(seconds: int) -> str:
    units = ((86_400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    return next(f"{seconds // size}{unit}" for size, unit in units if seconds % size == 0)
