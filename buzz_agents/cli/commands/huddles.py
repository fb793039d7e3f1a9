"""`buzz huddles`: install speech, and lend a huddle this machine's speaker and microphone."""

import asyncio
from pathlib import Path

import click

from buzz_agents.cli import huddle_terminal
from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import (
    CHANNEL_HELP,
    PATH,
    caller,
    complete_channel,
    connected,
    local,
)
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.queries import Queries
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError, InvalidInput, NotFound
from buzz_core.huddle import extra, models, rooms
from buzz_core.huddle.audio_process import AudioProcess
from buzz_core.huddle.ipc import DeviceChoice, DeviceState, Report, Setup
from buzz_core.huddle.user_call import UserCall
from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.text import one_line

_RECENT_STARTS = 20

group = CommandGroup(
    "huddles",
    "Hear and speak in a huddle from this machine.",
    """
    install
    install --models ~/speech-models
    devices
    join
    join --channel general --microphone "USB Headset"
    """,
    as_me=True,
)


@group.command()
@click.option("--models", "folder", type=PATH, help="Also download every model into this folder.")
@local
async def install(folder: Path | None) -> object:
    """Install the extra “speech”, which sound, captions and voices need."""
    if not extra.is_installed():
        click.echo("Installing speech…", err=True)
        await extra.install()
    for model in (models.RECOGNIZER, *map(models.of_voice, models.VOICES)) if folder else ():
        with huddle_terminal.progress_bar(model.label) as show:
            models.download(model, show, folder)
    if output.is_table():
        advice = f" Set {models.FOLDER_VARIABLE}={folder}" if folder else ""
        return f"Speech is installed.{advice}"
    return {"installed": True, "models": folder and str(folder)}


@group.command()
@local
async def devices() -> object:
    """List this machine's microphones and speakers."""
    found = await _devices()
    sorts = {"microphone": found.microphones, "speaker": found.speakers}
    rows = [{"type": sort, "name": name} for sort, names in sorts.items() for name in names]
    if output.is_table():
        return "\n".join(f"{x['type']:<12}{one_line(x['name'])}" for x in rows) or "There are none."
    return rows


@group.command()
@click.option(
    "--channel",
    help=f"{CHANNEL_HELP} Default: wherever you are in a huddle.",
    shell_complete=complete_channel,
)
@click.option("--microphone", default="", metavar="NAME", help="Default: the system's.")
@click.option("--speaker", default="", metavar="NAME", help="Default: the system's.")
@click.option("--headphones", is_flag=True, help="Cancel no echo, so you can talk over others.")
@click.option("--captions", is_flag=True, help="Print what is said. The others are told.")
@connected
async def join(
    queries: Queries,
    channel: str | None,
    microphone: str,
    speaker: str,
    headphones: bool,
    captions: bool,
) -> object:
    """Join a running huddle, muted. Enter opens and closes the microphone, and ctrl+c leaves."""
    if caller().uses_signer:
        raise InvalidInput("An agent joins a huddle when its owner adds it. Ask them.")
    found = await _devices()
    if not (found.microphones or found.speakers):
        raise NotFound("This machine has no sound device. Run this where you are sitting.")
    choice = DeviceChoice(
        _named(microphone, found.microphones), _named(speaker, found.speakers), headphones
    )
    id_ = channel and await queries.channel_id(channel)
    async with LiveClient.connect(
        queries.http.relay, queries.http.identity, MESSAGE_KINDS
    ) as client:
        parent, room = await _live_huddle(client, id_)
        call = UserCall(client, room, parent.id, choice, models.voice_for(client.me))
        call.set_captions(captions)
        if problem := await huddle_terminal.attend(call, client.state.title_of(parent)):
            raise BuzzError(problem)
    return "The huddle has ended." if output.is_table() else {"room": room, "ended": True}


async def _devices() -> DeviceState:
    if not extra.is_installed():
        raise BuzzError(extra.MISSING)
    found: asyncio.Future[DeviceState] = asyncio.get_running_loop().create_future()

    def on_report(report: Report) -> None:
        if isinstance(report, DeviceState) and not found.done():
            found.set_result(report)
            running.cancel()

    running = asyncio.create_task(AudioProcess(Setup(devices=DeviceChoice()), on_report).run())
    await asyncio.wait([running])
    if not found.done():
        raise BuzzError(running.result().problem)
    return found.result()


def _named(wanted: str, names: tuple[str, ...]) -> str:
    """A part of a name is enough, if no other device has it."""
    if not wanted or wanted in names:
        return wanted
    if len(found := [x for x in names if wanted.casefold() in x.casefold()]) != 1:
        raise NotFound(
            f"“{one_line(wanted)}” names no one device. `buzz huddles devices` lists them."
        )
    return found[0]


async def _live_huddle(client: LiveClient, channel: str | None) -> tuple[Conversation, str]:
    """With no channel, the one that I am in elsewhere, or else the only one."""
    starts = Filter(kinds=[Kind.HUDDLE_STARTED], limit=_RECENT_STARTS)
    ids = {channel} if channel else {*map(tags.channel_of, await client.http.query(starts))}
    parents = [x for x in client.state.conversations.values() if x.id in ids]
    live = [(x, huddle) for x in parents if (huddle := await rooms.find_live(client, x))]
    live = [each for each in live if client.me in each[1].present] or live
    if len(live) > 1:
        raise InvalidInput("Several huddles are going on. Choose one with --channel.")
    if not live:
        raise NotFound(
            f"No huddle is going on at {client.relay}. Start one in buzz-tui, or give --relay."
        )
    return live[0][0], live[0][1].room
