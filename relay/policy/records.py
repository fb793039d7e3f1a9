"""Rules for records outside any channel. A parser's complaint becomes an `invalid:` refusal."""

from buzz_core.protocol import agent_records, members
from buzz_core.protocol.agent_records import Pair
from relay.facts import Facts
from relay.refusal import Refusal, restricted


def add_policy_is_sound(facts: Facts) -> None:
    members.parse_add_policy(facts.event)


def memory_is_sound(facts: Facts) -> None:
    Pair.of_memory(facts.event)


def persona_is_sound(facts: Facts) -> None:
    agent_records.check_persona(facts.event)


def sharing_is_sound(facts: Facts) -> None:
    agent_records.check_sharing(facts.event)


def usage_goes_to_owner(facts: Facts) -> Refusal | None:
    if Pair.of_usage(facts.event).owner != facts.subject_owner:
        return restricted("agent-turn-metric p tag must be the registered owner of this agent")
    return None
