"""Running the system's `git`."""

import asyncio
import os
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from buzz_core.errors import BuzzError
from buzz_core.local.proxy import is_exempt, is_loopback, proxy_for
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line

NO_GIT = "This needs git, which is not installed here. Install it, and try again."

_STDERR_BYTES = 64 * 1024
_HINT = re.compile(r"^hint:.*", re.MULTILINE)
_LOGIN_IN_URL = re.compile(r"(?<=://)\S*@")
_FAILED_URL = re.compile(r"unable to access '(\S+)'")
# By itself git waits for ever on a dead connection. This outlasts a relay's queueing of a request.
_STALL_TIMEOUT = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}


class GitFailed(BuzzError):
    """Git exited with an error."""


def pin_settings(relay: RelayAddress) -> list[tuple[str, str]]:
    """Return what a clone may store: trust in the relay's pin, and no proxy for loopback."""
    direct = [(f"http.{relay.http}.proxy", "")] if is_loopback(relay.host) else []
    if not relay.pin:
        return direct
    return [
        *direct,
        # curl checks the pin even with sslVerify off, but not on a redirect to another origin.
        (f"http.{relay.http}.pinnedPubkey", relay.curl_pin),
        (f"http.{relay.http}.followRedirects", "false"),
        (f"http.{relay.http}.sslVerify", "false"),
        (f"url.{relay.http}/.insteadOf", f"{replace(relay, secure=False).http}/"),
    ]


def proxy_settings(relay: RelayAddress) -> list[tuple[str, str]]:
    """Send git the way that our own requests go. Never store these: they may hold a password."""
    if proxy := proxy_for(relay):
        return [(f"http.{relay.http}.proxy", proxy.url_with_login)]
    return [(f"http.{relay.http}.proxy", "")] if is_exempt(relay) else []


def with_settings(
    environment: Mapping[str, str], settings: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Return the variables that add settings above every file's, and show in no argument."""
    given = environment.get("GIT_CONFIG_COUNT", "")
    count = int(given) if given.isdecimal() else 0
    added: dict[str, str] = {}
    for name, value in settings:
        added |= {f"GIT_CONFIG_KEY_{count}": name, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return added | {"GIT_CONFIG_COUNT": str(count)}


async def output_of(
    *arguments: str | Path, limit: int, settings: Iterable[tuple[str, str]] = ()
) -> bytes:
    """Return what git prints. If that is over `limit`, git is stopped one byte after it."""
    quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
    # Git reads this one variable only in lower case.
    proxy = {"http_proxy": url} if (url := os.environ.get("HTTP_PROXY")) else {}
    try:
        git = await asyncio.create_subprocess_exec(
            "git",
            *arguments,
            env=_STALL_TIMEOUT | proxy | os.environ | quiet | with_settings(os.environ, settings),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise BuzzError(NO_GIT) from None
    assert git.stdout and git.stderr, "both are pipes"
    stderr = asyncio.ensure_future(tail_of(git.stderr))
    try:
        return await git.stdout.readexactly(limit + 1)
    except asyncio.IncompleteReadError as short:
        if await git.wait():
            raise _failure(await stderr) from None
        return short.partial
    finally:
        if git.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(git.pid, signal.SIGTERM)
        await asyncio.gather(tail_of(git.stdout), stderr, git.wait())


def _failure(stderr: str) -> GitFailed:
    cause = one_line(_LOGIN_IN_URL.sub("", _HINT.sub("", stderr)), 400)
    with suppress(BuzzError):
        if (url := _FAILED_URL.search(cause)) and (
            proxy := proxy_for(host := RelayAddress.parse(url[1]))
        ):
            return GitFailed(f"git failed through the proxy {proxy}: {cause}. {proxy.remedy(host)}")
    return GitFailed(f"git failed: {cause}")


async def tail_of(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(_STDERR_BYTES):
        kept = (kept + chunk)[-_STDERR_BYTES:]
    return kept.decode(errors="replace")
