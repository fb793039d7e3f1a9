"""Tasks as a client reads them from the relay: who sees what, and what a gap leaves."""

import secrets
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from buzz_core.client.api.tasks import DiffTooLarge
from buzz_core.client.state import notifications, task_pages, tasks
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import Filter
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages, presence
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.tasks import encryption, records
from buzz_core.protocol.tasks.activity import ActivityPage, StepKind
from buzz_core.protocol.tasks.records import (
    ChangedFile,
    FileStatus,
    TaskChanges,
    TaskRecord,
    TaskState,
)
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import agent_of, person
from tests.support.tasks import TaskAgent, diff_of, step
from tests.support.waiting import until


async def shop_on(relay):
    ada, bo = await relay.workspace("Ada"), await relay.workspace("Bo")
    channel = await ada.client.create_channel("shop", private=False)
    await ada.client.add_member(channel, bo.me, Role.MEMBER)
    await until(lambda: channel.id in bo.state.conversations)
    dev = await TaskAgent.join(relay, ada, channel)

    async def begin(title, agent=dev, **fields):
        return await agent.begin(await ada.send(channel, title), title, **fields)

    return SimpleNamespace(ada=ada, bo=bo, channel=channel, dev=dev, begin=begin)


@pytest.fixture
async def shop(relay):
    return await shop_on(relay)


def titles(workspace):
    return sorted(task.title for task in workspace.state.tasks.all())


def changing(*files):
    return TaskChanges(1, len(files), files=files)


def record_by(agent, owner, channel, title="", **fields):
    root = secrets.token_hex(32)
    usual = {"id": root, "thread_root": root, "checkout": root[:16], "created_at": 1}
    usual |= {"agent": agent, "owner": owner, "channel": channel, "state": TaskState.READY}
    return TaskRecord(**usual | fields, title=title)


async def fence(shop, reader):
    """Return once the reader has been sent all that was published before."""
    record = await shop.begin("fence", state=None, shared_with=(reader.me,))
    await until(lambda: reader.state.tasks.get(record.owner, record.checkout))


async def test_a_bystander_reads_nothing(shop):
    request = await shop.ada.send(shop.channel, "go")
    await shop.dev.begin(request, "walnut", diff=diff_of("walnut.py", "a", "walnut"))
    await shop.dev.did(request, step(StepKind.NARRATION, "walnut"))

    events = await shop.bo.client.http.query_all(Filter(kinds=[Kind.APP_DATA]))
    shop.bo.client.sync.apply(*events)

    assert len([x for x in events if x.pubkey == shop.dev.key]) == 3
    assert not any(b"walnut" in event.to_json() for event in events)
    assert titles(shop.bo) == []
    assert shop.bo.state.tasks.pages_in(shop.channel.id, request.id) == []
    await until(lambda: titles(shop.ada) == ["walnut"])


async def test_nobody_forges_a_task_or_plants_one_where_their_agent_is_not(relay, shop):
    ada, bo = shop.ada, shop.bo
    real = await shop.begin("real")
    den = await bo.client.create_channel("den", private=False)
    rex = await TaskAgent.join(relay, bo, den, "Rex")
    claims = {"checkout": real.checkout, "changes": TaskChanges(99)}
    for client, record in [
        (bo.client, record_by(shop.dev.key, ada.me, shop.channel.id, "as Dev", **claims)),
        (bo.client, record_by(bo.me, ada.me, shop.channel.id, "as a person")),
        (rex.client, record_by(rex.key, ada.me, den.id, "as Ada's", **claims)),
        (rex.client, record_by(rex.key, bo.me, shop.channel.id, "planted")),
    ]:
        await client.publish(record.encrypt(client.identity.keys, [ada.me]))
    request = await ada.send(shop.channel, "mine")
    await rex.did(request, step(StepKind.NARRATION, "planted"))
    await fence(shop, ada)
    assert titles(ada) == ["real"]
    assert ada.state.tasks.pages_in(shop.channel.id, request.id) == []

    await ada.client.add_member(shop.channel, rex.key, Role.BOT)
    assert titles(ada) == ["planted", "real"]
    assert len(ada.state.tasks.pages_in(shop.channel.id, request.id)) == 1

    await ada.client.remove_member(shop.channel, rex.key)
    assert titles(ada) == ["real"]
    assert ada.state.tasks.pages_in(shop.channel.id, request.id) == []


