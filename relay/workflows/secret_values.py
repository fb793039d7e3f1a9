"""A workflow's secrets: its webhook's, and those that are decrypted only for its calls."""

import secrets

from buzz_core.errors import BuzzError
from buzz_core.nostr import Event, Keys
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import dms
from buzz_core.protocol.workflow_secrets import (
    MAX_SECRETS,
    EncryptedSecret,
    SecretInfo,
    checked_name,
)
from buzz_core.protocol.workflows import Workflow
from buzz_core.workflows.calls import WebhookCall
from relay.refusal import forbidden, invalid
from relay.workflow_state import StoredWorkflow
from relay.workflows import runs
from relay.write.write_context import WriteContext


def handle_command(command: Event, write: WriteContext) -> None:
    entry = write.store.workflow(workflows.subject_of(command))
    if entry is None or entry.workflow.author != command.pubkey:
        raise forbidden("only its author can manage a workflow's secrets")
    if command.value("replace") == "webhook":
        _replace_webhook_secret(entry, write)
        return
    if (name := command.value("set")) is not None:
        runs.require_role(command.pubkey, entry.workflow, write)
        if (sealed := EncryptedSecret.parse(command)).relay != write.relay_key:
            raise invalid("the value is encrypted to another relay's key")
        if checked_name(name) not in entry.secrets and len(entry.secrets) >= MAX_SECRETS:
            raise invalid(f"a workflow has at most {MAX_SECRETS} secrets; delete one")
        if name in entry.secrets:
            write.request_cleanup()
        entry.secrets[name] = sealed
        write.store.put_workflow(entry)
    elif (name := command.value("delete")) and name in entry.secrets:
        del entry.secrets[name]
        write.request_cleanup()
        write.store.put_workflow(entry)
    listed = [
        SecretInfo(x, entry.secrets[x].relay == write.relay_key) for x in sorted(entry.secrets)
    ]
    write.outcome.message = dms.response(secrets=listed)


def new_webhook_secret(entry: StoredWorkflow) -> str:
    """The entry keeps only its digest. The caller stores the entry."""
    secret = secrets.token_urlsafe(32)
    entry.secret_digest = workflows.digest_of(secret)
    return secret


def _replace_webhook_secret(entry: StoredWorkflow, write: WriteContext) -> None:
    if not entry.secret_digest:
        raise invalid("the workflow's trigger is not a webhook")
    secret = new_webhook_secret(entry)
    write.store.put_workflow(entry)
    runs.updates_of(write).workflows[entry.workflow.id] = entry.without_secrets()
    write.outcome.message = dms.response(workflow_id=entry.workflow.id, webhook_secret=secret)


def for_call(
    call: WebhookCall, workflow: Workflow, relay_keys: Keys, write: WriteContext
) -> dict[str, str]:
    entry = write.store.workflow(workflow.id)
    stored = entry.secrets if entry else {}
    return {x: _opened(x, stored.get(x), workflow, relay_keys) for x in call.secret_names}


def _opened(name: str, sealed: EncryptedSecret | None, workflow: Workflow, relay_keys: Keys) -> str:
    remedy = "its author sets it with s in /workflows, or `buzz workflows secrets set`"
    if sealed is None:
        raise invalid(f"the secret {name} is not set; {remedy}")
    if sealed.relay != relay_keys.public:
        raise invalid(f"the secret {name} was set on another relay, and is missing here; {remedy}")
    try:
        return sealed.decrypt(name, workflow, relay_keys)
    except BuzzError:
        raise invalid(
            f"the secret {name} cannot be decrypted for this workflow; {remedy}"
        ) from None
