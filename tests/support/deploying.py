"""Calling a provider as Buzz's desktop does."""

import json

from tests.support.programs import SCRIPTED_RUNTIME, run

API_KEY = "test-only-9d41c7"
AWKWARD = "-n \"a\" 'b' $HOME $(HOME) $$ `id` %h \\\nnext line, é"


def agent_for(identity, relay_url, **launch):
    return {
        "name": "Scout",
        "relay_url": str(relay_url),
        "private_key_nsec": identity.keys.nsec,
        "auth_tag": identity.attestation.to_json(),
        "respond_to": "owner-only",
        "launch": {
            "command": SCRIPTED_RUNTIME[0],
            "args": [SCRIPTED_RUNTIME[1], AWKWARD],
            "env": {"MODEL_API_KEY": API_KEY, "AWKWARD": AWKWARD},
            **launch,
        },
    }


async def ask(provider, written, **variables):
    return (await run(f"buzz-backend-{provider}", stdin=written, **variables)).json


async def deploy(provider, agent, config, **variables):
    request = {"op": "deploy", "request_id": "1", "agent": agent, "provider_config": config}
    reply = await ask(provider, json.dumps(request).encode(), **variables)
    assert agent["private_key_nsec"] not in str(reply) and API_KEY not in str(reply)
    return reply


async def check_it_works(scout, workdir):
    """It answers, its variables and arguments arrived as they were, and its key is in none."""
    assert await scout.words(await scout.ask("environment"), 1) == ["You said: environment"]
    variables, arguments = json.loads((workdir / "environment.json").read_text())
    assert (variables["AWKWARD"], arguments[1:]) == (AWKWARD, [AWKWARD])
    assert variables["MODEL_API_KEY"] == API_KEY
    assert not scout.identity.keys.secret_is_in(str(variables))
