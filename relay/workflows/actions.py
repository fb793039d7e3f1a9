"""What a step does in the workspace. The relay signs it, if policy would let the author do it."""

from collections.abc import Callable

from msgspec.structs import replace

from buzz_core.nostr import Template
from buzz_core.protocol.chat import dms, messages, reactions
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.workflows import Value
from buzz_core.workflows import templates
from buzz_core.workflows.definition import AUTHOR
from relay import effects, policy
from relay.effects import channels
from relay.effects.dms import with_relay
from relay.refusal import invalid
from relay.workflow_state import RunState
from relay.workflows import evidence
from relay.write import event_context
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext

Output = dict[str, Value]


def filled(run_state: RunState, name: str) -> str:
    return templates.render(run_state.step.texts[name], run_state.values)


def members_of(run_state: RunState, write: WriteContext) -> dict[str, Role]:
    channel = write.store.channel(run_state.workflow.channel)
    return channel.members if channel else {}


def member_named(run_state: RunState, name: str, write: WriteContext) -> str:
    is_author = run_state.step.texts[name] == AUTHOR
    key = run_state.workflow.author if is_author else filled(run_state, name)
    if key not in members_of(run_state, write):
        raise invalid(f"“{name}” is not the key of a member of this channel")
    return key


def _send_message(run_state: RunState, write: WriteContext) -> Output:
    parent = write.store.event(run_state.message_id) if run_state.message_id else None
    thread = Thread.answering(parent.event) if parent and run_state.step.in_thread else None
    channel = write.store.channel(run_state.workflow.channel)
    post = messages.post(
        run_state.workflow.channel,
        filled(run_state, "text"),
        thread=thread,
        mentions=_mentioned(run_state, write),
        kind=messages.kind_for(thread, in_forum=bool(channel and channel.info.is_forum)),
    )
    _as_author(post, run_state, write)
    return {"sent": True, "event_id": _post(post, run_state, write)}


def _send_dm(run_state: RunState, write: WriteContext) -> Output:
    """The DM comes from the relay, so that nothing is put into the author's own conversations."""
    recipient = member_named(run_state, "to", write)
    text = filled(run_state, "text")
    channel = with_relay(recipient, write.sign(dms.open_with([recipient])), write)
    post = messages.post(channel, text, mentions=[recipient])
    return {"sent": True, "event_id": _post(post, run_state, write)}


def _set_channel_topic(run_state: RunState, write: WriteContext) -> Output:
    topic = filled(run_state, "topic")
    command = ChannelChanges(topic=topic).command(run_state.workflow.channel)
    channels.edit(_as_author(command, run_state, write), write)
    return {"topic": topic}


def _add_reaction(run_state: RunState, write: WriteContext) -> Output:
    if not run_state.message_id:
        raise invalid("no message set this run off, so there is none to react to")
    reaction = reactions.react(run_state.message_id, filled(run_state, "emoji"))
    if event_context.gather(write.sign(reaction), write.store).previous:
        return {"added": False}
    _as_author(reaction, run_state, write)
    _post(reaction, run_state, write)
    return {"added": True}


def _mentioned(run_state: RunState, write: WriteContext) -> list[str]:
    """Only the author's own words mention anyone; a template's value never does."""
    words = templates.literal_part(run_state.step.texts["text"])
    members = members_of(run_state, write)
    records = (write.store.event_in_slot(Kind.PROFILE, key, "") for key in members if "@" in words)
    found = mentions.resolve(words, [Profile.parse(each.event) for each in records if each])
    return [key for key in found if key in members]


def _as_author(action: Template, run_state: RunState, write: WriteContext) -> EventContext:
    event = replace(write.sign(action), pubkey=run_state.workflow.author)
    context = event_context.gather(event, write.store)
    context.previous = None  # The author's own reaction is no obstacle to the relay's.
    policy.check(context)
    return context


def _post(action: Template, run_state: RunState, write: WriteContext) -> str:
    named = messages.from_workflow(action, run_state.definition.name)
    event = write.sign(
        evidence.attach(named, run_state.step.texts.get("text", ""), run_state, write)
    )
    effects.apply(event_context.gather(event, write.store), write)
    return event.id


IMMEDIATE: dict[str, Callable[[RunState, WriteContext], Output]] = {
    "send_message": _send_message,
    "send_dm": _send_dm,
    "set_channel_topic": _set_channel_topic,
    "add_reaction": _add_reaction,
}
