"""`buzz repos protect` and `buzz repos maintainers`."""

from collections.abc import Sequence

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected, pubkey_option
from buzz_agents.cli.git import lookup
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput, NotFound, Unsupported
from buzz_core.nostr import Event
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import Protection, Repo
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import MERGES
from buzz_core.protocol.tasks.checks import MAX_NAME_CHARACTERS
from buzz_core.text import one_line

_ref_option = click.option("--ref", required=True, help="Such as refs/heads/main or refs/tags/**.")


async def own_announcement(queries: Queries, name: str) -> Event:
    if not lookup.link_in(name):
        mine = repos.announcements(repos.checked_id(name), queries.me)
        if found := await queries.current(mine):
            return found
    found = await lookup.announcement(queries, name)
    if found.pubkey != queries.me:
        owner = (await queries.people())[found.pubkey].name
        raise NotFound(f"“{repos.id_of(found)}” is not yours to change. Ask its owner, {owner}.")
    return found


@click.command("list")
@lookup.id_option
@connected
async def list_protections(queries: Queries, id_: str) -> object:
    """List the protected refs and their rules."""
    announcement = await lookup.announcement(queries, id_)
    listed = repos.protections_in(announcement)
    unknown = []
    problem = None
    try:
        unknown = [x for each in Repo.parse(announcement).protections for x in each.unknown_rules]
    except InvalidInput as error:
        problem = str(error)
    rows = [{"ref": each.pattern, "rules": each.rules} for each in listed]
    if output.is_table():
        return rows
    problems = {"unknown_rules": unknown, "validation_error": problem}
    return {"repo_id": repos.id_of(announcement), "protections": rows, **problems}


@click.command("set")
@lookup.id_option
@_ref_option
@click.option(
    "--push", type=click.Choice([*map(str, repos.PUSH_ROLES)]), help="The least role that may push."
)
@click.option("--no-force-push", is_flag=True)
@click.option("--no-delete", is_flag=True)
@click.option("--require-patch", is_flag=True, help="Refuse every push, the owner's too.")
@click.option(
    "--agents-may-force", is_flag=True, help="Let maintainers' agents rewrite or delete it."
)
@click.option(
    "--require-approvals",
    type=click.IntRange(1, 99),
    metavar="N",
    help="Take only pull requests that so many people have approved.",
)
@click.option(
    "--require-check",
    "checks",
    multiple=True,
    metavar="NAME",
    help="Take only pull requests whose receipt says that it passed.",
)
@connected
async def set_protection(
    queries: Queries,
    id_: str,
    ref: str,
    push: str | None,
    require_approvals: int | None,
    checks: Sequence[str],
    **switches: bool,
) -> object:
    """Protect a ref. This replaces its earlier rules."""
    known = (repos.NO_FORCE_PUSH, repos.NO_DELETE, repos.REQUIRE_PATCH, repos.AGENTS_MAY_FORCE)
    rules = [f"push:{push}"] if push else []
    rules += [rule for rule in known if switches[rule.replace("-", "_")]]
    rules += [f"{repos.REQUIRE_APPROVALS}{require_approvals}"] if require_approvals else []
    rules += [repos.REQUIRE_CHECK + _check_name(name) for name in dict.fromkeys(checks)]
    protection = Protection.checked(ref, rules)
    if protection.takes_only_merges and not (await queries.http.info()).supports(MERGES):
        raise Unsupported(
            "This relay does not merge, so it would ignore required approvals and checks. "
            "Limit who may push with --push instead."
        )
    announcement = await own_announcement(queries, id_)
    receipt = await queries.http.publish(repos.protect(announcement, protection))
    earlier = (x for x in repos.protections_in(announcement) if x.pattern == protection.pattern)
    if dropped := [rule for each in earlier for rule in each.rules if rule not in rules]:
        words = f"{protection.pattern} no longer has: {one_line(', '.join(dropped), 500)}."
        output.write_notice("replaced", f"{words} To keep a rule, give it again.", rules=dropped)
    return receipt


def _check_name(name: str) -> str:
    if not name or one_line(name, MAX_NAME_CHARACTERS) != name:
        raise InvalidInput("No check can have that name. Copy one from [checks] in .buzz.toml.")
    return name


@click.command("remove")
@lookup.id_option
@_ref_option
@connected
async def remove_protection(queries: Queries, id_: str, ref: str) -> object:
    """Drop a ref's rules."""
    announcement = await own_announcement(queries, id_)
    if all(each.pattern != ref for each in repos.protections_in(announcement)):
        pattern = repos.checked_pattern(ref)
        raise NotFound(f"{pattern} has no protection. `buzz repos protect list` lists them.")
    return await queries.http.publish(repos.unprotect(announcement, ref))


@click.command("list")
@lookup.id_option
@connected
async def list_maintainers(queries: Queries, id_: str) -> object:
    """List the owner and the maintainers. The channel's admins have the same rights."""
    repo = Repo.parse(await lookup.announcement(queries, id_))
    roles = {repo.owner: "owner"} | {x: "maintainer" for x in repo.maintainers if x != repo.owner}
    return [{"pubkey": key, "role": role} for key, role in roles.items()]


@click.command("add")
@lookup.id_option
@pubkey_option
@connected
async def add_maintainer(queries: Queries, id_: str, pubkey: str) -> object:
    """Give a member, and all their agents, an admin's rights in it."""
    announcement = await own_announcement(queries, id_)
    key = await queries.key_of(pubkey)
    repo = Repo.parse(announcement)
    if repo.channel and (await queries.members(repo.channel)).get(key) in (None, Role.GUEST):
        raise InvalidInput(
            "A maintainer must be a member of the repository's channel. "
            "Add them first, with `buzz channels add-member`."
        )
    keys = [*dict.fromkeys([*repo.maintainers, key])]
    return await queries.http.publish(repos.set_maintainers(announcement, keys))


@click.command("remove")
@lookup.id_option
@pubkey_option
@connected
async def remove_maintainer(queries: Queries, id_: str, pubkey: str) -> object:
    """Take those rights back. What their role in the channel allows stays."""
    announcement = await own_announcement(queries, id_)
    listed = Repo.parse(announcement).maintainers
    key = await queries.key_of(pubkey, listed)
    if key not in listed:
        raise NotFound("They are no maintainer of it. `buzz repos maintainers list` lists them.")
    kept = [each for each in listed if each != key]
    return await queries.http.publish(repos.set_maintainers(announcement, kept))


PROTECT = (list_protections, set_protection, remove_protection)
MAINTAINERS = (list_maintainers, add_maintainer, remove_maintainer)
