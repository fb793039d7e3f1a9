"""What needs me: each thing once, until it is settled."""

import json
import time

import pytest

from buzz_core.client.state.needs import NeedKind
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Template, nip44
from buzz_core.protocol.agents.approvals import ApprovalKind
from buzz_core.protocol.chat import messages, reminders
from buzz_core.protocol.chat.links import MessageLink, link_to
from buzz_core.protocol.chat.messages import RequestStatus, Thread
from buzz_core.protocol.chat.preferences import MUTES
from buzz_core.protocol.reviews import Remark, Verdict
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.protocol.tasks.reviews import TaskRemark
from tests.support.asking import Asker
from tests.support.tasks import TaskAgent, diff_of
from tests.support.waiting import until


@pytest.fixture
async def team(relay):
    ada, bo = await relay.workspace("Ada"), await relay.workspace("Bo")
    for each in (ada, bo):
        each.shop = await each.client.create_or_join("shop")
        await each.load(each.shop)
    await until(lambda: bo.me in ada.shop.members and ada.me in bo.shop.members)
    return ada, bo


def listed(workspace):
    return [f"{need.kind}: {need.who} {need.what}".strip() for need in workspace.needs.all()]


async def lists(workspace, *lines):
    await until(lambda: listed(workspace) == list(lines), lambda: listed(workspace))
    return workspace.needs.all()


async def test_a_task_is_listed_once_whatever_it_waits_for(relay, team):
    ada, bo = team
    dev = await TaskAgent.join(relay, ada, ada.shop)
    request = await ada.send(ada.shop, "@Dev add codes")
    record = await dev.begin(request, "add codes", TaskState.NEEDS_YOU)
    asker = Asker(dev.client.http, ada.me)
    question = await asker.asks(request, "Which codes?", kind=ApprovalKind.QUESTION)
    await until(ada.state.tasks.all)
    (need,) = await lists(ada, "question: Dev has a question")
    with pytest.raises(InvalidInput, match="until you answer"):
        await ada.inbox_actions.dismiss(need)
    await ada.decide(question, allow=False)
    await lists(ada)

    await dev.say(request, "@Ada done")
    await dev.update(record, state=TaskState.READY, diff=diff_of("cart.py", "a", "b"))
    await until(ada.shop.unread)
    (need,) = await lists(ada, "review: Dev has 1 file to review")
    await bo.send(bo.shop, "nice", request.id)
    await bo.send(bo.shop, "@Ada very nice", request.id)
    await lists(ada, "review: Dev has 1 file to review", "mention: Bo mentioned you, with 1 more")

    await ada.inbox_actions.dismiss(need)
    await lists(ada, "mention: Bo mentioned you, with 1 more")
    elsewhere = await relay.workspace("Ada", ada.identity)
    await until(elsewhere.state.tasks.all)
    await lists(elsewhere, "mention: Bo mentioned you, with 1 more")
    ada.mark_read(ada.shop)
    await dev.update(record, diff=diff_of("cart.py", "a", "c"))
    await lists(ada, "review: Dev has 1 file to review")

    await dev.update(record, state=TaskState.FAILED, reason="The model is down.")
    (need,) = await lists(ada, "failure: Dev failed at a task")
    assert need.text == "add codes · The model is down."
    await dev.update(record, state=TaskState.WORKING)
    await lists(ada)
    await dev.stop()
    (need,) = await lists(ada, "failure: Dev is stopped, with work to do")
    assert need.may_pass


async def test_a_shared_task_waits_for_my_verdict_on_that_version(relay, team):
    ada, bo = team
    dev = await TaskAgent.join(relay, ada, ada.shop)
    request = await ada.send(ada.shop, "@Dev add codes")
    shared = {"diff": diff_of("cart.py", "a", "b"), "shared_with": (bo.me,)}
    record = await dev.begin(request, "add codes", TaskState.READY, **shared)
    (need,) = await lists(bo, "review: Ada shared a task for your review")
    approval = Remark(verdict=Verdict.APPROVED, version=record.changes.tree)
    await bo.tasks.pass_on(
        need.subject, [TaskRemark.sign(bo.identity.keys, record.review_subject, approval, "0" * 64)]
    )
    await lists(bo)
    later = await relay.workspace("Bo", bo.identity)
    await later.wait_for_first_sync()
    assert later.state.tasks.all() and listed(later) == []
    await dev.update(record, diff=diff_of("cart.py", "a", "c"))
    await lists(bo, "review: Ada shared a task for your review")