async def test_my_tasks_outlast_their_channel_and_those_shared_with_me_do_not(relay, shop):
    await shop.begin("kept", shared_with=(shop.bo.me,))
    await until(lambda: titles(shop.bo))

    await shop.ada.client.delete_channel(shop.channel)

    await until(lambda: not titles(shop.bo))
    assert titles(shop.ada) == titles(await relay.workspace("Ada", shop.ada.identity)) == ["kept"]


async def test_what_comes_before_its_agents_profile_is_shown_after_it(relay, shop):
    ada, early = shop.ada, await relay.peer(agent_of(shop.ada.identity))
    record = record_by(early.key, ada.me, shop.channel.id, "early")
    await early.publish(record.encrypt(early.identity.keys, []))
    await fence(shop, ada)
    heard = []
    ada.state.listen(heard.append)
    assert titles(ada) == []

    await early.publish(profiles.describe("Early"))

    await until(lambda: titles(ada) == ["early"])
    assert notifications.TaskChanged(shop.channel.id, record.id) in heard


async def test_only_so_much_waits_for_a_profile(relay, shop, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_UNTRUSTED", 2)
    early = await relay.peer(agent_of(shop.ada.identity))
    for title in "abc":
        record = record_by(early.key, shop.ada.me, shop.channel.id, title)
        await early.publish(record.encrypt(early.identity.keys, []))
    await early.publish(profiles.describe("Early"))
    assert await until(lambda: titles(shop.ada)) == ["b", "c"]


async def test_reconnecting_puts_right_what_was_closed_withdrawn_or_deleted(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        shop = await shop_on(relay)
        request = await shop.ada.send(shop.channel, "go")
        closed, withdrawn, deleted, _ = [
            await shop.begin(title, shared_with=(shop.bo.me,))
            for title in ("closed", "withdrawn", "deleted", "same")
        ]
        async with Workspace.open(proxy.address, shop.bo.identity) as bo:
            await bo.tasks.load(shop.channel.id, request.id)
            assert len(titles(bo)) == 4
            proxy.drop(stay_down=True)
            await until(lambda: bo.state.offline_reason)

            await shop.dev.update(closed, state=TaskState.DISCARDED)
            await shop.dev.update(withdrawn, shared_with=())
            [event] = await shop.ada.tasks.api.of_checkouts([deleted.checkout])
            await shop.dev.client.publish(messages.retract(event.id))
            await shop.dev.begin(request, "new", shared_with=(bo.me,))
            await shop.dev.did(request, step(StepKind.NARRATION, "missed"))
            proxy.is_down = False

            await until(lambda: titles(bo) == ["closed", "new", "same"])
            assert bo.state.tasks.get(closed.owner, closed.checkout).state is TaskState.DISCARDED
            await bo.tasks.load(shop.channel.id, request.id)
            assert len(bo.state.tasks.pages_in(shop.channel.id, request.id)) == 1


async def test_a_share_that_ends_while_i_am_online_goes(relay, monkeypatch):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.2)
    shop = await shop_on(relay)
    record = await shop.begin("shared", shared_with=(shop.bo.me,))
    await until(lambda: titles(shop.bo))
    stale = await shop.bo.tasks.api.of_checkouts([record.checkout])

    await shop.dev.update(record, shared_with=())

    await until(lambda: not titles(shop.bo))
    shop.bo.client.sync.apply(*stale)
    assert titles(shop.bo) == []


async def test_a_reset_leaves_no_task(shop):
    request = await shop.ada.send(shop.channel, "go")
    await shop.dev.begin(request, "old")
    await shop.dev.did(request, step(StepKind.NARRATION, "old"))
    state = shop.ada.state
    await until(lambda: state.tasks.pages_in(shop.channel.id, request.id))
    profile = state.people.records[shop.dev.key]

    state.reset()
    state.apply(profile)

    assert state.tasks.all() == state.tasks.pages_in(shop.channel.id, request.id) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"created_at": 2**52},
        {"working_since": -1},
        {"spend": Spend(1, 1, float("nan"))},
        {"spend": Spend(1, 10**400, 0)},
        {"spend": Spend(-1, 0, 1e308)},
        {"context_used": 10**400, "context_size": 1},
        {"ports": (70_000,)},
        {"changes": TaskChanges(added=-1)},
    ],
)
def test_a_record_with_a_number_out_of_range_is_not_read(fields):
    ada, dev = person(), person()
    good = record_by(dev.key, ada.key, "shop")

    def read(record):
        template = encryption.encrypt(record, dev.keys, [ada.key], ("d", record.slot))
        return TaskRecord.decrypt(dev.sign(template), ada.keys)

    assert (read(good), read(replace(good, **fields))) == (good, None)


