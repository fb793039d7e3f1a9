"""`buzz workflows`."""

import sys

import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import channel_option, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.workflows import WorkflowApi, approval_warning
from buzz_core.client.transport.http import PublishReceipt
from buzz_core.errors import InvalidInput
from buzz_core.protocol import workflow_secrets, workflows
from buzz_core.protocol.workflows import RunStatus, Workflow, WorkflowRun
from buzz_core.workflows.definition import parse, why_unreadable
from buzz_core.workflows.privacy import masked

group = CommandGroup(
    "workflows",
    "Save and run a channel's workflows, and approve their steps.",
    """
    list --channel release
    get --workflow ID
    create --channel release --yaml - < release.yml
    update --channel release --workflow ID --yaml - < release.yml
    delete --workflow ID
    trigger --workflow ID --inputs '{"version": "2.4"}'
    runs --workflow ID --limit 5
    approve --token TOKEN --approved false --note 'Not on a Friday'
    secrets set --workflow ID --name API_TOKEN < token.txt
    secrets list --workflow ID
    secrets delete --workflow ID --name API_TOKEN
    secrets replace-webhook --workflow ID
    """,
)
_workflow_option = click.option("--workflow", required=True, help="A workflow's id.")
_yaml_option = click.option("--yaml", required=True, help="The definition, or - to read stdin.")
_name_option = click.option("--name", required=True, help="As in {{secrets.NAME}}.")


@group.command("list")
@channel_option
@connected
async def list_(queries: Queries, channel: str) -> object:
    """List a channel's workflows."""
    found = await WorkflowApi(queries.http).in_channel(await queries.channel_id(channel))
    row = _summary if output.is_table() else _row
    return [row(each, queries) for each in found]


@group.command()
@_workflow_option
@connected
async def get(queries: Queries, workflow: str) -> object:
    """Print a workflow, or null if there is none."""
    found = await WorkflowApi(queries.http).get(workflow)
    return _row(found, queries) if found else None


@group.command()
@channel_option
@_yaml_option
@connected
async def create(queries: Queries, channel: str, yaml: str) -> object:
    """Save a new workflow. A webhook's secret is printed this once."""
    text = _definition(yaml)
    channel = await queries.channel_id(channel)
    await _warn(queries, channel, text)
    return _result(await WorkflowApi(queries.http).save(channel, text))


@group.command()
@channel_option
@_workflow_option
@_yaml_option
@connected
async def update(queries: Queries, channel: str, workflow: str, yaml: str) -> object:
    """Replace a workflow of yours."""
    workflow_api = WorkflowApi(queries.http)
    text = _definition(yaml)
    channel = await queries.channel_id(channel)
    await _warn(queries, channel, text)
    return _result(await workflow_api.save(channel, text, await workflow_api.existing(workflow)))


@group.command()
@_workflow_option
@connected
async def delete(queries: Queries, workflow: str) -> object:
    """Delete a workflow of yours, or as an admin anyone's, and cancel its runs."""
    workflow_api = WorkflowApi(queries.http)
    return await workflow_api.delete(await workflow_api.existing(workflow))


@group.command()
@_workflow_option
@click.option("--inputs", default="", help="A JSON object, whose keys become trigger fields.")
@connected
async def trigger(queries: Queries, workflow: str, inputs: str) -> object:
    """Run a workflow of yours now."""
    return _result(await WorkflowApi(queries.http).trigger(workflow, inputs))


@group.command()
@_workflow_option
@click.option("--limit", default=20, type=click.IntRange(1, 100), help="20 unless given.")
@connected
async def runs(queries: Queries, workflow: str, limit: int) -> object:
    """List a workflow's latest runs, step by step."""
    found = await WorkflowApi(queries.http).runs(workflows.checked_id(workflow), limit)
    return [*map(_run_summary, found)] if output.is_table() else found


@group.command()
@click.option("--token", required=True, help="A waiting run's approval_token.")
@click.option("--approved", default=True, type=bool, help="false denies.")
@click.option("--note", default="", help="Why; the channel can read it.")
@connected
async def approve(queries: Queries, token: str, approved: bool, note: str) -> object:
    """Approve or deny a step that waits for you."""
    return _result(await WorkflowApi(queries.http).decide(token, note, approved=approved))


