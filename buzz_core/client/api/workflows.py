"""Read, save and run workflows."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from buzz_core.client.api.queries import Queries
from buzz_core.client.transport.http import HttpClient, PublishReceipt
from buzz_core.errors import BuzzError, InvalidInput, NotFound, Refused, Unreachable, Unsupported
from buzz_core.nostr import Template
from buzz_core.protocol import workflow_secrets, workflows
from buzz_core.protocol.chat import dms, messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.relay_info import WORKFLOW_RUNS, WORKFLOW_SECRETS, RelayInfo
from buzz_core.protocol.workflow_secrets import EncryptedSecret, SecretInfo
from buzz_core.protocol.workflows import Workflow, WorkflowRun
from buzz_core.workflows import member_names, privacy
from buzz_core.workflows.definition import WorkflowDefinition, if_enabled, parse, secrets_used_by

_NOT_FOUND = (
    "You can see no workflow with that id. `buzz workflows list` shows them. One whose calls may "
    "hold tokens is shown only to its author and the channel's admins."
)


def approval_warning(definition: WorkflowDefinition, info: RelayInfo) -> str:
    """Buzz's relay saves such a workflow, and fails each run at that step without a word."""
    asking = [step for step in definition.steps if step.action == "request_approval"]
    if not asking or not info.key or info.supports(WORKFLOW_RUNS):
        return ""
    return f"Line {asking[0].line}: this relay shows no request for approval, so a run stops there."


