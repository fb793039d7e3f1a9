"""Read, save and run workflows."""

from dataclasses import dataclass

from msgspec.structs import replace

from buzz_core.client.bridge import Bridge, Receipt
from buzz_core.errors import InvalidInput, NotFound, Refused, Unreachable, Unsupported
from buzz_core.protocol import dms, messages, workflows
from buzz_core.protocol.relay_info import WORKFLOW_RUNS
from buzz_core.protocol.workflows import Run, Workflow
from buzz_core.workflows.definition import if_enabled, parse


@dataclass(frozen=True)
class WorkflowDesk:
    bridge: Bridge

    async def in_channel(self, channel: str) -> list[Workflow]:
        return [*map(Workflow.parse, await self.bridge.query_all(workflows.in_channel(channel)))]

    async def any_enabled(self) -> bool:
        found = map(Workflow.parse, await self.bridge.query_all(workflows.everywhere()))
        return any(if_enabled(each.text, each.channel) for each in found)

    async def get(self, id_: str) -> Workflow | None:
        found = await self.bridge.query(workflows.by_id(workflows.checked_id(id_)))
        return Workflow.parse(found[0]) if found else None

    async def existing(self, id_: str) -> Workflow:
        if workflow := await self.get(id_):
            return workflow
        raise NotFound("You can see no workflow with that id. `buzz workflows list` shows them.")

    async def save(self, channel: str, text: str, previous: Workflow | None = None) -> Receipt:
        self.bridge.identity.refuse_own_secret(text)
        if previous:
            self.check_mine(previous)
        is_hook = parse(text, channel).trigger.on == "webhook"
        id_ = previous.id if previous else workflows.new_id()
        receipt = await self.bridge.publish(workflows.save(channel, id_, text, previous))
        if not receipt.is_repeat:
            return receipt
        if is_hook and not previous:
            raise Unreachable(
                f"Workflow {id_} was saved, but the answer with its webhook's secret was lost. "
                "Delete it, and create it again."
            )
        return replace(receipt, message=dms.response(workflow_id=id_))

    async def delete(self, workflow: Workflow) -> Receipt:
        """Another's workflow is removed as their message would be, by a channel's admin."""
        if workflow.author == self.bridge.identity.key:
            return await self.bridge.publish(workflows.delete(workflow))
        found = await self.bridge.query(workflows.by_id(workflow.id))
        if not found:
            raise NotFound("That workflow is deleted already.")
        try:
            return await self.bridge.publish(messages.moderate(workflow.channel, found[0].id))
        except Refused as refused:
            raise Refused(
                f"Only its author or the channel's admins can delete a workflow ({refused})."
            ) from None

    async def trigger(self, id_: str, inputs: str = "") -> Receipt:
        return await self.bridge.publish(workflows.trigger(workflows.checked_id(id_), inputs))

    async def decide(self, token: str, note: str = "", *, approved: bool) -> Receipt:
        token = workflows.checked_id(token, "An approval's token")
        return await self.bridge.publish(workflows.decide(token, note, approved=approved))

    async def runs(self, id_: str, limit: int) -> list[Run]:
        if not (await self.bridge.info()).supports(WORKFLOW_RUNS):
            raise Unsupported("This relay does not publish its workflows' runs.")
        return workflows.newest_first(await self.bridge.query(workflows.runs_of(id_, limit)))

    def check_mine(self, workflow: Workflow) -> None:
        if workflow.author != self.bridge.identity.key:
            raise InvalidInput("Only its author can do that to a workflow. Ask them, or copy it.")
