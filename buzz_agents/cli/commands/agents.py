"""`buzz agents`: drafts for an owner to review, and archived identities."""

from typing import Any

import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import channel_option, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.own_agents import approvals, import_export, manage, rules
from buzz_agents.config.runtimes import RUNTIMES
from buzz_core.client.api import drafts
from buzz_core.client.api.queries import Queries
from buzz_core.client.transport.http import PublishReceipt
from buzz_core.errors import InvalidInput, NotAdmitted, NotFound
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.agents.drafts import Proposal
from buzz_core.protocol.people import archived_identities, profiles
from buzz_core.text import one_line

_SENT = "Draft sent to Buzz Desktop for owner review. Nothing changes until the owner saves it."
"""Upstream's wording, which its prompts and scripts look for."""
_PROMPT_HELP = "Its job, or - to read stdin."
_target_argument = click.argument("member")
_reason_option = click.option("--reason", help="A short code, such as retired or rotated.")
_content_option = click.option("--content", default="", help="The reason in words.")
_admin_option = click.option(
    "--admin",
    is_flag=True,
    help="As the relay's admin, for a key that is not yours or your agent's.",
)

group = CommandGroup(
    "agents",
    "Propose agents to your owner. With `buzz --as-me`, create and run your own.",
    """
    draft-create --channel general --display-name Lep --system-prompt 'Review each diff'
    draft-update --channel general --agent-name Lep --system-prompt - < job.md
    archive Lep --reason retired
    archive Bo --admin --reason left-organization
    unarchive Lep
    archived
    create --name Scout --job 'Watch the builds' --channel general
    create --name Lep --job Review --channel general --provider openrouter --model MODEL
    create --name Far --job Review --channel general --runtime goose --on ssh --set host=box
    providers ssh
    move Scout --on ssh --set host=box
    import ./meadow-core --only lev --channel general
    export Scout --to agent.png --out scout.agent.png
    serve Scout
    list
    approvals
    allow k7m2p9xq4t --thread
    deny k7m2p --reason 'Use the mirror'
    rules Scout
    permit Scout --host example.org --read ~/notes
    revoke 3fa9c01e
    sandbox Scout off
    start Scout
    stop Scout
    work-in Scout tasks --tasks-at-once 5
    logs Scout --lines 20
    login Scout
    attest PUBKEY
    delete Scout --yes
    """,
)
for _command in (*manage.COMMANDS, *import_export.COMMANDS, *approvals.COMMANDS, *rules.COMMANDS):
    group.add_command(_command)


@group.command()
@channel_option
@click.option("--display-name", required=True)
@click.option("--system-prompt", required=True, help=_PROMPT_HELP)
@connected
async def draft_create(queries: Queries, **fields: Any) -> object:
    """Propose a new agent. It exists only once your owner saves it."""
    return await _propose(queries, **fields)


@group.command()
@channel_option
@click.option("--agent-name", required=True, help="One of your owner's agents.")
@click.option("--display-name")
@click.option("--system-prompt", help=_PROMPT_HELP)
@click.option("--runtime", help=f"One of {', '.join(each.id for each in RUNTIMES)}.")
@click.option("--provider")
@click.option("--model")
@click.option("--respond-to", type=click.Choice(["owner-only", "anyone"]))
@connected
async def draft_update(queries: Queries, **fields: Any) -> object:
    """Propose a change to an agent, yourself included."""
    return await _propose(queries, **fields)


@group.command()
@_target_argument
@_reason_option
@click.option("--replaced-by", metavar="MEMBER")
@_content_option
@_admin_option
@connected
async def archive(queries: Queries, replaced_by: str | None, **request: Any) -> object:
    """List a key as no longer in use: your own, your agent's or, with --admin, any."""
    successor = await queries.key_of(replaced_by) if replaced_by else None
    return await _publish_archive_request(queries, archives=True, successor=successor, **request)


@group.command()
@_target_argument
@_reason_option
@_content_option
@_admin_option
@connected
async def unarchive(queries: Queries, **request: Any) -> object:
    """Take a key off that list."""
    return await _publish_archive_request(queries, archives=False, **request)


@group.command()
@connected
async def archived(queries: Queries) -> object:
    """List the archived keys."""
    return {"archived": await queries.archived()}


async def _propose(
    queries: Queries, channel: str, system_prompt: str | None, **fields: Any
) -> object:
    identity = queries.http.identity
    if identity.attestation is None:
        raise NotAdmitted("A draft goes from an agent to its owner, so it needs BUZZ_AUTH_TAG.")
    owner = identity.attestation.owner
    channel = await queries.channel_id(channel)
    prompt = system_prompt and inputs.text_or_stdin(system_prompt)
    proposal = Proposal(channel, system_prompt=prompt, **fields).checked()
    identity.refuse_own_secret(" ".join(filter(None, (prompt, *fields.values()))))
    if not {queries.me, owner} <= (await queries.members(channel)).keys():
        raise InvalidInput("Name a channel that both you and your owner are in.")
    if name := proposal.agent_name:
        await _check_owner_has_agent(queries, owner, name)
    sent = await drafts.send(queries.http, owner, proposal)
    receipt = PublishReceipt(sent.event_id, accepted=True)
    return output.receipt_with(
        receipt, message=_SENT, request_id=sent.id, action=proposal.action, saved=False
    )


async def _check_owner_has_agent(queries: Queries, owner: str, name: str) -> None:
    names = [each.given_name for each in (await queries.people()).agents() if each.owner == owner]
    if name.casefold() not in map(str.casefold, names):
        known = one_line(", ".join(names), 500)
        raise NotFound(f"Your owner has no agent called {one_line(name)}. Theirs are: {known}.")


async def _publish_archive_request(
    queries: Queries, member: str, content: str, admin: bool, **details: Any
) -> object:
    request = archived_identities.ArchiveRequest(
        target=await queries.key_of(member), content=content, **details
    )
    profile = await queries.current(profiles.of([request.target]))
    proof = Attestation.carried_by(profile) if profile else None
    is_my_agent = proof is not None and proof.owner == queries.me
    if not (admin or is_my_agent or request.target == queries.me):
        raise InvalidInput(
            "That key is not yours, and its profile does not name you as its owner. "
            "If you are the relay's admin, add --admin."
        )
    command = request.command(proof if is_my_agent else None)
    identity = queries.http.identity
    identity.refuse_own_secret(f"{content} {request.reason}")
    # Here an auth tag is about the target, so the caller's own is left off.
    receipt = await queries.http.publish(identity.sign(command, attested=False))
    action = "archive" if request.archives else "unarchive"
    return {"ok": True, "event_id": receipt.event_id, "action": action, "target": request.target}
