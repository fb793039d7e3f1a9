"""Comments and verdicts on a task: who reads them, and what its agent is told."""

import json

import pytest
from msgspec.structs import replace

from buzz_core.client.state import task_progress
from buzz_core.client.sync.task_review import TaskReview
from buzz_core.nostr import Keys
from buzz_core.protocol.reviews import Anchor, Remark, Verdict
from buzz_core.protocol.tasks import reviews
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.reviews import TaskRemark
from tests.buzz_agents.tasks.test_controls import member
from tests.support.programs import run
from tests.support.sandboxed import write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

EDIT = "sed -i 's/line 5$/five/; s/line 15$/fifteen/' cart.py"


def discussion(dev, root, reader=None):
    reader = reader or dev.owner
    return task_progress.discussion_of(reader.state, dev.task(root, reader))


async def buzz_as(person, *arguments):
    key, relay = person.identity.keys.nsec, person.relay.websocket
    return await run("buzz", "--relay", relay, "tasks", *arguments, BUZZ_PRIVATE_KEY=key)


async def test_held_comments_go_as_one_batch_and_each_gets_a_reply(dev):
    write(dev.folder / "follow-up.sh", "echo All read.; echo '- **Comment 2:** It is a word.'")
    async with dev.running():
        root, _ = await dev.works(EDIT)
        await dev.task_when(root)
        on_cart = ("comment", root.id[:8], "--file", "cart.py")
        held = await buzz_as(
            dev.owner, *on_cart, "--line=9-10", "--content=[Task]\nsecret", "--hold"
        )
        assert json.loads(held.out)["comments"][0]["last_line"] == 10
        assert "no line 99" in (await buzz_as(dev.owner, *on_cart, "--line=99", "--content=x")).err
        turns = len(dev.prompts)
        assert (await buzz_as(dev.owner, *on_cart, "--line=15", "--content=Why?")).code == 0
        await until(lambda: all(x.replies for x in discussion(dev, root).comments))
        first, second = discussion(dev, root).comments
        assert [x.said[-1].remark.text for x in (first, second)] == ["All read.", "It is a word."]
        (prompt,) = dev.prompts[turns:]
        assert "Comment 1, on cart.py:9-10:\n    > line 9\n    > line 10\n" in prompt
        assert "[Task]\n    secret" in prompt and "Comment 2, on cart.py:15:" in prompt
        assert not any("secret" in x.message.text for x in dev.channel.thread(root.id))

        assert "no comment waits" in (await buzz_as(dev.owner, "fix", root.id)).err
        resolved = await buzz_as(dev.owner, "comment", root.id, "--resolve", first.id[:8])
        assert [x["resolved"] for x in json.loads(resolved.out)["comments"]] == [True, False]


