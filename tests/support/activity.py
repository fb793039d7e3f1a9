"""Read an agent's activity pages from the relay, and write the updates that make them."""

from buzz_core.protocol.tasks import activity
from buzz_core.protocol.tasks.activity import ActivityPage, StepStatus
from tests.support.waiting import until

END = {"end": {}}


async def page_events(reader, agent, place):
    """All that the relay gives them, whether or not they can read it."""
    return await reader.client.http.query_all(activity.written_by(agent.key, [place]))


async def steps_of(reader, agent, place):
    events = await page_events(reader, agent, place)
    pages = (ActivityPage.decrypt(event, reader.identity.keys) for event in events)
    in_order = sorted((x for x in pages if x and x.steps), key=lambda x: x.steps[0].at)
    return [step for page in in_order for step in page.steps]


async def steps_when(reader, agent, place, condition):
    steps = []

    async def holds():
        steps[:] = await steps_of(reader, agent, place)
        return condition(steps)

    await until(holds, lambda: f"{steps}"[-6000:])
    return steps


def ended(count):
    return lambda steps: len(steps) == count and all(x.status != StepStatus.RUNNING for x in steps)


def lines(steps):
    return [(x.kind.value, x.text, x.status.value, x.summary) for x in steps]


def update(sort, **fields):
    return {"update": {"sessionUpdate": sort, **fields}}


def say(text, sort="agent_message_chunk"):
    return update(sort, content={"type": "text", "text": text})


def call(id_, kind, arguments=None, **fields):
    return update("tool_call", toolCallId=id_, kind=kind, rawInput=arguments, **fields)


def result(id_, text="", status="completed", **fields):
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    return update(
        "tool_call_update", toolCallId=id_, status=status, **{"content": content} | fields
    )


def delta(id_, text):
    return update(
        "tool_call_update", toolCallId=id_, _meta={"terminal_output_delta": {"data": text}}
    )


def command(id_, line, text="", status="completed", **fields):
    return [call(id_, "execute", {"command": line}), result(id_, text, status, **fields)]
