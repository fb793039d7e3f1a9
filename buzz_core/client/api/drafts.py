"""Send an agent's draft to its owner."""

from functools import partial

import msgspec

from buzz_core.client import signer_link
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal


class SentDraft(msgspec.Struct, frozen=True):
    id: str
    event_id: str


async def send(http: HttpClient, owner: str, proposal: Proposal) -> SentDraft:
    """A signer sends it to the owner that it knows, since only it can encrypt."""
    identity = http.identity
    if identity.signer:
        return await http.post(signer_link.DRAFT_PATH, signer_link.encoded(proposal), SentDraft)
    from buzz_core.client.transport.connection import Connection  # Late: few commands need one.

    draft = AgentDraft.new(identity.key, proposal)
    identity.refuse_own_secret(" ".join(filter(None, msgspec.structs.astuple(proposal))))
    await http.publish(identity.sign(draft.record(identity.keys, owner), attested=False))
    frame = identity.sign(draft.frame(identity.keys, owner), attested=False)
    async with Connection.open(http.relay, identity) as connection:
        await failures.retry_while_busy(partial(connection.publish, frame))
    return SentDraft(draft.id, frame.id)
