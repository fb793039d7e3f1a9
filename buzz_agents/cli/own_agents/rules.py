"""`buzz agents rules`, `permit` and `revoke`: what your agents may do without asking."""

from datetime import datetime

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import caller, connected
from buzz_agents.cli.own_agents.approvals import place_of
from buzz_agents.hosting.agents import AgentHost
from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.api.permit_targets import ANY_REPOSITORY, permit_from
from buzz_core.client.api.queries import Queries
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.people import People
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.files import home
from buzz_core.protocol.agents.approval_words import in_words
from buzz_core.protocol.agents.permits import PermitKind, PermitRule
from buzz_core.text import one_line
from buzz_core.visible import visible

_NONE = "No rules yet. `buzz --as-me agents permit` makes one, as does `allow ID --always`."


@click.command()
@click.argument("name", required=False)
@connected
async def rules(queries: Queries, name: str | None) -> object:
    """List what your agents, or one of them, may do without asking."""
    people = await queries.people()
    agent = people.find_agent_of(queries.me, name) if name else None
    listed = [
        x for x in await ApprovalApi(queries.http).rules(agent) if not people.is_deleted(x.agent)
    ]
    shown = [await _shown(rule, people, queries) for rule in listed]
    return ("\n".join(map(str, shown)) or _NONE) if output.is_table() else shown


@click.command()
@click.argument("name")
@click.option("--host", multiple=True, help="HOST or HOST:PORT. *.example.org is every host in it.")
@click.option("--read", multiple=True, metavar="PATH", help="A file or a folder.")
@click.option("--write", multiple=True, metavar="PATH", help="To read and to change.")
@click.option("--variable", multiple=True, metavar="NAME", help="From its harness's environment.")
@click.option("--program", multiple=True, metavar="WORDS", help="A command's first words.")
@click.option(
    "--push",
    multiple=True,
    is_flag=False,
    flag_value=ANY_REPOSITORY,
    metavar="[LINK]",
    help="To the repository with this buzz:// link, or to any.",
)
@connected
async def permit(queries: Queries, name: str, **typed: tuple[str, ...]) -> object:
    """Let an agent do something in every thread, without asking."""
    async with LiveClient.connect(queries.http.relay, queries.http.identity) as client:
        people = client.state.people
        agent = people.find_agent_of(client.me, name)
        hosted = AgentHost(client, home(), not caller().relay).get(agent)
    is_here = hosted is not None and not hosted.place
    permits = [
        permit_from(PermitKind(kind), text, is_here=is_here)
        for kind, texts in typed.items()
        for text in texts
    ]
    if not permits:
        raise InvalidInput(
            "Say what to permit, with --host, --read, --write, --variable, --program or --push."
        )
    made = await ApprovalApi(queries.http).permit(agent, permits)
    shown = [await _shown(rule, people, queries) for rule in made]
    return "\n".join(map(str, shown)) if output.is_table() else shown


@click.command()
@click.argument("id_", metavar="RULE")
@connected
async def revoke(queries: Queries, id_: str) -> object:
    """End a rule, by the id that `rules` prints."""
    api = ApprovalApi(queries.http)
    rule = next((each for each in await api.rules() if each.id == id_.lower()), None)
    if rule is None:
        raise NotFound(
            f"No rule has the id {one_line(id_, 20)}. `buzz --as-me agents rules` lists them."
        )
    await api.revoke(rule)
    if output.is_table():
        return f"Revoked: {_sentence(rule, await queries.people([rule.agent]))}"
    return {"id": rule.id, "revoked": True}


COMMANDS = (rules, permit, revoke)


def _sentence(rule: PermitRule, people: People) -> str:
    return f"{people[rule.agent].name} may {in_words(rule.permits)}"


async def _shown(rule: PermitRule, people: People, queries: Queries) -> object:
    if not output.is_table():
        return {
            "id": rule.id,
            "agent": rule.agent,
            "permits": [{"kind": x.kind, "target": visible(x.target)} for x in rule.permits],
            "channel": rule.channel,
            "thread_root": rule.thread_root,
            "made_at": rule.made_at,
        }
    where = "everywhere"
    if rule.channel:
        where = f"in {await place_of(queries, rule.channel, rule.thread_root)}"
    since = f"{datetime.fromtimestamp(rule.made_at):%Y-%m-%d %H:%M}"
    return f"{rule.id}  {_sentence(rule, people)}\n{'':8}  {where}, since {since}"
