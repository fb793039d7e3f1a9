"""`buzz sandbox`: what an agent asks of its owner from inside its sandbox."""

import click

from buzz_agents.cli.common.context import caller, local
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api import sandbox
from buzz_core.client.signer_link import AccessKind
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput

group = CommandGroup(
    "sandbox",
    "Ask your owner for what your sandbox keeps from you.",
    """
    request --host example.org --why 'The tests download a fixture'
    request --read /srv/data/prices.csv
    request --variable SENTRY_TOKEN --why 'To read the crash report'
    """,
)


@group.command()
@click.option("--host", metavar="HOST[:PORT]", help="A host to reach.")
@click.option("--read", metavar="PATH", help="A file or folder to read.")
@click.option("--write", metavar="PATH", help="A file or folder to change.")
@click.option("--variable", metavar="NAME", help="One of your owner's variables.")
@click.option("--why", default="", help="What you need it for. Your owner reads this.")
@local
async def request(why: str, **targets: str | None) -> object:
    """Ask for one thing, wait for your owner, and print the answer. A denial is an error."""
    given = [(AccessKind(kind), target) for kind, target in targets.items() if target is not None]
    if len(given) != 1:
        raise InvalidInput("Give one of --host, --read, --write and --variable.")
    who = caller()
    if not who.uses_signer:
        raise InvalidInput(sandbox.NO_SANDBOX)
    async with HttpClient(*who.resolve()) as http:
        return await sandbox.request_access(http, *given[0], why)
