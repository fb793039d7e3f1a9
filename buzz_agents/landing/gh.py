"""Call GitHub's REST API through the owner's own `gh`, which holds their login."""

import os
import shutil
import subprocess
from typing import TypeVar

import msgspec

from buzz_core import json_text
from buzz_core.errors import Refused
from buzz_core.text import one_line

T = TypeVar("T")

_PUBLIC_HOST = "github.com"
_SECONDS = 60
_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_ALTER_OUTPUT = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
_UNATTENDED = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "0"}


class _Detail(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Failure(msgspec.Struct):
    errors: list[_Detail | str] = []


def api_host(host: str) -> str:
    """A remote may name ssh.github.com, and a link www.github.com."""
    return _PUBLIC_HOST if host.lower().endswith(f".{_PUBLIC_HOST}") else host.lower()


def is_signed_in(host: str) -> bool:
    """This sends no request."""
    try:
        return bool(host) and _run(host, "auth", "token").returncode == 0
    except Refused:
        return False


def api(host: str, path: str, shape: type[T], fields: dict[str, str] | None = None) -> T:
    """With `fields`, it is a POST."""
    posting = ("--method", "POST", "--input", "-") if fields else ()
    done = _run(host, "api", path, *posting, given=msgspec.json.encode(fields))
    if done.returncode:
        raise Refused(f"gh failed: {_cause(done)}. Check `gh auth status` on the agent's machine.")
    if (answer := json_text.decode_or_none(done.stdout, shape)) is None:
        raise Refused(f"The answer from {host} cannot be read. Check that it is a GitHub server.")
    return answer


def _cause(done: subprocess.CompletedProcess[bytes]) -> str:
    """`gh` says only "Validation Failed", and leaves the reasons in the answer."""
    failure = json_text.decode_or_none(done.stdout, _Failure) or _Failure()
    reasons = (
        x if isinstance(x, str) else x.message or f"{x.field} is {x.code}" for x in failure.errors
    )
    said = done.stderr.decode(errors="replace").strip().removeprefix("gh: ")
    return one_line(": ".join([said, *reasons]), 300).rstrip(".")


def _run(host: str, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # `gh` would send a variable's token to other hosts too, such as the one in a link.
    is_meant = host in (_PUBLIC_HOST, os.environ.get("GH_HOST", "").lower())
    withheld = (*_ALTER_OUTPUT, *(() if is_meant else _TOKENS))
    if (program := shutil.which("gh")) is None:
        raise Refused("gh is not on the agent's PATH. Install it, and restart the agent.")
    try:
        return subprocess.run(
            [program, *arguments, f"--hostname={host}"],
            cwd="/",
            env={x: y for x, y in os.environ.items() if x not in withheld} | _UNATTENDED,
            input=given,
            capture_output=True,
            timeout=_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"{host} did not answer in {_SECONDS} seconds. Try again later.") from None
    except OSError as error:
        raise Refused(f"gh cannot be run: {error.strerror}. Install it again.") from None
