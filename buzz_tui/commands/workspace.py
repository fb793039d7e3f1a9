"""Invites, sharing, and switching relays."""

import asyncio
import re
import shlex
from functools import partial

from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.sharing import Sharing
from buzz_agents.hosting.workspaces import OWN_TITLE
from buzz_core.client import joining
from buzz_core.client.joining import HasTerms
from buzz_core.client.transport.connection import Connection
from buzz_core.errors import InvalidInput
from buzz_core.local import pins
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import counted, one_line
from buzz_tui import terminal
from buzz_tui.commands import Room
from buzz_tui.screens.common.form import Confirm, PromptForm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.people.invite_forms import InviteForm, ShareForm
from buzz_tui.screens.people.terms import TermsScreen
from buzz_tui.storage import relay_folder
from buzz_tui.storage.window_state import WindowState
from buzz_tui.widgets.text.markdown import Markdown

_NIP_CLOSED_RELAY = 43
_SEND_IT = (
    "Send them this to run, once they have installed buzz-tui. "
    "It is on your clipboard, if the terminal allows."
)


async def invite(room: Room, _: str) -> None:
    room.refuse_in_demo()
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

    room.refuse_in_demo()
    if room.context.own is None:
        raise InvalidInput(
            "This is not your own workspace, so it is reachable already. See /invite."
        )
    room.app.push_screen(ShareForm(room.context.own, room.workspace.relay.port), saved)


async def relays(room: Room, url: str) -> None:
    room.refuse_in_demo()
    if url:
        _ask_for_terms(room, await _join(room, url))
        return
    context, others = room.context, room.context.window_state.other_relays()
    opened = {each.url: each for each in context.workspaces.all()}
    switch = room.notifier.in_background(_switch)

    def title(url: str) -> str:
        return opened[url].title if url in opened else url

    items = [] if context.own else [PickerItem(OWN_TITLE, partial(switch, room, None))]
    items += [
        PickerItem(title(each), partial(switch, room, each), each if each in opened else "", each)
        for each in sorted(others, key=title)
    ]
    prompt = partial(PromptForm, "Join a relay", "Link", "", "Join", partial(_join, room))
    note = "An invite link, or a relay's URL such as wss://chat.example.com"
    then = partial(_ask_for_terms, room)
    items.append(PickerItem("Join another…", lambda: room.app.push_screen(prompt(note=note), then)))
    if others:
        rows = [
            PickerItem(title(x), partial(_ask_to_forget, room, x, title(x)), x * (x in opened))
            for x in others
        ]
        picker = partial(Picker, "Take a relay off this list; you stay a member", rows)
        items.append(PickerItem("Forget one…", lambda: room.app.push_screen(picker())))
    room.app.push_screen(Picker(f"Switch from {context.title}", items))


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


async def _join(room: Room, url: str) -> HasTerms | None:
    """Join and switch, or return the terms that must be accepted first."""
    # The whole command may have been pasted, as it was wrapped on the screen.
    url = re.sub(r"[\s\\']", "", url.rpartition("--relay")[2])
    identity, home = room.workspace.identity, room.context.home
    if OwnRelay(identity.key, home).is_at(RelayAddress.parse(url)):
        if room.context.own:
            raise InvalidInput("That is this workspace. The link is for someone else.")
        await _switch(room, None)
        return None
    try:
        address = await joining.join(url, identity, home)
    except HasTerms as terms:
        return terms
    await _enter(room, address)
    return None


def _ask_for_terms(room: Room, terms: HasTerms | None) -> None:
    def enter(address: RelayAddress | None) -> None:
        if address:
            room.notifier.run(_enter(room, address))

    if terms:
        room.app.push_screen(TermsScreen(terms), enter)


async def _enter(room: Room, address: RelayAddress) -> None:
    """Make sure that the relay lets us in before it is listed."""
    async with Connection.open(address, room.workspace.identity):
        pass
    await _switch(room, address.websocket)


def _ask_to_forget(room: Room, url: str, title: str) -> None:
    joined = next((each for each in room.context.workspaces.all() if each.url == url), None)
    lines = ["You stay a member, but hear nothing from it until you open its link again."]
    if joined and (unsent := len(joined.workspace.state.outbox_entries)):
        lines.append(f"Until then {counted(unsent, 'message')} of yours will stay unsent.")
    if joined and (running := ", ".join(agent.name for agent in joined.agents.running())):
        lines.append(f"Still running there, with nobody to answer their requests: {running}.")
    form = Confirm(f"Forget {title}?", "\n".join(lines), "Forget", partial(_forget, room, url))
    room.app.push_screen(form)


async def _forget(room: Room, url: str) -> None:
    context = room.context
    context.window_state.forget_relay(url)
    pins.forget(RelayAddress.parse(url), context.home)
    if joined := next((each for each in context.workspaces.all() if each.url == url), None):
        if joined is context.huddle.joined:
            await context.huddle.leave()
        await context.workspaces.close(joined)


async def _switch(room: Room, url: str | None) -> None:
    home, me = room.context.home, room.workspace.me
    remote = pins.resolve(url, home) if url else None
    if remote is None:
        await asyncio.to_thread(OwnRelay(me, home).start)
    relay_folder.merge_aliases(remote, me, home, WindowState(home, remote))
    room.switch(await room.context.workspaces.open(remote), None)
