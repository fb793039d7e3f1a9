"""`buzz repos default-branch`."""

import click

from buzz_agents.cli.common.context import connected
from buzz_agents.cli.git import lookup
from buzz_core.client.api import default_branch
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr.keys import is_hex_id

_owner_option = click.option("--owner", metavar="MEMBER", help="Needed only if two share the id.")


@click.command()
@lookup.id_option
@_owner_option
@connected
async def get(queries: Queries, id_: str, owner: str | None) -> object:
    """Print it, with a manifest that changes whenever a ref does."""
    return await default_branch.read(queries.http, await lookup.repo(queries, id_, owner))


@click.command("set")
@lookup.id_option
@_owner_option
@click.option("--branch", required=True, help="One that has been pushed, such as trunk.")
@click.option("--expected-manifest", help="From `get`. If a ref has changed since, exit with 5.")
@connected
async def set_(
    queries: Queries, id_: str, owner: str | None, branch: str, expected_manifest: str | None
) -> object:
    """Choose another, as a maintainer."""
    if expected_manifest is not None and not is_hex_id(expected_manifest):
        raise InvalidInput(
            "A manifest is 64 hex digits. `buzz repos default-branch get` prints it."
        )
    name = await lookup.repo(queries, id_, owner)
    return await default_branch.change(queries.http, name, branch, expected_manifest)


COMMANDS = (get, set_)
