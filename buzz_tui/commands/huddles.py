"""Start, join and leave a huddle, and what can be done in one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Caption
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.huddle import extra, models, rooms
from buzz_core.huddle.call import CallNews
from buzz_core.huddle.ipc import NOT_A_MEMBER, DeviceChoice, Problem
from buzz_core.huddle.user_call import UserCall, devices_here
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile
from buzz_tui import settings
from buzz_tui.commands import Room, huddle_transcripts
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.huddles.devices import DevicesForm
from buzz_tui.settings import key_of
from buzz_tui.updates import listen
from buzz_tui.widgets.text import huddle_words

_INSTALL = (
    "Huddles need libraries for sound and speech, about 250 MB. They go into buzz-tui's own "
    "environment, which can take a minute. The models are downloaded when first used."
)
_DECLINED = (
    "Huddles need speech, even to type in one. {key} offers it again, or run: buzz huddles install"
)
_START = "You join muted. Everyone who can write there sees the huddle, and can join it."
_NO_SOUND = "There is no sound here, so captions are on. What you type in the huddle is spoken."
_NO_MICROPHONE = "There is no microphone here. /say speaks for you, and /devices chooses one."


async def huddle(room: Room, argument: str) -> str | None:
    current = room.context.huddle
    if current.call and current.joined:
        if current.joined is room.context.joined:
            return _toggle(room, current.call)
        room.switch(current.joined, partial(_toggle, call=current.call))
        return None
    here = room.panes.current
    parent = room.state.parent_of(here.id) or here
    live = await rooms.find_live(room.workspace.client, parent)
    elsewhere = [x for x in room.state.joined() if x is not parent and x.huddles.live()]
    if not extra.is_installed():
        _offer_to_install(room, room.notifier.in_background(partial(huddle, room, "")))
    elif live:
        await _enter(room, parent)
    elif elsewhere:
        enter = room.notifier.in_background(partial(_enter, room))
        labels = {x: f"Join the huddle {huddle_words.where(room.state, x)}" for x in elsewhere}
        labels[parent] = f"Start one {huddle_words.where(room.state, parent)}"
        items = [PickerItem(label, partial(enter, x)) for x, label in labels.items()]
        room.app.push_screen(Picker("Huddles", items, filters=False))
    else:
        question = f"Start a huddle {huddle_words.where(room.state, parent)}?"
        room.app.push_screen(Confirm(question, _START, "Start", partial(_enter, room, parent)))
    return None


async def hangup(room: Room, argument: str) -> None:
    call, joined = _call(room), room.context.huddle.joined
    client, conversation = call.client, call.conversation
    is_last = call.roster.agents.issuperset(call.others)
    is_mine = conversation is not None and conversation.members.get(client.me) is Role.OWNER
    await room.context.huddle.leave()
    if is_last and is_mine and call.others and call.parent:  # Agents would stay for a minute.
        with suppress(BuzzError):
            await client.publish(huddles.lifecycle(Kind.HUDDLE_ENDED, call.parent, call.room))
    if joined is room.context.joined and conversation:
        if room.panes.conversation is conversation:
            room.panes.open(room.state.parent_of(call.room))
        huddle_transcripts.offer_if_any(room, conversation)
    if client.me in call.others:
        room.app.notify("Your other machine is still in the huddle. Leave it there too.")


def mic(room: Room, argument: str) -> None:
    call = _call(room)
    if call.audio.setup.is_muted and not call.has_microphone:
        raise InvalidInput(_NO_MICROPHONE)
    call.set_muted(not call.audio.setup.is_muted)


def talk(room: Room, argument: str) -> None:
    if not _call(room).has_microphone:
        raise InvalidInput(_NO_MICROPHONE)
    _call(room).talk()


def captions(room: Room, argument: str) -> str:
    call = _call(room)
    call.set_captions(not call.wants_captions)
    return (
        "Captions are on, and the others are told." if call.wants_captions else "Captions are off."
    )


def say(room: Room, argument: str) -> None:
    call, joined = _call(room), room.context.huddle.joined
    if not argument:
        raise InvalidInput("Write what to say after /say.")
    if not (joined and call.conversation):
        raise InvalidInput("You are still joining the huddle. Try again.")
    joined.workspace.post(call.conversation, argument, tags=[huddles.TRANSCRIPT])
    call.say_typed(argument)


async def call(room: Room, argument: str) -> str | None:
    current = _call(room)
    if room.context.huddle.joined is not room.context.joined:
        raise InvalidInput(f"The huddle is in another workspace. {key_of('huddle')} goes there.")
    people = room.state.people
    if argument:
        return await _add(room, current, people[people.find_agent_of(room.state.me, argument)])
    mine = [people[key] for key in room.state.own_agents() if key not in current.others]
    add = room.notifier.in_background(partial(_add, room, current))
    items = [
        PickerItem(x.name, partial(add, x), "" if people.is_present(x.key) else "offline")
        for x in mine
    ]
    lack = "Your agents are all here" if room.state.own_agents() else "You have no agent to add"
    empty = f"{lack}. {key_of('agent')} creates one."
    room.app.push_screen(Picker("Add an agent to the huddle", items, empty=empty))
    return None


def devices(room: Room, argument: str) -> None:
    def apply(is_saved: bool | None) -> None:
        if is_saved and (call := room.context.huddle.call):
            call.voice = models.voice_for(call.client.me, settings.current().voice)
            call.audio.change(devices=_chosen_devices())

    if extra.is_installed():
        room.app.push_screen(DevicesForm(room.context.settings, room.context.public_address), apply)
    else:
        _offer_to_install(room, partial(devices, room, ""))


def transcript(room: Room, argument: str) -> None:
    huddle_transcripts.offer(room)


def _call(room: Room) -> UserCall:
    if room.context.huddle.call is None:
        raise InvalidInput(f"You are in no huddle. {key_of('huddle')} starts or joins one.")
    return room.context.huddle.call


def _chosen_devices() -> DeviceChoice | None:
    values = settings.current()
    has_headphones = values.listening == "headphones"
    return devices_here(DeviceChoice(values.microphone, values.speaker, has_headphones))


def _offer_to_install(room: Room, then: Callable[[], object]) -> None:
    def go_on(_: None) -> None:
        if extra.is_installed():
            then()
        else:
            room.notifier.show(_DECLINED.format(key=key_of("huddle")))

    room.app.push_screen(Confirm("Install speech?", _INSTALL, "Install", extra.install), go_on)


def _toggle(room: Room, call: UserCall) -> str | None:
    """Show the huddle's captions and chat, or go back."""
    current, here, known = room.context.huddle, room.panes.conversation, room.state.conversations
    if here and here is call.conversation:
        room.panes.open(known.get(current.opened_from or "") or known.get(call.parent or ""))
    elif call.conversation:
        current.opened_from = here.id if here else None
        room.panes.open(call.conversation)
        if here and (other := here.huddles.live()) and other.room != call.room:
            return "This is the huddle that you are in. /hangup leaves it, to join another."
    return None


