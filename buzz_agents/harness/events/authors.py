"""Who is behind an event, and whether the author gate lets them ask the agent."""

from dataclasses import dataclass

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.jobs.delegation import RESULTS
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.verification import verifier
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.nostr import Event, nipoa
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.kinds import JOB_KINDS
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.workflows import WorkflowOrigin, is_workflow_post


@dataclass(frozen=True)
class AuthorGate:
    config: HarnessConfig
    client: LiveClient

    def why_refused(self, conversation: Conversation, event: Event) -> str:
        """Return an empty text if the gate lets this author through.

        A workflow's author chose its words, and someone else may have set it off. Both must pass.
        """
        if origin := self.origin(event):
            why = self.why_key_refused_in(conversation, origin.set_off_by, event)
            return why or self.why_key_refused_in(conversation, origin.author, event)
        why = self.why_key_refused_in(conversation, event.pubkey, event)
        if why and is_workflow_post(event, self.client.relay_key):
            return verifier.refusal(verifier.NO_SOURCE)
        return why

    def why_key_refused_in(self, conversation: Conversation, key: str, event: Event) -> str:
        is_in_dm = conversation.channel.type == "dm" or conversation.is_direct
        return self.why_key_refused(key, self._owner_of(key, event), is_in_dm=is_in_dm)

    def why_key_refused(self, key: str, its_owner: str | None, *, is_in_dm: bool) -> str:
        owner = self.config.owner
        if owner is None:
            return "I have no owner, so I answer nothing. Whoever runs me can set one."
        people = self.client.state.people
        gate = self.config.gate.in_a_dm() if is_in_dm else self.config.gate
        if key == self.client.me:
            is_admitted = gate.admits_sibling(self.config.gate)
        elif its_owner == owner:
            is_admitted = gate.admits_sibling(people.gate_of(key, owner))
        else:
            is_admitted = gate.admits(key, owner)
        if is_admitted:
            return ""
        if gate.mode is RespondTo.NOBODY:
            return "I am set to answer nobody."
        where = "" if gate == self.config.gate else "In a direct message "
        others = ", and those they have chosen" if gate.mode is RespondTo.ALLOWLIST else ""
        return f"{where}I answer only my owner, {people[owner].name}{others}."

    def is_person(self, conversation: Conversation, event: Event) -> bool:
        origin = self.origin(event)
        key = origin.set_off_by if origin else event.pubkey
        if key == self.config.owner:
            return True
        return not (self._owner_of(key, event) or conversation.members.get(key) is Role.BOT)

    def guests_of(self, request: AgentRequest) -> Guests:
        """An agent of the owner's that hears only the owner asks for nobody else."""
        event, people, owner = request.event, self.client.state.people, self.config.owner
        if request.tag == RESULTS and request.is_delegated:
            return Guests()  # Those of the jobs have been filled in, and there were none.
        origin = self.origin(event)
        conversation = self.client.state.conversations.get(request.channel)
        guests = Guests()
        for key in {origin.set_off_by, origin.author} if origin else {event.pubkey}:
            is_me, its_owner = key == self.client.me, self._owner_of(key, event)
            gate = self.config.gate if is_me else people.gate_of(key, owner or "")
            if key == owner or ((is_me or its_owner == owner) and Gate().admits_sibling(gate)):
                continue
            is_bot = conversation is not None and conversation.members.get(key) is Role.BOT
            # Nothing tells for whom an agent or the relay asks.
            is_person = is_hex_id(key) and not (its_owner or is_bot or key == self.client.relay_key)
            guests |= Guests((key,)) if is_person else Guests(channel=request.channel)
        return guests

    def origin(self, event: Event) -> WorkflowOrigin | None:
        """Return the workflow behind this post. A job's event never has one."""
        return None if event.kind in JOB_KINDS else WorkflowOrigin.of(event, self.client.relay_key)

    def proven_owner(self, key: str) -> str | None:
        return self.client.state.people[key].owner

    def _owner_of(self, key: str, event: Event) -> str | None:
        return self.proven_owner(key) or nipoa.owner_of(event)
