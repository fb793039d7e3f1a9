"""Turn what an owner types into a permit, in the one spelling that a harness matches."""

import ipaddress
import os
import re
from pathlib import PurePosixPath

from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.protocol.git.repos import RepoLink

ANY_REPOSITORY = "any"

_ADDRESS = re.compile(
    r"(?P<host>(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[(?P<v6>[0-9a-f:.]+)\])\.?(:(?P<port>[0-9]{1,5}))?"
)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WEB_PORTS = (80, 443)
_MAX_CHARACTERS = 2000


def permit_from(kind: PermitKind, typed: str, *, is_here: bool) -> Permit:
    """`is_here` says that the agent runs on this machine, so that its paths are ours."""
    text = typed.strip()
    if not (text and text.isprintable() and len(text) <= _MAX_CHARACTERS):
        raise InvalidInput(
            f"Say what to permit, on one line of at most {_MAX_CHARACTERS:,} characters."
        )
    match kind:
        case PermitKind.HOST:
            text = _host(text.lower())
        case PermitKind.READ | PermitKind.WRITE:
            text = _local_path(text) if is_here else _remote_path(text)
        case PermitKind.VARIABLE if not _VARIABLE.fullmatch(text):
            raise InvalidInput("Give a variable's name without its value, such as NPM_TOKEN.")
        case PermitKind.PROGRAM:
            text = _program(text)
        case PermitKind.PUSH:
            text = _repository(text)
    return Permit(kind, text)


def _host(text: str) -> str:
    found = _ADDRESS.fullmatch(text)
    if found is None or not 0 < (port := int(found["port"] or 443)) < 65536:
        raise InvalidInput(
            "Give a host as example.org, example.org:8080 or *.example.org, with no https:// "
            "or path."
        )
    host = found["host"]
    if found["v6"]:
        try:
            host = f"[{ipaddress.IPv6Address(found['v6'])}]"
        except ValueError:
            raise InvalidInput(f"{host} is no IPv6 address. Check it.") from None
    return host if port in _WEB_PORTS else f"{host}:{port}"


def _local_path(text: str) -> str:
    expanded = os.path.expanduser(text)  # noqa: PTH111
    if expanded.startswith("~"):
        raise InvalidInput(f"There is no home folder {text.split('/')[0]}. Give the whole path.")
    return os.path.realpath(expanded)


def _remote_path(text: str) -> str:
    path = PurePosixPath(text)
    if not text.startswith(("/", "~/")) or ".." in path.parts:
        raise InvalidInput(
            "This agent runs on another machine, so give a path there that starts with / or ~/, "
            "and has no “..”."
        )
    return "~/" if path.parts == ("~",) else str(path)


def _program(text: str) -> str:
    if not set(text).isdisjoint(";&|<>$`()*'\""):
        raise InvalidInput("Give only a command's first words, such as pytest or git status.")
    return " ".join(text.split())


def _repository(text: str) -> str:
    if text == ANY_REPOSITORY:
        return ""
    if (link := RepoLink.first_in(text)) is None:
        raise InvalidInput(f"Give a repository's buzz:// link, or “{ANY_REPOSITORY}”.")
    return str(RepoLink("repo", link.repo))
