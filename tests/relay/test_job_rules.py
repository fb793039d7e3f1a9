import time
from functools import partial

import pytest
from msgspec.structs import replace

from buzz_core.nostr import Filter, Template
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job, JobRequest, JobState
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import JOB_KINDS, Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from tests.support.relay import agent_of, running_relay
from tests.support.waiting import until


class Room:
    @classmethod
    async def open(cls, relay):
        room = cls()
        room.admin, room.asker, room.owner, room.other = [await relay.peer() for _ in range(4)]
        room.worker = await relay.peer(agent_of(room.owner.identity))
        room.id = await room.admin.create(private=True)
        for peer in (room.asker, room.owner, room.other, room.worker):
            await room.admin.publish(members.add(room.id, peer.key, Role.MEMBER))
        return room

    def request(self, parent=None, **fields):
        usual = {"channel": self.id, "assignee": self.worker.key, "task": "Do it"}
        return JobRequest(**usual | fields, parent=parent and parent.id).template()

    async def job(self, parent=None, **fields):
        by = self.worker if parent else self.asker
        return Job(await by.publish(self.request(parent, **fields)))

    async def jobs(self):
        return jobs.build_trees(
            await self.admin.read(Filter(kinds=JOB_KINDS, tags={"h": [self.id]}))
        )


@pytest.fixture
async def room(relay):
    return await Room.open(relay)


async def test_a_tree_is_three_deep_and_ten_wide_and_only_assignees_grow_it(room, relay):
    root = await room.job()
    assert "only the assignee" in await room.asker.refusal(room.request(root))
    children = [await room.job(root) for _ in range(10)]
    assert ("e", root.id, "", "parent") in children[0].request.tags
    await room.worker.publish(children[1].update(Kind.JOB_CANCEL))
    assert "at most 10 children" in await room.worker.refusal(room.request(root))
    assert "already cancelled" in await room.worker.refusal(room.request(children[1]))
    grandchild = await room.job(children[0])
    assert "at most 3 deep" in await room.worker.refusal(room.request(grandchild))
    for undo in (messages.retract(children[2].id), messages.moderate(room.id, children[2].id)):
        assert "cancel the job" in await room.worker.refusal(undo)

    assert "cancel the job" in await room.admin.refusal(messages.moderate(room.id, root.id))
    await room.admin.publish(messages.moderate(room.id, children[1].id))

    elsewhere = await room.worker.create("elsewhere")
    foreign = await room.worker.publish(messages.post(elsewhere, "Private"))
    for thread in ("junk", foreign.id):
        assert "thread is not in this channel" in await room.asker.refusal(
            room.request(thread=thread)
        )
    bare = Template(Kind.JOB_CANCEL, "", (("h", room.id), ("e",)))
    assert "job not found" in await room.asker.refusal(bare)
    assert "not found" in await room.worker.refusal(room.request(children[0], channel=elsewhere))
    outsider = await relay.peer()
    assert "cannot post" in await room.asker.refusal(room.request(assignee=outsider.key))
    assert "not a channel member" in await outsider.refusal(room.request())
    assert await outsider.read(Filter(kinds=JOB_KINDS)) == []
    for tags in ((), (("p", room.worker.key), ("p", room.other.key))):
        bad = Template(Kind.JOB_REQUEST, "x", (("h", room.id), *tags))
        assert "exactly one assignee" in await room.asker.refusal(bad)


async def test_only_its_assignee_works_on_a_job_and_it_ends_once(room):
    job = await room.job()
    for kind in (Kind.JOB_ACCEPTED, Kind.JOB_PROGRESS, Kind.JOB_RESULT, Kind.JOB_ERROR):
        for peer in (room.asker, room.admin, room.owner):
            assert "only the assignee" in await peer.refusal(job.update(kind))
    await room.worker.publish(job.update(Kind.JOB_ACCEPTED))
    assert "already accepted" in await room.worker.refusal(job.update(Kind.JOB_ACCEPTED))
    child = await room.job(job)
    assert "open children" in await room.worker.refusal(job.update(Kind.JOB_RESULT))
    for each in (child, job):
        await room.worker.publish(each.update(Kind.JOB_RESULT, "Done", ["a.py"]))
    assert "already done" in await room.worker.refusal(job.update(Kind.JOB_ERROR))
    assert "already done" in await room.asker.refusal(job.update(Kind.JOB_CANCEL))
    late = partial(job.update, Kind.JOB_PROGRESS, spend=Spend(1, 100, 0.5))
    assert "already done" in await room.worker.refusal(late("More"))
    assert "only the assignee" in await room.asker.refusal(late())
    await room.worker.publish(late())
    done = (await room.jobs())[job.id]
    assert (done.files, done.final_text, done.spend.cost) == (["a.py"], "Done", 0.5)


async def test_who_may_cancel_and_that_an_end_takes_all_below_with_it(room, relay):
    for peer, kind in (
        *((each, Kind.JOB_CANCEL) for each in (room.asker, room.owner, room.admin)),
        (room.worker, Kind.JOB_ERROR),
    ):
        root = await room.job()
        done, child = await room.job(root), await room.job(root)
        await room.worker.publish(done.update(Kind.JOB_RESULT))
        await room.job(child)
        for outsider in (room.other, room.worker):
            assert "may cancel" in await outsider.refusal(root.update(Kind.JOB_CANCEL))
        await peer.publish(root.update(kind))
        _, *below = (job for _, job in (await room.jobs())[root.id].walk())
        assert [job.state for job in below] == [
            JobState.DONE,
            JobState.CANCELLED,
            JobState.CANCELLED,
        ]
        assert below[-1].ending.pubkey == relay.key


async def test_silence_fails_a_job_after_a_restart_too_but_not_one_that_waits(tmp_path):
    async with running_relay(tmp_path) as relay:
        room = await Room.open(relay)
        parent = await room.job(timeout=3)
        child, endless = await room.job(parent), await room.job()
        silent = await room.job(timeout=4)
    async with running_relay(tmp_path) as relay:
        room.admin, worker = [await relay.peer(x.identity) for x in (room.admin, room.worker)]
        errors = Filter(kinds=[Kind.JOB_ERROR], tags={"h": [room.id]})
        id_, _ = await room.admin.subscribe(errors)
        await room.admin.expect("EVENT", id_)
        found = await room.jobs()
        assert "not taken up for 4 seconds" in found[silent.id].final_text
        assert found[parent.id].state is JobState.WAITING
        await worker.publish(child.update(Kind.JOB_RESULT))
        await room.admin.expect("EVENT", id_)
        found = await room.jobs()
        assert (found[parent.id].state, found[endless.id].state) == (
            JobState.FAILED,
            JobState.WAITING,
        )


async def test_a_job_behind_many_newer_ones_times_out_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("relay.store.jobs._PAGE", 2)
    async with running_relay(tmp_path) as relay:
        room = await Room.open(relay)
        earlier = replace(room.request(timeout=1), created_at=int(time.time()) - 60)
        silent = await room.asker.publish(earlier)
        for number in range(5):
            job = await room.job(task=f"Part {number}")
            await room.worker.publish(job.update(Kind.JOB_RESULT))
    async with running_relay(tmp_path) as relay:
        room.admin = await relay.peer(room.admin.identity)

        async def has_failed():
            return (await room.jobs())[silent.id].state is JobState.FAILED

        await until(has_failed)