async def _enter(room: Room, parent: Conversation) -> None:
    client, current = room.workspace.client, room.context.huddle
    await client.join(parent)
    live = await rooms.find_live(client, parent)
    id_ = live.room if live else await rooms.start(client, parent)
    if current.call:  # The key was pressed twice.
        return
    voice = models.voice_for(client.me, settings.current().voice)
    call = UserCall(client, id_, parent.id, _chosen_devices(), voice)
    listen(call, _CallFollower(room, call).on_news)
    current.opened_from = None
    if room.panes.conversation is not parent:  # Or what is meant for the huddle is typed elsewhere.
        room.panes.open(parent)
    running = current.begin(room.context.joined, call)
    room.app.run_worker(_report_end(room, call, parent, running))


class _CallFollower:
    """Keeps a call's captions, and sets it up for a machine with no sound."""

    def __init__(self, room: Room, call: UserCall) -> None:
        self._room, self._call = room, call
        self._is_set_up = False

    def on_news(self, news: CallNews) -> None:
        call, room = self._call, self._room
        if isinstance(news, Problem):
            room.app.notify(news.text, severity="error", markup=False, timeout=15)
        elif isinstance(news, Caption) and call.conversation:
            call.conversation.add_caption(news)
            room.context.huddle.has_unoffered_captions = True
            call.client.state.notify(notifications.ConversationChanged(call.room))
        if not self._is_set_up and call.devices and call.conversation and call.has_connected:
            self._is_set_up = True
            self._set_up(call.conversation, has_speaker=call.devices.has_speaker)

    def _set_up(self, conversation: Conversation, *, has_speaker: bool) -> None:
        call, room = self._call, self._room
        loading = room.workspace.load(conversation)
        room.app.run_worker(loading, exit_on_error=False)  # The next connection loads it again.
        if not call.has_microphone:
            call.prepare_voice()
        if not has_speaker:
            call.set_captions(True)
            room.app.notify(_NO_SOUND, timeout=8)
            if room.panes.is_at_rest_in(call.parent):
                room.panes.open(conversation)


async def _report_end(
    room: Room, call: UserCall, parent: Conversation, running: asyncio.Task[str]
) -> None:
    await asyncio.wait([running])
    if running.cancelled():
        return
    if not call.has_connected and running.result() in ("", NOT_A_MEMBER):
        parent.huddles.mark_ended(call.room)
    has_captions = call.conversation and call.conversation.captions
    text = running.result() or "The huddle has ended."
    hint = " /transcript keeps what was said." if has_captions else ""
    room.app.notify(text + hint, markup=False)


async def _add(room: Room, call: UserCall, agent: Profile) -> str:
    parent = room.state.conversations.get(call.parent or "")
    if not (call.conversation and parent):
        raise InvalidInput("You are still joining the huddle. Try again.")
    if agent.key in call.others:
        return f"{agent.name} is in the huddle already."
    await rooms.add_agent(call.client, call.conversation, parent, agent.key)
    if not room.state.people.is_present(agent.key):
        return f"{agent.name} is offline, and joins once it runs. /start starts it."
    return f"{agent.name} is joining. Say “{agent.name}, …”, and that is posted as a new thread."
