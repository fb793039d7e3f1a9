"""Git's credential helper: a short-lived login for one repository of the caller's relay."""

import asyncio
from contextlib import suppress

import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import caller
from buzz_core.client.transport import relay_clock
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, InvalidInput, Unsupported
from buzz_core.nostr import nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.relay_info import RelayInfo

_CLOCK_SECONDS = 3


@click.command()
@click.argument("action", metavar="get|store|erase")
def credential(action: str) -> None:
    """Sign git in. Git runs this itself, once `clone` or `connect` has set it up."""
    if action != "get":  # Nothing is ever stored, and git may add actions.
        return
    try:
        answer = _answer(inputs.text_or_stdin("-").partition("\n\n")[0].split("\n"))
    except BuzzError as problem:
        output.report(f"buzz cannot sign git in. {problem}")
        answer = {"quit": "1"}  # Or git would go on to ask for a password.
    click.echo("".join(f"{name}={value}\n" for name, value in answer.items()), nl=False)


def _answer(lines: list[str]) -> dict[str, str]:
    request = dict(line.partition("=")[::2] for line in lines)
    origin = f"{request.get('protocol')}://{request.get('host')}"
    if request.get("protocol") not in ("http", "https"):
        return {}
    who = caller()
    relay, identity = who.resolve()
    is_own = who.as_me and not who.relay
    is_same = RelayAddress.parse(origin).canonical == relay.canonical
    if not (is_same or (is_own and who.is_own_relay(origin))):
        return {}
    if "path" not in request:
        raise InvalidInput("Git named no repository. Run `buzz repos connect ID` in the clone.")
    if RepoName.in_path(request["path"]) is None:
        return {}
    info = None if is_own else asyncio.run(_info_and_clock(HttpClient(relay, identity)))
    login = nip98.login_for_git(f"{origin}/{request['path'].strip('/')}", relay_clock.now(relay))
    scheme, _, token = nip98.header_for(identity.sign(login)).partition(" ")
    if "capability[]=authtype" not in lines:
        if info and not info.is_ours:  # Only our relay takes a login as a password.
            raise Unsupported("This relay needs git 2.46 or later. Install a newer git.")
        return {"username": "nostr", "password": token}
    return {"capability[]": "authtype", "authtype": scheme, "credential": token, "ephemeral": "1"}


async def _info_and_clock(http: HttpClient) -> RelayInfo | None:
    with suppress(BuzzError, TimeoutError):  # Git will report a relay that it cannot reach.
        async with http, asyncio.timeout(_CLOCK_SECONDS):
            return await http.info()
    return None