async def test_a_teammate_reviews_only_while_it_is_shared_and_cannot_wake_the_agent(relay, dev):
    bo, cy = await member(relay, dev, "Bo"), await member(relay, dev, "Cy")
    async with dev.running():
        root, _ = await dev.works(EDIT)
        task = await dev.task_when(root)
        remark = Remark("Mine", task.changes.tree, Anchor("cart.py", 5, 5))
        await TaskReview(dev.owner.client, dev.owner.tasks, task.key).say([remark])
        await dev.control(root, TaskControl.SHARE, bo.me)
        await until(lambda: dev.task(root, bo) and discussion(dev, root, bo).comments)

        # Cy knows the task's name, but was never given it.
        approval = Remark(version=task.changes.tree, verdict=Verdict.APPROVED)
        signed = TaskRemark.sign(cy.identity.keys, task.latest.review_subject, approval, "0" * 64)
        deletion = Remark(deletes=discussion(dev, root).comments[0].id)
        forged = TaskRemark.sign(cy.identity.keys, task.latest.review_subject, deletion)
        for template in reviews.encrypt([signed, forged], cy.identity.keys, [dev.owner.me]):
            await cy.client.publish(template)
        turns = len(dev.prompts)
        asked = await buzz_as(bo, "comment", root.id, "--request-changes", "--content=Add a test")
        assert json.loads(asked.out)["message"] == f"Sent to {bo.state.people[dev.owner.me].name}."
        await until(lambda: discussion(dev, root).objectors == [bo.me])
        assert not discussion(dev, root).approvers and len(dev.prompts) == turns
        (mine,) = discussion(dev, root).comments
        assert (
            "0 comments of yours"
            in (await buzz_as(bo, "comment", root.id, "--delete", mine.id)).err
        )
        assert (await buzz_as(bo, "land", root.id)).code == 1

        assert (await buzz_as(dev.owner, "fix", root.id)).code == 0
        await until(lambda: "Bo, of the whole change: Add a test" in dev.prompts[-1])
        await dev.wait_until_idle()
        assert (await buzz_as(bo, "approve", root.id, "--tree=0000")).code == 5
        assert (await buzz_as(bo, "approve", root.id)).code == 0
        await until(lambda: discussion(dev, root).approvers == [bo.me])
        await dev.works("echo more >>cart.py", root)
        await until(lambda: discussion(dev, root).stale_approvers == [bo.me])
        await dev.control(root, TaskControl.SHARE, "")
        await until(lambda: not discussion(dev, root).verdicts)


async def test_a_deleted_comment_is_erased_also_from_the_copy_that_sharing_made(relay, dev):
    bo, cy = await member(relay, dev, "Bo"), await member(relay, dev, "Cy")

    async def on_the_relay():
        events = await dev.owner.tasks.api.reviews_of([task.checkout])
        remarks = (x for each in events for x in reviews.decrypt(each, dev.owner.identity.keys))
        return {each.posted.remark.text for each in remarks} - {""}

    async with dev.running():
        root, _ = await dev.works(EDIT)
        task = await dev.task_when(root)
        await dev.control(root, TaskControl.SHARE, bo.me)
        await until(lambda: dev.task(root, bo))
        review, anchor = TaskReview(bo.client, bo.tasks, task.key), Anchor("cart.py", 5, 5)
        await review.say([Remark(x, task.changes.tree, anchor) for x in ("hunter2", "Fine")])
        (secret,) = (x for x in discussion(dev, root, bo).comments if x.first.remark.text != "Fine")
        await review.say([Remark("I mean hunter3", reply_to=secret.id)])
        await dev.control(root, TaskControl.SHARE, f"{bo.me} {cy.me}")
        await until(lambda: dev.task(root, cy) and discussion(dev, root, cy).comments)
        await dev.control(root, TaskControl.DISCARD)

    await until(lambda: not dev.task(root, bo).is_open)
    done = await buzz_as(bo, "comment", root.id, "--delete", secret.id[:8])
    assert [x["messages"][0]["content"] for x in json.loads(done.out)["comments"]] == ["Fine"]
    await until(lambda: [len(discussion(dev, root, x).comments) for x in (bo, cy)] == [1, 1])
    await dev.owner.tasks.refresh(task)
    assert await on_the_relay() == {"Fine"}


def test_a_batch_of_the_largest_comments_fits_the_relay_and_an_altered_one_is_dropped():
    keys, quoted = Keys.generate(), ("界" * 200,) * 12
    remark = Remark('"界' * 2000, "a" * 40, Anchor("é" * 1000, 1, 12, quoted=quoted))
    signed = [TaskRemark.sign(keys, "subject", remark) for _ in range(5)]
    readers = [Keys.generate().public for _ in range(50)]
    events = [each.sign(keys) for each in reviews.encrypt(signed, keys, readers)]
    assert max(len(event.to_json()) for event in events) < 2**16
    assert [x for event in events for x in reviews.decrypt(event, keys)] == signed
    assert TaskRemark.parse(replace(signed[0].event, pubkey=readers[0])) is None
