"""Checks that run on the agent's machine before its harness starts."""

import asyncio
import shutil
from pathlib import Path

from buzz_agents import shims
from buzz_core.client.identity import Identity
from buzz_core.client.transport.failures import Untrusted
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, NotAdmitted, NotFound, Unreachable
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import members
from buzz_core.text import one_line

_RELAY_SECONDS = 20


def check_runtime(runtime: str, path: str | None, remedy: str) -> None:
    if runtime not in shims.PROGRAMS and not shutil.which(runtime, path=path):
        raise NotFound(f"The runtime “{runtime}” is not installed there. {remedy}")


def check_servers(pack_file: Path, path: str | None, remedy: str) -> None:
    """A runtime goes on without an MCP server that it cannot start, and tells nobody."""
    from buzz_core.personas.formats import pack  # Late: it loads YAML.

    for persona in pack.read(pack.open_(pack_file)).personas:
        for server in persona.mcp_servers:
            program = server.argv[0]
            is_found_later = "${" in program or ("/" in program and not program.startswith("/"))
            if not (is_found_later or shutil.which(program, path=path)):
                raise NotFound(
                    f"The MCP server {one_line(server.id)} runs “{one_line(program)}”, which is "
                    f"not installed there. {remedy}"
                )


def check_relay(relay: RelayAddress, identity: Identity) -> None:
    """Fail now: a harness that cannot reach its relay can be neither seen nor stopped."""

    async def query() -> None:
        async with asyncio.timeout(_RELAY_SECONDS), HttpClient(relay, identity) as http:
            await http.info()
            await http.query(members.memberships_of(identity.key))

    remedy = "Give the relay an address that the agent's machine can reach."
    if relay.canonical.host == "127.0.0.1":
        remedy = f"That address means the machine itself. {remedy}"
    try:
        asyncio.run(query())
    except Untrusted as error:
        raise Untrusted(f"From there, the relay cannot be trusted. {error}") from None
    except (Unreachable, TimeoutError) as error:
        remedy = str(error) if "proxy" in str(error) else remedy
        raise Unreachable(f"The relay {relay} cannot be reached from there. {remedy}") from None
    except NotAdmitted as error:
        raise NotAdmitted(f"From there, {relay} does not admit the agent. {error}") from None
    except BuzzError as error:
        raise BuzzError(f"From there, {relay} does not answer as a relay. {error}") from None
