import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import PATH, channel_option, complete_channel, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_agents.cli.git import clones, default_branch, kept_refs, lookup, repo_rules
from buzz_agents.cli.git.credential import credential
from buzz_core.client.api.queries import Queries
from buzz_core.errors import Conflict, InvalidInput
from buzz_core.nostr import Event
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import Repo, RepoName

_owner_option = click.option("--owner", metavar="MEMBER", help="A name or a key.")
_repo_argument = click.argument("name", metavar="ID_OR_LINK")
_folder_argument = click.argument("folder", type=PATH, required=False)

group = CommandGroup(
    "repos",
    "Host git repositories on the relay.",
    """
    create --id app --channel general --description 'The web app'
    connect app
    clone app
    clone 'buzz://issue?id=…' work/app
    list --all
    get --id app
    bind --id app --channel security
    protect set --id app --ref refs/heads/main --push admin --no-force-push
    protect list --id app
    protect remove --id app --ref refs/heads/main
    maintainers add --id app --pubkey Ada
    maintainers list --id app
    maintainers remove --id app --pubkey Ada
    default-branch get --id app
    default-branch set --id app --branch trunk
    kept list --id app
    kept restore --id app --kept 3f9a1c07be
    kept drop --id app --ref main
    delete --id app
    credential get < request.txt
    """,
)
group.add_command(credential)
group.add_group("protect", "Limit who may change a branch or a tag.", repo_rules.PROTECT)
group.add_group("maintainers", "Choose who else has an admin's rights.", repo_rules.MAINTAINERS)
group.add_group("default-branch", "The branch that a clone starts on.", default_branch.COMMANDS)
group.add_group("kept", "Restore or erase overwritten and deleted refs.", kept_refs.COMMANDS)


@group.command()
@click.option("--id", "id_", required=True, help="Such as app. It is part of the URL.")
@click.option(
    "--channel",
    help="Its members can push. With none, all on the relay can read it, and only you can push.",
    shell_complete=complete_channel,
)
@click.option("--name", help="A longer name.")
@click.option("--description")
@click.option("--clone", multiple=True, metavar="URL", help="Default: its URL on this relay.")
@click.option("--web", metavar="URL")
@click.option("--nostr-relay", multiple=True, metavar="URL")
@connected
async def create(
    queries: Queries,
    id_: str,
    channel: str | None,
    clone: Sequence[str],
    nostr_relay: Sequence[str],
    **texts: str | None,
) -> object:
    """Make an empty repository. For one of yours that exists, change only what is given."""
    name = RepoName.checked(queries.me, id_)
    earlier = await queries.current(repos.announcements(id_, queries.me))
    announcement = repos.announce(
        id_,
        clone=clone or ([] if earlier else [name.clone_url(queries.http.relay)]),
        relays=nostr_relay,
        channel=None if channel is None else await queries.channel_id(channel),
        **texts,
    )
    receipt = await queries.http.publish(
        repos.revise(earlier, announcement) if earlier else announcement
    )
    return output.receipt_with(receipt, link=name.link)


@group.command("clone")
@_repo_argument
@_folder_argument
@_owner_option
@connected
async def clone_(queries: Queries, name: str, folder: Path | None, owner: str | None) -> object:
    """Clone a repository, and set git up to sign in as you there."""
    repo = await lookup.repo(queries, name, owner)
    url = repo.clone_url(queries.http.relay)
    folder = (folder or Path(repo.id)).absolute()
    await clones.clone(queries, url, folder)
    return {"repo_id": repo.id, "folder": click.format_filename(folder), "url": url}


@group.command()
@_repo_argument
@_folder_argument
@click.option("--remote", help="Default: origin, or buzz if that is taken.")
@_owner_option
@connected
async def connect(
    queries: Queries, name: str, folder: Path | None, remote: str | None, owner: str | None
) -> object:
    """Add it as a remote of the project in this folder, and set git up to sign in."""
    repo = await lookup.repo(queries, name, owner)
    url = repo.clone_url(queries.http.relay)
    remote = await clones.connect(queries, url, (folder or Path()).absolute(), remote)
    push = shlex.join(["git", "push", remote, "HEAD"])
    return {"repo_id": repo.id, "remote": remote, "url": url, "next": push}


@group.command()
@lookup.id_option
@_owner_option
@connected
async def get(queries: Queries, id_: str, owner: str | None) -> object:
    """Print a repository's announcement."""
    key = await queries.key_of(owner) if owner else None
    if link := lookup.link_in(id_):
        key, id_ = link.repo
    return _rows(await queries.http.query(repos.announcements(repos.checked_id(id_), key)), queries)


@group.command("list")
@_owner_option
@click.option("--all", "everyones", is_flag=True, help="All that you can see, not only your own.")
@paged(100, 500)
@connected
async def list_(
    queries: Queries, owner: str | None, everyones: bool, paging: PageRequest
) -> object:
    """List your repositories, or those of others."""
    if owner and everyones:
        raise InvalidInput("Give --owner or --all, not both.")
    key = None if everyones else await queries.key_of(owner or "me")
    events, cursor = await paging.events(queries, repos.announcements(owner=key))
    if not (events or owner or everyones) and output.is_table():
        return "You own no repository. Add --all for those of others, or use `buzz repos create`."
    return output.ResultPage(_rows(events, queries), cursor)


@group.command()
@lookup.id_option
@channel_option
@connected
async def bind(queries: Queries, id_: str, channel: str) -> object:
    """Give it to a channel, which then decides who can read and push."""
    announcement = await repo_rules.own_announcement(queries, id_)
    return await queries.http.publish(repos.bind(announcement, await queries.channel_id(channel)))


@group.command()
@lookup.id_option
@connected
async def delete(queries: Queries, id_: str) -> object:
    """Delete a repository of yours."""
    announcement = await repo_rules.own_announcement(queries, id_)
    id_ = repos.id_of(announcement)
    receipt = await queries.http.publish(repos.withdraw(announcement))
    if await queries.current(repos.announcements(id_, queries.me)):
        raise Conflict(f"“{id_}” was changed meanwhile, so it is still there. Delete it again.")
    return {"deleted": id_, "event_id": receipt.event_id, "status": "ok"}


def _rows(events: Sequence[Event], queries: Queries) -> Sequence[object]:
    if output.chosen_format() == "json":
        return events
    rows = []
    for event in events:
        with suppress(InvalidInput):
            repo = Repo.parse(event)
            row: dict[str, object] = {
                "repo_id": repo.id,
                "name": repo.title,
                "description": repo.description,
                "owner": repo.owner,
                "channel": repo.channel,
            }
            if output.is_compact():
                row |= {"url": repo.name.clone_url(queries.http.relay), "link": repo.name.link}
            rows.append(row)
    return rows