@pytest.mark.parametrize("fields", [{"at": 2**50}, {"milliseconds": -1}, {"added": 10**400}])
def test_a_page_with_a_number_out_of_range_is_not_read(fields):
    ada, dev = person(), person()
    names = {"agent": dev.key, "owner": ada.key, "channel": "shop", "thread_root": None}
    page = ActivityPage(**names, turn="a", number=0, steps=(step(StepKind.EDIT, **fields),))
    assert ActivityPage.decrypt(dev.sign(page.encrypt(dev.keys, [])), ada.keys) is None


def test_a_runtimes_bad_number_or_a_files_bad_name_does_not_hide_a_task():
    ada, dev = person(), person()
    odd = {"spend": Spend(2, -5, float("nan")), "context_used": -1}
    record = record_by(dev.key, ada.key, "shop", **odd, changes=changing(ChangedFile("a\udcff")))
    read = TaskRecord.decrypt(dev.sign(record.encrypt(dev.keys, [])), ada.keys)
    assert (read.spend, read.context_used) == (Spend(2, 0, 0), 0)
    assert read.changes.files == (ChangedFile("a\ufffd"),)


@pytest.mark.parametrize(
    "name", ["a" * 30, "a" * 200, "🐝" * 4000, '"\n' * 500], ids=lambda name: str(len(name))
)
@pytest.mark.parametrize("count", [200, 2000])
def test_the_largest_record_fits_any_relays_frame(name, count):
    ada, dev = person(), person()
    readers = tuple(person().key for _ in range(60))
    files = [ChangedFile(f"{n}/{name}", added=n, line_marks="abcdef" * 15) for n in range(count)]
    text = name * 20
    changes = replace(changing(*files), undo=text, redo=text, conflicts=(name,) * count)
    texts = dict.fromkeys(("title", "reason", "doing", "branch", "model", "project_name"), text)
    record = record_by(
        *(dev.key, ada.key, "c" * 36),
        **texts,
        changes=changes,
        askers=readers,
        shared_with=readers,
        ports=tuple(range(1, 5000)),
        forwarded=dict.fromkeys(range(60_000, 65_000), 65_535),
    )

    event = agent_of(ada).sign(record.encrypt(dev.keys, readers))
    read = TaskRecord.decrypt(dev.sign(record.encrypt(dev.keys, readers)), ada.keys)

    assert len(msgspec.json.encode(["EVENT", "s" * 64, event])) <= 65_536
    assert read.changes.file_count == count and read.changes.files and read.changes.conflicts
    assert {each.line_marks for each in read.changes.files} <= {"", "abcdef" * 15}


def test_the_file_with_most_marks_loses_them_first():
    ada, dev = person(), person()
    small = [ChangedFile(f"{n:0100}", line_marks="abcdef") for n in range(150)]
    large = ChangedFile("lock", line_marks="abcdef" * 2850)
    record = record_by(dev.key, ada.key, "shop", changes=changing(large, *small))
    read = TaskRecord.decrypt(dev.sign(record.encrypt(dev.keys, [])), ada.keys)
    assert read.changes.files == (ChangedFile("lock"), *small)


async def test_pages_of_threads_that_are_not_open_are_dropped_and_fetched_again(shop, monkeypatch):
    monkeypatch.setattr(task_pages, "MAX_BYTES_ELSEWHERE", 50_000)
    ada, channel = shop.ada, shop.channel.id
    requests = [await ada.send(shop.channel, str(number)) for number in range(12)]
    await ada.tasks.load(channel, requests[0].id)
    for request in requests:
        await shop.dev.did(request, step(StepKind.COMMAND, "make", output="x" * 15_000))
    await fence(shop, ada)

    def held():
        return [n for n, x in enumerate(requests) if ada.state.tasks.pages_in(channel, x.id)]

    assert held() == [0, 10, 11]
    for request in requests[1:9]:
        await ada.tasks.load(channel, request.id)
    assert held() == [3, 4, 5, 6, 7, 8]
    await ada.tasks.load(channel, requests[0].id)
    assert 0 in held()


