"""Channel templates, in the JSON file that Buzz's desktop app keeps."""

import os
import sys
from pathlib import Path
from typing import Literal

import msgspec

from buzz_agents.cli.common.inputs import file_or_stdin
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol.chat.channels import Visibility
from buzz_core.text import one_line

_IN_APP_DATA = "xyz.block.buzz.app/templates/channel-templates.json"


class _Persona(msgspec.Struct, frozen=True, rename="camel"):
    persona_id: str


class _Team(msgspec.Struct, frozen=True, rename="camel"):
    team_id: str


class Roster(msgspec.Struct, frozen=True):
    personas: tuple[_Persona, ...] = ()
    teams: tuple[_Team, ...] = ()


class ChannelTemplate(msgspec.Struct, frozen=True):
    name: str
    description: str | None = None
    channel_type: Literal["stream", "forum"] = "stream"
    visibility: Visibility = Visibility.OPEN
    canvas_template: str | None = None
    agents: Roster = Roster()


class _Named(msgspec.Struct):
    name: str


def find(name: str, path: Path | None) -> ChannelTemplate:
    """A fault in another template does not stand in the way."""
    if path is None and not (path := _desktop_file()).is_file():
        raise NotFound(f"There are no templates at {one_line(str(path))}. Give --templates-file.")
    try:
        entries = msgspec.json.decode(file_or_stdin(path), type=list[msgspec.Raw])
        names = [msgspec.json.decode(entry, type=_Named).name for entry in entries]
        for entry, known in zip(entries, names, strict=True):
            if known.casefold() == name.casefold():
                return msgspec.json.decode(entry, type=ChannelTemplate)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(
            f"{one_line(str(path))} is no list of templates: {one_line(str(error))}. Correct it."
        ) from None
    listed = one_line(", ".join(names), 500) or "none"
    raise NotFound(f"There is no template “{one_line(name, 70)}”. The file has: {listed}.")


def _desktop_file() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support" / _IN_APP_DATA
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / _IN_APP_DATA
