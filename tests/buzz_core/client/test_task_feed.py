from buzz_core.protocol.tasks.activity import StepKind
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.tasks import TaskAgent, diff_of, step
from tests.support.waiting import until


async def test_an_owner_reads_a_task_and_controls_it(relay):
    ada = await relay.workspace("Ada")
    shop = await ada.client.create_channel("shop", private=False)
    await ada.load(shop)
    dev = await TaskAgent.join(relay, ada, shop)
    request = await ada.send(shop, "@Dev add discount codes")
    diff = diff_of("cart.py", "old", "new")
    record = await dev.begin(request, "Add discount codes", TaskState.READY, diff)
    await dev.did(request, step(StepKind.READ, "cart.py"))
    [page] = await until(lambda: ada.state.tasks.pages_in(shop.id, request.id))
    [task] = ada.state.tasks.all()
    assert (task.latest, page.steps[0].text) == (record, "cart.py")
    assert await ada.tasks.api.diff(record) == diff.encode()
    assert (await ada.tasks.control(task, TaskControl.DISCARD)).text == "Discarded."
    await until(lambda: ada.state.tasks.all()[0].state is TaskState.DISCARDED)
    await dev.stop()
    await until(lambda: not ada.state.people.is_present(dev.key))
