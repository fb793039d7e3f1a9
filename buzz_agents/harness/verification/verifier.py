"""Turn what the relay posts for a member into a request that holds only what was signed."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from buzz_agents.harness.state.ledger import BACKDATING_SECONDS, Ledger
from buzz_agents.harness.verification import ticket_proof
from buzz_agents.harness.verification.proof import Claim, thread_root_of
from buzz_agents.harness.verification.workflow_proof import WorkflowCheck
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput, Refused
from buzz_core.nostr import Event
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.workflows import WorkflowOrigin, WorkflowSource
from buzz_core.workflows.verification import VerificationError

NO_SOURCE = (
    "This relay does not say which signed workflow and trigger it comes from. That takes a current "
    "buzz-relay, or else my owner can let anyone talk to me."
)


def refusal(why: object) -> str:
    return f"The relay posted this, and I act only on what a member has signed. {why}"


@dataclass(kw_only=True)
class Verifier:
    client: LiveClient
    ledger: Ledger

    async def verified(
        self,
        conversation: Conversation,
        post: Event,
        origin: WorkflowOrigin,
        passes_gate: Callable[[str], bool],
    ) -> Event:
        """Return the post with only its signed text, or raise `VerificationError`."""
        client = self.client
        try:
            if not origin.workflow_id and post.kind in MESSAGE_KINDS:
                proof = await ticket_proof.check(client, conversation.id, post, origin.author)
            elif source := WorkflowSource.of(post):
                proof = await WorkflowCheck(
                    client, conversation, post, origin, source, passes_gate
                ).check()
            else:
                raise VerificationError(NO_SOURCE)
        except (InvalidInput, Refused):  # Their words could be the relay's.
            raise VerificationError(
                "What the relay gave me to check it with cannot be read."
            ) from None
        # Claims are forgotten in time, so what is older than the ledger's memory must not pass.
        if proof.latest < self.ledger.horizon - BACKDATING_SECONDS:
            raise VerificationError(
                "It was due over a day ago, or before I started. Set it off again."
            )
        if proof.earliest > time.time() + BACKDATING_SECONDS:
            raise VerificationError("It is not due yet.")
        if not self._consume(proof.claims, post, proof.used_until):
            raise VerificationError(proof.why_used)
        return replace(_with_only(proof.tags, post, conversation.id), content=proof.text)

    def job_ending(self, ending: Event, channel: str) -> Event | None:
        """A job ends once, whatever the relay shows. The relay may have written the tags."""
        id_ = jobs.id_in(ending) or ""
        if not self._consume([[("ended", id_)]], ending):
            return None
        return _with_only([(tags.TARGET, id_), *thread_root_of(ending)], ending, channel)

    def _consume(self, claims: list[list[Claim]], post: Event, until: int = 0) -> bool:
        """The post that used a claim may use it again, as after a crash or on a new disk."""
        ledger = self.ledger
        ids = []
        for choice in claims:
            own = (claim for claim in choice if _id((*claim, post.id)) in ledger)
            free = (claim for claim in choice if _id(claim) not in ledger)
            if (claim := next(own, None) or next(free, None)) is None:
                return False
            ids += [_id(claim), _id((*claim, post.id))]
        ledger.mark_handled(ids, until)
        return True


def _with_only(fields: list[Tag], event: Event, channel: str) -> Event:
    stamp = ("ms", str(tags.order_of(event)[1]))
    return replace(event, tags=((tags.CHANNEL, channel), *fields, stamp))


def _id(claim: Claim) -> str:
    """The ledger keeps a claim as it keeps a handled event, so its checkpoint carries them too."""
    return hashlib.sha256(repr(claim).encode()).hexdigest()
