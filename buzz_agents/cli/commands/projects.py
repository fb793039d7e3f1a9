from collections.abc import Sequence
from typing import Any

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import complete_channel, connected, publish_live, stacked
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_agents.cli.git import lookup
from buzz_core.client.api.projects import ProjectApi
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import Conflict, InvalidInput, NotAdmitted, NotFound, Refused
from buzz_core.nostr import Event
from buzz_core.protocol.agents.project_channels import ChannelRequest
from buzz_core.protocol.chat.channels import Visibility
from buzz_core.protocol.git import projects
from buzz_core.protocol.git.repos import RepoName
from buzz_core.text import one_line

_FIELDS = {
    "name": projects.NAME,
    "description": projects.DESCRIPTION,
    "channel": projects.CHANNEL,
    "visibility": projects.VISIBILITY,
}
_REPO_HELP = "The id of a repository of yours, any one's buzz:// link, or 30617:OWNER:ID."
_ASKED = "Your owner is asked, if Buzz's desktop app is open. There is no channel until they agree."

_slug_argument = click.argument("slug")
_owner_option = click.option("--owner", metavar="MEMBER", default="me", help="Default: you.")
_repos_option = click.option("--repo", multiple=True, required=True, help=_REPO_HELP)
_field_options = stacked(
    click.option("--name"),
    click.option("--description"),
    click.option("--channel", help="Where it is discussed.", shell_complete=complete_channel),
    click.option("--visibility", type=click.Choice(projects.VISIBILITIES)),
)

group = CommandGroup(
    "projects",
    "Group repositories under one name.",
    """
    create shop --repo app --repo api --name 'The shop' --channel general
    list --owner Ada
    get shop
    add-repo shop --repo 'buzz://repo?owner=…'
    remove-repo shop --repo api
    add-channel --home-channel general --name shop-release
    update shop --description 'All that we sell' --clear-channel
    delete shop
    """,
)


@group.command()
@_slug_argument
@click.option("--repo", multiple=True, help=_REPO_HELP)
@_field_options
@connected
async def create(queries: Queries, slug: str, repo: Sequence[str], **flags: str | None) -> object:
    """Make a project. With --channel and no --repo, also make a repository for it."""
    fields = await _fields(queries, flags)
    receipt = await ProjectApi(queries.http).create(slug, await _existing(queries, repo), fields)
    link = projects.link_to(queries.me, slug)
    return output.receipt_with(receipt, link=link) if link else receipt


@group.command()
@_slug_argument
@_owner_option
@connected
async def get(queries: Queries, slug: str, owner: str) -> object:
    """Print a project."""
    event = await ProjectApi(queries.http).get(slug, await queries.key_of(owner))
    if output.chosen_format() != "json":
        return _summary(event)
    names = ("pubkey", "created_at", "kind", "tags", "content")
    return {"event_id": event.id} | {name: getattr(event, name) for name in names}


@group.command("list")
@_owner_option
@paged(100, 500)
@connected
async def list_(queries: Queries, owner: str, paging: PageRequest) -> object:
    """List your projects, or someone else's."""
    events, cursor = await paging.events(queries, projects.owned_by(await queries.key_of(owner)))
    is_whole = output.chosen_format() == "json"
    return output.ResultPage(events if is_whole else [*map(_summary, events)], cursor)


@group.command()
@_slug_argument
@_repos_option
@connected
async def add_repo(queries: Queries, slug: str, repo: Sequence[str]) -> object:
    """Add repositories to a project of yours. They may be anyone's."""
    wanted = await _existing(queries, repo)
    project = await ProjectApi(queries.http).get(slug, queries.me)
    added = [each for each in wanted if each not in projects.members_of(project)]
    if not added:
        raise Conflict("The project has each of those already, so nothing was changed.")
    return await queries.http.publish(projects.revise(project, added=added))


@group.command()
@_slug_argument
@_repos_option
@connected
async def remove_repo(queries: Queries, slug: str, repo: Sequence[str]) -> object:
    """Take repositories out of a project of yours. They are not deleted."""
    removed = _addresses(queries, repo)
    project = await ProjectApi(queries.http).get(slug, queries.me)
    for address in removed:
        if address not in projects.members_of(project):
            raise NotFound(
                f"The project has no {one_line(address, 140)}. `buzz projects get` shows its own."
            )
    return await queries.http.publish(projects.revise(project, removed=removed))