async def test_a_failure_with_no_task_and_a_muted_channel(relay, team):
    ada, bo = team
    dev = await TaskAgent.join(relay, ada, ada.shop)
    request = await ada.send(ada.shop, "@Dev hello")
    failure = messages.post(ada.shop.id, "No model", thread=Thread.under(request.id))
    await dev.client.publish(messages.as_notice(failure, RequestStatus.FAILED))
    await lists(ada, "failure: Dev could not answer")
    ada.preferences.change(MUTES, ada.shop.id, is_set=True)
    await bo.send(bo.shop, "@Ada look")
    (need,) = await lists(ada, "mention: Bo mentioned you")
    assert need.is_silent


async def test_a_snoozed_message_returns_as_a_reminder_that_buzz_can_read(team):
    ada, bo = team
    message = await bo.send(bo.shop, "@Ada look")
    (need,) = await lists(ada, "mention: Bo mentioned you")
    await ada.inbox_actions.snooze(need, int(time.time()) + 3600)
    await lists(ada)
    (event,) = await ada.client.http.query(reminders.of(ada.me))
    key = nip44.conversation_key(ada.identity.keys, ada.me)
    target = {"eventId": message.id, "channelId": message.channel, "preview": "@Ada look"}
    assert json.loads(nip44.decrypt(event.content, key)) == {
        "status": "pending",
        "target": target | {"authorPubkey": bo.me},
    }

    (reminder,) = ada.state.reminders.to_come(time.time())
    await ada.inbox_actions.snooze(ada.needs.of_reminder(reminder), int(time.time()) + 1)
    (need,) = await lists(ada, "reminder: Reminder of Bo's message")
    await ada.inbox_actions.dismiss(need)
    await lists(ada)
    (event,) = await ada.client.http.query(reminders.of(ada.me))
    assert event.value("not_before") is None and int(event.value("expiration")) > time.time()
    assert json.loads(nip44.decrypt(event.content, key))["status"] == "done"


async def test_only_a_pending_reminder_of_another_app_is_listed(team):
    ada, _ = team
    for slot, content in enumerate(
        [
            {"status": "done", "note": "x"},
            {"status": "pending"},
            [],
            {"note": "rent", "status": "pending"},
        ]
    ):
        text = nip44.encrypt_json(content, ada.identity.keys, ada.me)
        await ada.client.publish(Template(30300, text, (("d", str(slot)), ("not_before", "0"))))
    (need,) = await lists(ada, "reminder: Reminder")
    assert (need.kind, need.text) == (NeedKind.REMINDER, "rent")


async def test_links_in_each_of_buzzs_forms(team):
    ada, _ = team
    root = await ada.send(ada.shop, "first")
    reply, channel = await ada.send(ada.shop, "second", root.id), ada.shop.id
    assert link_to(reply) == f"buzz://message?channel={channel}&id={reply.id}&thread={root.id}"
    text = (
        f"See ({link_to(reply)}), <buzz://channel/{channel.upper()}/{root.id}> and "
        f"buzz://channel/{channel}. Not buzz://message?channel={channel} or buzz://channel/1/2"
    )
    assert MessageLink.all_in(text) == [(channel, reply.id), (channel, root.id), (channel, None)]


async def test_nothing_of_a_snoozed_thread_returns_but_its_reminder(team):
    ada, bo = team
    root = await bo.send(bo.shop, "@Ada one")
    last = await bo.send(bo.shop, "@Ada two", root.id)
    (need,) = await lists(ada, "mention: Bo mentioned you, with 1 more")
    await ada.inbox_actions.snooze(need, int(time.time()))
    await lists(ada, "reminder: Reminder of Bo's message")
    await bo.delete(bo.shop, last)
    await until(lambda: len(ada.shop.unread()) == 1)
    assert listed(ada) == ["reminder: Reminder of Bo's message"]


async def test_a_snoozed_task_returns_as_itself_and_a_closed_one_leaves_nothing(relay, team):
    ada, _ = team
    dev = await TaskAgent.join(relay, ada, ada.shop)
    request = await ada.send(ada.shop, "@Dev add codes")
    await dev.say(request, "Done")
    record = await dev.begin(request, "add codes", TaskState.READY, diff=diff_of("a.py", "a", "b"))
    (need,) = await lists(ada, "review: Dev has 1 file to review")
    await ada.inbox_actions.snooze(need, int(time.time()))
    (back,) = await lists(ada, "review: Dev has 1 file to review")
    assert back.id != need.id
    await dev.update(record, state=TaskState.LANDED)
    await lists(ada)
    later = await relay.workspace("Ada", ada.identity)
    await later.wait_for_first_sync()
    assert later.state.named("shop").unread() and listed(later) == []


async def test_what_i_marked_unread_is_listed_but_not_sent_to_me(team):
    ada, bo = team
    await bo.send(bo.shop, "@Ada look")
    (need,) = await lists(ada, "mention: Bo mentioned you")
    ada.mark_read(ada.shop)
    ada.mark_unread(ada.shop, need.subject)
    assert [need.is_silent, *(x.is_silent for x in ada.needs.all())] == [False, True]
