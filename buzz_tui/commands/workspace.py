"""Invites, sharing, switching relays, and backing up or importing my secret key."""

import asyncio
import re
import shlex
from functools import partial

from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.sharing import Sharing
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import join_relay
from buzz_core.errors import InvalidInput
from buzz_core.local import pins
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line
from buzz_tui import key_backup, paths, terminal
from buzz_tui.commands import Room
from buzz_tui.context import OWN_TITLE, Options
from buzz_tui.screens.common.form import PromptForm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.people.invite_forms import InviteForm, ShareForm
from buzz_tui.widgets.text.markdown import Markdown

_NIP_CLOSED_RELAY = 43
_SEND_IT = "Send them this to run. It is on your clipboard, if the terminal allows."


async def invite(room: Room, _: str) -> None:
    _not_in_demo(room)
    own, http = room.context.own, room.workspace.client.http

    def shared(sharing: Sharing | None) -> None:
        if sharing and sharing.is_on:
            room.notifier.run(invite(room, ""))

    if own and (not own.sharing.is_on or own.sharing.has_lost_its_address):
        room.app.push_screen(ShareForm(own, room.workspace.relay.port), shared)
    elif _NIP_CLOSED_RELAY in (await http.info()).supported_nips:
        room.app.push_screen(InviteForm(http), lambda x: _show_invite(room, x) if x else None)
    else:
        _show_invite(room, room.workspace.relay.link)  # An open relay admits anyone.


def share(room: Room, _: str) -> None:
    def saved(sharing: Sharing | None) -> None:
        if sharing:
            words = "Shared. /invite makes a link." if sharing.is_on else "It is not shared."
            room.notifier.show(words)

    _not_in_demo(room)
    if room.context.own is None:
        raise InvalidInput(
            "This is not your own workspace, so it is reachable already. See /invite."
        )
    room.app.push_screen(ShareForm(room.context.own, room.workspace.relay.port), saved)


async def relays(room: Room, url: str) -> None:
    _not_in_demo(room)
    if url:
        await _join(room, url)
        return
    others = room.context.window_state.other_relays()
    items = [] if room.context.own else [PickerItem(OWN_TITLE, partial(_switch, room, None))]
    items += [PickerItem(each, partial(_switch, room, each)) for each in others]
    prompt = partial(PromptForm, "Join a relay", "Link", "", "Join", partial(_join, room))
    note = "An invite link, or a relay's URL such as wss://chat.example.com"
    items.append(PickerItem("Join another…", lambda: room.app.push_screen(prompt(note=note))))
    if others:
        forget = [PickerItem(each, partial(_forget, room, each)) for each in others]
        picker = partial(Picker, "Take a relay off this list; you stay a member", forget)
        items.append(PickerItem("Forget one…", lambda: room.app.push_screen(picker())))
    room.app.push_screen(Picker(f"Switch from {room.context.title}", items))


def backup(room: Room, _: str) -> None:
    keys = room.workspace.identity.keys

    async def save(path: str) -> str:
        return key_backup.back_up(keys, paths.parse(path))

    note = "Whoever has this key is you, and nobody can replace a lost one."
    file = f"~/buzz-{keys.npub[:13]}.key"
    form = PromptForm("Back up your secret key", "File", file, "Save", save, note=note)
    room.app.push_screen(form, lambda text: room.notifier.show(text) if text else None)


def restore(room: Room, _: str) -> None:
    async def take(text: str) -> None:
        keys = Keys.parse(text) if key_backup.looks_secret(text) else key_backup.read_file(text)
        await asyncio.to_thread(key_backup.restore, room.context.home, keys)
        _switch(room, None if room.context.own else room.workspace.relay.websocket)

    _not_in_demo(room)
    note = (
        "A key file's path, or the key itself. Your agents stop. Your present key and its "
        "workspace are kept in former-keys, and importing that key brings them back."
    )
    form = PromptForm("Import a secret key", "Key", "", "Import", take, note=note)
    form.hides = key_backup.looks_secret
    room.app.push_screen(form)


def _show_invite(room: Room, link: str) -> None:
    own = room.context.own
    tunnel = own.sharing.tunnel_command(room.workspace.relay.port) if own else None
    lines = [tunnel, f"buzz-tui --relay {shlex.quote(one_line(link, 500))}"]
    commands = "\n".join(filter(None, lines))
    # Wrapped at a space, the last line would look like two commands.
    shown = commands.replace("--relay ", "--relay \\\n  ").replace("#pin=", "\n  #pin=")
    text = f"{_SEND_IT}\n\n```\n{shown}\n```"
    room.app.push_screen(Viewer("Invite", "", Markdown(text).lines, commands))
    room.app.run_worker(terminal.copy(room.app, commands))


async def _join(room: Room, url: str) -> None:
    """Make sure that the relay lets us in before this one is closed."""
    # The whole command may have been pasted, as it was wrapped on the screen.
    url = re.sub(r"[\s\\']", "", url.rpartition("--relay")[2])
    identity, home = room.workspace.identity, room.context.home
    if OwnRelay(identity.key, home).is_at(RelayAddress.parse(url)):
        if room.context.own:
            raise InvalidInput("That is this workspace. The link is for someone else.")
        _switch(room, None)
        return
    address = await join_relay(url, identity, home)
    async with Connection.open(address, identity):
        pass
    _switch(room, address.websocket)


def _forget(room: Room, url: str) -> None:
    room.context.window_state.forget_relay(url)
    pins.forget(RelayAddress.parse(url), room.context.home)


def _switch(room: Room, relay: str | None) -> None:
    room.leave(Options(home=room.context.home, relay=relay))


def _not_in_demo(room: Room) -> None:
    if room.context.is_demo:
        raise InvalidInput("The demo is thrown away when you quit. Run buzz-tui without --demo.")
