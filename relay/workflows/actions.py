"""What a step does in the workspace. The relay signs it, if policy would let the author do it."""

from collections.abc import Callable

from msgspec.structs import replace

from buzz_core.nostr import Template
from buzz_core.protocol import dms, mentions, messages, reactions
from buzz_core.protocol.channels import ChannelChanges
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Thread
from buzz_core.protocol.profiles import Profile
from buzz_core.protocol.system import SystemEventType, SystemReport
from buzz_core.protocol.workflows import Value
from buzz_core.workflows import templates
from buzz_core.workflows.definition import AUTHOR
from relay import effects, policy
from relay.effects import channels
from relay.effects.write_context import WriteContext
from relay.refusal import invalid
from relay.state import ChannelState
from relay.workflows import evidence
from relay.workflows.state import RunState
from relay.write import event_context
from relay.write.event_context import EventContext

Output = dict[str, Value]


def filled(progress: RunState, name: str) -> str:
    return templates.render(progress.step.texts[name], progress.values)


def members_of(progress: RunState, change: WriteContext) -> dict[str, Role]:
    channel = change.store.channel(progress.workflow.channel)
    return channel.members if channel else {}


def member_named(progress: RunState, name: str, change: WriteContext) -> str:
    is_author = progress.step.texts[name] == AUTHOR
    key = progress.workflow.author if is_author else filled(progress, name)
    if key not in members_of(progress, change):
        raise invalid(f"“{name}” is not the key of a member of this channel")
    return key


def _send_message(progress: RunState, change: WriteContext) -> Output:
    parent = change.store.event(progress.message_id) if progress.message_id else None
    thread = Thread.answering(parent.event) if parent and progress.step.in_thread else None
    channel = change.store.channel(progress.workflow.channel)
    post = messages.post(
        progress.workflow.channel,
        filled(progress, "text"),
        thread=thread,
        mentions=_mentioned(progress, change),
        kind=messages.kind_for(thread, in_forum=bool(channel and channel.info.is_forum)),
    )
    _as_author(post, progress, change)
    return {"sent": True, "event_id": _post(post, progress, change)}


def _send_dm(progress: RunState, change: WriteContext) -> Output:
    """The DM comes from the relay, so that nothing is put into the author's own conversations."""
    recipient = member_named(progress, "to", change)
    pair, text = {change.relay_key, recipient}, filled(progress, "text")
    info = dms.channel_for(change.sign(dms.open_with([recipient])), pair)
    existing = change.store.dm_between(pair)
    post = messages.post(existing or info.id, text, mentions=[recipient])
    if not existing:
        state = ChannelState(info, dict.fromkeys(info.participants, Role.MEMBER))
        report = SystemReport(
            SystemEventType.DM_CREATED, change.relay_key, participants=info.participants
        )
        channels.create_with_members(state, report, change)
    return {"sent": True, "event_id": _post(post, progress, change)}


def _set_channel_topic(progress: RunState, change: WriteContext) -> Output:
    topic = filled(progress, "topic")
    command = ChannelChanges(topic=topic).command(progress.workflow.channel)
    channels.edit(_as_author(command, progress, change), change)
    return {"topic": topic}


def _add_reaction(progress: RunState, change: WriteContext) -> Output:
    if not progress.message_id:
        raise invalid("no message set this run off, so there is none to react to")
    reaction = reactions.react(progress.message_id, filled(progress, "emoji"))
    if event_context.gather(change.sign(reaction), change.store).previous:
        return {"added": False}
    _as_author(reaction, progress, change)
    _post(reaction, progress, change)
    return {"added": True}


def _mentioned(progress: RunState, change: WriteContext) -> list[str]:
    """Only the author's own words mention anyone; a template's value never does."""
    words = templates.literal_part(progress.step.texts["text"])
    members = members_of(progress, change)
    records = (change.store.occupant(Kind.PROFILE, key, "") for key in members if "@" in words)
    found = mentions.resolve(words, [Profile.parse(each.event) for each in records if each])
    return [key for key in found if key in members]


def _as_author(action: Template, progress: RunState, change: WriteContext) -> EventContext:
    event = replace(change.sign(action), pubkey=progress.workflow.author)
    known = event_context.gather(event, change.store)
    known.previous = None  # The author's own reaction is no obstacle to the relay's.
    policy.check(known)
    return known


def _post(action: Template, progress: RunState, change: WriteContext) -> str:
    named = messages.from_workflow(action, progress.definition.name)
    event = change.sign(
        evidence.attach(named, progress.step.texts.get("text", ""), progress, change)
    )
    effects.apply(event_context.gather(event, change.store), change)
    return event.id


IMMEDIATE: dict[str, Callable[[RunState, WriteContext], Output]] = {
    "send_message": _send_message,
    "send_dm": _send_dm,
    "set_channel_topic": _set_channel_topic,
    "add_reaction": _add_reaction,
}