@group.command()
@click.option("--home-channel", required=True, help="The project's channel.")
@click.option("--name", required=True)
@click.option("--description")
@click.option("--visibility", type=click.Choice([x.value for x in Visibility]), default="open")
@click.option("--ttl", "ttl_seconds", type=click.IntRange(1, 10**9 - 1), help="In idle seconds.")
@click.option("--template", "template_name", help="One of your owner's channel templates.")
@connected
async def add_channel(queries: Queries, home_channel: str, **fields: Any) -> object:
    """As an agent, ask your owner for another channel. Only Buzz's desktop app shows this."""
    identity = queries.http.identity
    if identity.signer:
        raise Refused("This cannot be sent from a sandbox. Ask your owner for it in a message.")
    if identity.attestation is None:
        raise NotAdmitted(
            "This goes from an agent to its owner, so it needs BUZZ_AUTH_TAG. "
            "To make a channel yourself, use `buzz channels create`."
        )
    identity.refuse_own_secret(" ".join(map(str, fields.values())))
    request = ChannelRequest(await queries.channel_id(home_channel), **fields).checked()
    request_id, frame = request.frame(identity.keys, identity.attestation.owner)
    receipt = await publish_live(queries, identity.sign(frame, attested=False))
    return output.receipt_with(
        receipt, message=_ASKED, request_id=request_id, action="add-channel", saved=False
    )


@group.command()
@_slug_argument
@_field_options
@stacked(*(click.option(f"--clear-{flag}", is_flag=True) for flag in _FIELDS))
@connected
async def update(queries: Queries, slug: str, **flags: Any) -> object:
    """Change or clear what is given, in a project of yours."""
    cleared = [flag for flag in _FIELDS if flags[f"clear_{flag}"]]
    for flag in cleared:
        if flags[flag] is not None:
            raise InvalidInput(f"Give --{flag} or --clear-{flag}, not both.")
    fields = await _fields(queries, flags) | {_FIELDS[flag]: None for flag in cleared}
    if not fields:
        raise InvalidInput("Give --name, --description, --channel, --visibility or a --clear flag.")
    project = await ProjectApi(queries.http).get(slug, queries.me)
    return await queries.http.publish(projects.revise(project, fields=fields))


@group.command()
@_slug_argument
@connected
async def delete(queries: Queries, slug: str) -> object:
    """Delete a project of yours. Its repositories stay."""
    await ProjectApi(queries.http).delete(slug)
    return {"deleted": slug, "status": "ok"}


async def _fields(queries: Queries, flags: dict[str, str | None]) -> dict[str, str | None]:
    """Return the tags for the flags that were given."""
    given = {tag: flags[flag] for flag, tag in _FIELDS.items() if flags[flag] is not None}
    if (channel := flags["channel"]) is not None:
        given[projects.CHANNEL] = await queries.channel_id(channel)
    return given


async def _existing(queries: Queries, names: Sequence[str]) -> list[str]:
    """Only an id is looked up. A link or an address may name a repository that you cannot see."""
    addresses = _addresses(queries, names)
    for name in names:
        if ":" not in name:
            await RepositoryApi(queries.http).repo(name, queries.me)
    return addresses


def _addresses(queries: Queries, names: Sequence[str]) -> list[str]:
    addresses = [_address(queries, name) for name in names]
    if len(set(addresses)) < len(addresses):
        raise InvalidInput("One repository is named twice. Give each --repo once.")
    return addresses


def _address(queries: Queries, name: str) -> str:
    if projects.is_member_address(name):
        return name
    if link := lookup.link_in(name):
        return link.repo.address
    if ":" in name:
        raise InvalidInput(
            f"“{one_line(name, 140)}” names no repository. Give the id of one of yours, a link, "
            "or 30617:OWNER:ID with the owner in lowercase hex."
        )
    return RepoName.checked(queries.me, name).address


def _summary(project: Event) -> dict[str, object]:
    own = RepoName(project.pubkey, "").address
    return {
        "slug": projects.slug_of(project),
        **{flag: project.value(tag) for flag, tag in _FIELDS.items()},
        "owner": project.pubkey,
        "repos": [address.removeprefix(own) for address in projects.members_of(project)],
    }