@dataclass(frozen=True)
class WorkflowApi:
    http: HttpClient

    async def in_channel(self, channel: str) -> list[Workflow]:
        return [*map(Workflow.parse, await self.http.query_all(workflows.in_channel(channel)))]

    async def any_enabled(self) -> bool:
        found = map(Workflow.parse, await self.http.query_all(workflows.everywhere()))
        return any(if_enabled(each.text, each.channel) for each in found)

    async def get(self, id_: str) -> Workflow | None:
        found = await self.http.query(workflows.by_id(workflows.checked_id(id_)))
        return Workflow.parse(found[0]) if found else None

    async def existing(self, id_: str) -> Workflow:
        if workflow := await self.get(id_):
            return workflow
        raise NotFound(_NOT_FOUND)

    async def save(
        self, channel: str, text: str, previous: Workflow | None = None
    ) -> PublishReceipt:
        self.http.identity.refuse_own_secret(text)
        if previous:
            self.check_mine(previous)
        if member_names.has_names(text):
            queries = Queries(self.http)
            people = await queries.people(await queries.members(channel))
            text = member_names.with_keys(text, people.find)
        is_hook = parse(text, channel).trigger.on == "webhook"
        if secrets_used_by(text, channel):
            await self._key_for_secrets()
        id_ = previous.id if previous else workflows.new_id()
        event = self.http.identity.sign(workflows.save(channel, id_, text, previous))
        receipt = await self.http.publish(event)
        with suppress(BuzzError):  # The receipt may hold a secret that is shown only once.
            await self._publish_masked_copy(Workflow.parse(event))
        if not receipt.is_repeat:
            return receipt
        if is_hook and not previous:
            raise Unreachable(
                f"Workflow {id_} was saved, but the answer with its webhook's secret was lost. "
                "Get another with w in /workflows, or `buzz workflows secrets replace-webhook`."
            )
        return replace(receipt, message=dms.response(workflow_id=id_))

    async def publish_missing_masked_copies(self) -> None:
        """For my workflows that another client, or an earlier version, has saved."""
        events = await self.http.query_all(workflows.with_masked_copies(self.http.identity.key))
        copies = (Workflow.parse(x) for x in events if x.kind == Kind.MASKED_WORKFLOW)
        copied = {(each.id, each.created_at) for each in copies}
        for workflow in map(Workflow.parse, events):
            if (workflow.id, workflow.created_at) not in copied:
                with suppress(Refused):  # As in an archived channel.
                    await self._publish_masked_copy(workflow)

    async def _publish_masked_copy(self, workflow: Workflow) -> None:
        if privacy.needs_masked_copy(workflow.text, workflow.channel):
            text = privacy.masked(workflow.text, workflow.channel)
            await self.http.publish(workflows.masked_copy(workflow, text))

    async def delete(self, workflow: Workflow) -> PublishReceipt:
        """Another's workflow is removed as their message would be, by a channel's admin."""
        if workflow.author == self.http.identity.key:
            receipt = await self.http.publish(workflows.delete(workflow))
            # Buzz's relay stops it, but goes on listing its definition.
            for left in await self.http.query(workflows.by_id(workflow.id)):
                if left.pubkey == workflow.author and left.created_at <= workflow.created_at:
                    await self.http.publish(messages.retract(left.id))
            return receipt
        if not (await self.http.info()).supports(WORKFLOW_RUNS):  # It would be hidden, and run on.
            raise Unsupported("On this relay only its author can delete a workflow. Ask them.")
        found = await self.http.query(workflows.by_id(workflow.id))
        if not found:
            raise NotFound("That workflow is deleted already.")
        try:
            return await self.http.publish(messages.moderate(workflow.channel, found[0].id))
        except Refused as refused:
            raise Refused(
                f"Only its author or the channel's admins can delete a workflow ({refused})."
            ) from None

    async def trigger(self, id_: str, inputs: str = "") -> PublishReceipt:
        return await self.http.publish(workflows.trigger(workflows.checked_id(id_), inputs))

    async def decide(self, token: str, note: str = "", *, approved: bool) -> PublishReceipt:
        token = workflows.checked_id(token, "An approval's token")
        return await self.http.publish(workflows.decide(token, note, approved=approved))

    async def runs(self, id_: str, limit: int) -> list[WorkflowRun]:
        if not (await self.http.info()).supports(WORKFLOW_RUNS):
            raise Unsupported("This relay does not publish its workflows' runs.")
        return workflows.newest_first(await self.http.query(workflows.runs_of(id_, limit)))

    async def secrets(self, workflow: Workflow) -> list[SecretInfo]:
        self.check_mine(workflow)
        await self._key_for_secrets()
        return await self._secrets_command(workflow_secrets.list_(workflow.id))

    async def set_secret(self, workflow: Workflow, name: str, value: str) -> list[SecretInfo]:
        """Spaces and line breaks round the value are dropped: `echo` and editors add them."""
        self.check_mine(workflow)
        self.http.identity.refuse_own_secret(value)
        encrypted = EncryptedSecret.of(value.strip(), name, workflow, await self._key_for_secrets())
        return await self._secrets_command(workflow_secrets.put(workflow.id, name, encrypted))

    async def delete_secret(self, workflow: Workflow, name: str) -> list[SecretInfo]:
        command = workflow_secrets.delete(workflow.id, name)
        if name not in {each.name for each in await self.secrets(workflow)}:
            raise NotFound(f"It has no secret {name}. `buzz workflows secrets list` shows them.")
        return await self._secrets_command(command)

    async def replace_webhook_secret(self, workflow: Workflow) -> PublishReceipt:
        self.check_mine(workflow)
        if (await self.http.info()).supports(WORKFLOW_SECRETS):
            return await self.http.publish(workflow_secrets.replace_webhook(workflow.id))
        raise Unsupported(
            "This relay cannot replace a webhook's secret. Create the workflow anew instead."
        )

    async def _secrets_command(self, command: Template) -> list[SecretInfo]:
        return workflow_secrets.listed_in((await self.http.publish(command)).message)

    async def _key_for_secrets(self) -> str:
        info = await self.http.info()
        if not (info.supports(WORKFLOW_SECRETS) and info.key):
            raise Unsupported(
                "This relay keeps no secrets for workflows, so nothing was sent. "
                "They need a current buzz-relay."
            )
        return info.key

    def check_mine(self, workflow: Workflow) -> None:
        if workflow.author != self.http.identity.key:
            raise InvalidInput("Only its author can do that to a workflow. Ask them, or copy it.")