async def test_a_channel_with_no_agent_asks_for_no_tasks(shop, monkeypatch):
    ada, asked = shop.ada, []
    quiet = await ada.client.create_channel("quiet", private=False)
    query = ada.client.http.query
    monkeypatch.setattr(ada.client.http, "query", lambda *x: asked.extend(x) or query(*x))

    await ada.tasks.load(quiet.id, None)
    assert not any(records.LABEL in str(each.tags) for each in asked)
    await ada.tasks.load(shop.channel.id, None)
    assert any(records.LABEL in str(each.tags) for each in asked)


async def test_a_discarded_task_is_closed_though_another_agent_crashed_in_it(relay, shop):
    lep = await TaskAgent.join(relay, shop.ada, shop.channel, "Lep")
    request = await shop.ada.send(shop.channel, "go")
    record = await lep.begin(request, "go")
    await shop.dev.begin(request, "go", TaskState.DISCARDED, checkout=record.checkout)
    [task] = (await relay.workspace("Ada", shop.ada.identity)).state.tasks.all()
    assert (len(task.records), task.state) == (2, TaskState.DISCARDED)


async def test_a_diff_is_whole_and_the_latest_or_is_refused(shop):
    old = await shop.begin("go", diff=diff_of("a", "1", secrets.token_hex(100_000)))
    new = diff_of("a", "1", secrets.token_hex(40_000))
    record = await shop.dev.update(old, diff=new)
    assert await shop.ada.tasks.api.diff(old) == new.encode()
    with pytest.raises(DiffTooLarge, match=f"tasks diff {record.id[:8]}"):
        await shop.ada.tasks.api.diff(replace(record, changes=TaskChanges(9, 1)))


def overlaps(workspace):
    listed = workspace.state.tasks
    found = {x.title: {y.other.title: y.paths for y in listed.overlaps(x)} for x in listed.all()}
    return {title: others for title, others in found.items() if others}


async def test_tasks_overlap_where_they_change_the_same_lines(relay, shop):
    rex = await TaskAgent.join(relay, shop.bo, shop.bo.state.conversations[shop.channel.id], "Rex")
    cart = changing(ChangedFile("cart.py", line_marks="aaaaaabbbbbb"), ChangedFile("logo.png"))
    moved = ChangedFile("new.py", FileStatus.RENAMED, old_path="cart.py", line_marks="bbbbbb")
    await shop.begin("first", changes=cart)
    await shop.begin("moved", rex, changes=changing(moved))
    await shop.begin("whole", changes=changing(ChangedFile("logo.png", line_marks="cccccc")))
    await shop.begin("apart", changes=changing(ChangedFile("cart.py", line_marks="aaabbb")))
    await shop.begin("closed", changes=cart, state=TaskState.LANDED)
    await shop.begin("elsewhere", changes=cart, project="2" * 40)
    for title in ("no project", "none either"):
        await shop.begin(title, changes=cart, project="")
    await fence(shop, shop.ada)

    assert overlaps(shop.ada) == {
        "first": {"moved": ("cart.py",), "whole": ("logo.png",)},
        "moved": {"first": ("cart.py",)},
        "whole": {"first": ("logo.png",)},
    }


async def test_compared_tasks_and_a_job_with_its_own_task_do_not_overlap(shop):
    one, two = changing(ChangedFile("one")), changing(ChangedFile("two"))
    for title in ("small", "large"):
        await shop.begin(title, changes=one, comparison="c")
    whole = await shop.begin("whole", changes=two)
    for title in ("left", "right"):
        await shop.begin(title, changes=two, thread_root=whole.id)
    await fence(shop, shop.ada)
    assert overlaps(shop.ada) == {"left": {"right": ("two",)}, "right": {"left": ("two",)}}


async def test_the_other_thread_hears_when_an_overlap_begins_and_ends(shop):
    changes, heard = changing(ChangedFile("cart.py")), []
    first = await shop.begin("first", changes=changes)
    await fence(shop, shop.ada)
    assert overlaps(shop.ada) == {}
    shop.ada.state.listen(heard.append)

    second = await shop.begin("second", changes=changes)
    await until(lambda: overlaps(shop.ada))
    await shop.dev.update(second, title="renamed")
    await until(lambda: "renamed" in overlaps(shop.ada)["first"])
    await shop.dev.update(second, state=TaskState.DISCARDED)
    await until(lambda: not overlaps(shop.ada))

    assert heard.count(notifications.TaskChanged(shop.channel.id, first.id)) == 2
