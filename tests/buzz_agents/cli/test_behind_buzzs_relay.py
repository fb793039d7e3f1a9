"""Commands whose requests Buzz's relay of August 2026 was seen to answer in its own way."""

import json

import pytest
from aiohttp import web

from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from tests.support.buzz_imitation import imitated_buzz
from tests.support.git import project_on

WORKFLOW = b"name: w\ntrigger: {on: webhook}\nsteps: [{id: a, action: send_message, text: hi}]"


@pytest.fixture
async def front(tmp_path, monkeypatch):
    async with imitated_buzz(tmp_path / "relay") as imitation:
        usual = imitation._own_answer

        def answer(request, body):
            if request.path.endswith("/default-branch"):
                return web.Response(status=404)
            event = json.loads(body) if request.path == "/events" else {}
            if event.get("kind") == Kind.DELETE and event["tags"][0][1].startswith("30620:"):
                return web.json_response({"event_id": event["id"], "accepted": True})
            return usual(request, body)

        monkeypatch.setattr(imitation, "_own_answer", answer)
        yield imitation


@pytest.fixture
def relay(front):
    return front.relay


@pytest.fixture
def there(buzz, front):
    return lambda line, **more: buzz(f"--relay {front.address} {line}", **more)


async def test_only_its_author_deletes_a_workflow_and_then_it_is_not_listed(there, ada, relay):
    bo = await relay.peer()
    await ada.publish(members.add(await ada.create("room"), bo.key))
    made = await there("workflows create --channel room --yaml -", stdin=WORKFLOW, who=bo.identity)
    delete = f"workflows delete --workflow {made.json['workflow_id']}"
    assert "only its author" in (await there(delete)).complaint
    assert len((await there("workflows list --channel room")).json) == 1
    assert (await there(delete, who=bo.identity)).json["accepted"]
    assert (await there("workflows list --channel room")).json == []


async def test_the_default_branch_can_be_read_but_not_changed(there, ada, relay, tmp_path):
    await project_on(relay, tmp_path / "app", ada)
    state = (await there("repos default-branch get --id app")).json
    assert state == {"branch": "main", "head": "refs/heads/main", "manifest": None}
    refused = await there("repos default-branch set --id app --branch main")
    assert (refused.code, "cannot change a default branch" in refused.complaint) == (2, True)