@click.command("set")
@_workflow_option
@_name_option
def set_secret(workflow: str, name: str) -> None:
    """Set or replace a secret. Its value comes from stdin, or a prompt that does not show it."""

    @connected
    async def send(queries: Queries) -> object:
        workflow_api = WorkflowApi(queries.http)
        return await workflow_api.set_secret(await workflow_api.existing(workflow), name, value)

    workflows.checked_id(workflow)
    # Asked before the event loop starts, in which ctrl+c would not end the prompt.
    value = _secret_value(workflow_secrets.checked_name(name))
    send()


@click.command("list")
@_workflow_option
@connected
async def list_secrets(queries: Queries, workflow: str) -> object:
    """List the names of a workflow's secrets."""
    workflow_api = WorkflowApi(queries.http)
    return await workflow_api.secrets(await workflow_api.existing(workflow))


@click.command("delete")
@_workflow_option
@_name_option
@connected
async def delete_secret(queries: Queries, workflow: str, name: str) -> object:
    """Delete a secret, and list those that are left."""
    workflow_api = WorkflowApi(queries.http)
    return await workflow_api.delete_secret(await workflow_api.existing(workflow), name)


@click.command("replace-webhook")
@_workflow_option
@connected
async def replace_webhook(queries: Queries, workflow: str) -> object:
    """Give a webhook a new secret, printed this once. The old one stops working."""
    workflow_api = WorkflowApi(queries.http)
    return _result(await workflow_api.replace_webhook_secret(await workflow_api.existing(workflow)))


group.add_group(
    "secrets",
    "Keep tokens for a workflow's calls. Nobody can read them back.",
    [set_secret, list_secrets, delete_secret, replace_webhook],
)


def _secret_value(name: str) -> str:
    if sys.stdin and sys.stdin.isatty():
        return str(click.prompt(f"Value of {name}", hide_input=True, err=True))
    return inputs.text_or_stdin("-")


def _definition(given: str) -> str:
    if given.lower().endswith((".yml", ".yaml")) and ": " not in given:
        raise InvalidInput("--yaml takes the definition itself. For a file: --yaml - < FILE")
    return inputs.text_or_stdin(given)


def _row(workflow: Workflow, reader: Queries) -> dict[str, object]:
    text = workflow.text
    fault = why_unreadable(workflow.text, workflow.channel)
    # An agent that is the channel's admin may read its calls, and its model may not.
    if reader.http.identity.attestation and workflow.author != reader.me:
        text = masked(text, workflow.channel)
        fault = "It is disabled until its author corrects it." if fault else None
    row: dict[str, object] = {
        "workflow_id": workflow.id,
        "content": text,
        "created_at": workflow.created_at,
        "pubkey": workflow.author,
    }
    if fault:
        row["fault"] = fault
    return row


def _summary(workflow: Workflow, reader: Queries) -> dict[str, object]:
    row = _row(workflow, reader)
    if "fault" in row:
        return row
    found = parse(workflow.text, workflow.channel)
    return {"name": found.name, "on": found.trigger.on, "enabled": found.enabled} | row


def _run_summary(run: WorkflowRun) -> dict[str, object]:
    done = sum(x.status in (RunStatus.COMPLETED, RunStatus.SKIPPED) for x in run.execution_trace)
    return {
        "created_at": int(run.created_at),
        "set_off_by": run.set_off_by,
        "status": run.status,
        "steps": f"{done} of {len(run.steps)}",
        "why": run.error_message,
        "approval_token": run.approval_token,
    }


async def _warn(queries: Queries, channel: str, text: str) -> None:
    if warning := approval_warning(parse(text, channel), await queries.http.info()):
        output.write_notice("no_approvals", warning)


def _result(receipt: PublishReceipt) -> dict[str, object]:
    return output.receipt_with(receipt, **workflows.result_in(receipt.message))
