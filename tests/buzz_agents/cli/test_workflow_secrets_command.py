import signal

import aiohttp

from buzz_core.protocol import workflow_secrets
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from tests.support.programs import program, variables_for
from tests.support.relay import agent_of
from tests.support.terminal import on_terminal
from tests.support.waiting import until
from tests.support.workflows import Flow, say


async def test_secrets_are_set_from_stdin_or_a_prompt_and_listed_by_name(relay, ada, buzz):
    flow = await Flow.save(relay, ada.identity, await ada.create(), say("x"))
    it, first = f"--workflow {flow.id}", {"name": "A", "usable": True}
    assert (await buzz(f"workflows secrets set {it} --name A", b"\xef\xbb\xbfv\r\n")).json == [
        first
    ]
    assert "empty" in (await buzz(f"workflows secrets set {it} --name B")).complaint
    typed = (program("buzz"), "workflows", "secrets", "set", *it.split(), "--name=B")
    variables = variables_for(ada.identity, relay.address)
    async with on_terminal(*typed, **variables) as terminal:
        await terminal.shows("Value of B")
        terminal.process.send_signal(signal.SIGINT)
        await until(lambda: terminal.process.poll())
        assert b"Traceback" not in terminal.output
    async with on_terminal(*typed, **variables) as terminal:
        await terminal.shows("Value of B")
        terminal.write("hunter2\r")
        await terminal.shows("usable")
        assert b"hunter2" not in terminal.output
    assert (await buzz(f"workflows secrets delete {it} --name B")).json == [first]
    assert "no secret B" in (await buzz(f"workflows secrets delete {it} --name B")).complaint
    assert (await buzz(f"workflows secrets list {it}")).json == [first]


async def test_only_its_author_replaces_a_webhooks_secret(relay, ada, buzz):
    async def status_with(secret):
        url = f"{relay.address.http}/hooks/{flow.id}"
        async with aiohttp.request("POST", url, headers={"x-webhook-secret": secret}) as response:
            return response.status

    room, command = await ada.create(), "workflows secrets replace-webhook --workflow"
    flow = await Flow.save(relay, ada.identity, room, say("x"), on="webhook")
    new = (await buzz(f"{command} {flow.id}")).json["webhook_secret"]
    stranger = await relay.peer()
    assert "only its author" in await stranger.refusal(workflow_secrets.replace_webhook(flow.id))
    assert [await status_with(x) for x in (flow.saved["webhook_secret"], new)] == [401, 202]
    other = await Flow.save(relay, ada.identity, room, say("x"))
    assert "not a webhook" in (await buzz(f"{command} {other.id}")).complaint


async def test_an_agent_is_not_shown_the_calls_of_anothers_workflow(relay, ada, buzz):
    room, agent = await ada.create(), agent_of(ada.identity)
    await relay.peer(agent)
    await ada.publish(members.add(room, agent.key, Role.ADMIN))
    call = {"action": "call_webhook", "url": "https://a.test/tok1", "headers": {"x-key": "tok2"}}
    flow = await Flow.save(relay, ada.identity, room, call | {"body": "tok3"}, say("@Scout look"))
    saved = await flow.workflow_api.existing(flow.id)
    await flow.workflow_api.save(room, saved.text + "\n# tok4", saved)
    for line in (f"workflows get --workflow {flow.id}", "workflows list --channel room"):
        shown = (await buzz(line, who=agent)).out
        assert "@Scout look" in shown and "tok" not in shown
        assert (await buzz(line)).out.count("tok") == 4
    (event,) = await relay.query(agent, {"kinds": [30620]})
    for line in ("get --kinds 30620", f"thread --event {event.id}"):
        assert "tok1" not in (await buzz(f"messages {line} --channel room", who=agent)).out
