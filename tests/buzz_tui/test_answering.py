"""A card's four answers, the card that follows, and what an answer leaves behind."""

import pytest

from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.protocol.agents.approvals import ApprovalKind, ApprovalStatus, FileChange, Scope
from buzz_core.protocol.agents.decisions import Decision
from buzz_core.protocol.agents.directory import QUEUED
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.messages import RequestStatus, Thread
from buzz_tui.widgets.common import consent_text
from tests.support.asking import Asker
from tests.support.waiting import until

PYTEST = {"is_command": True, "permits": (Permit(PermitKind.PROGRAM, "pytest"),)}
DIFF = "@@ -41,2 +41,2 @@\n def total(net):\n-    return net\n+    return net\u200b * 2\nstray\n"


@pytest.fixture(autouse=True)
def no_reaction_time(monkeypatch):
    monkeypatch.setattr(consent_text, "REACTION_SECONDS", 0)


def rules_of(ada):
    return ApprovalApi(ada.workspace.client.http).rules()


async def posts_notice(ada):
    notice = messages.post(ada.root.channel, "I need my owner", thread=Thread.under(ada.root.id))
    await ada.scout.http.publish(messages.as_notice(notice, RequestStatus.ASKING))
    await ada.scout.http.publish(reactions.react(ada.root.id, QUEUED))


async def test_an_edit_is_a_diff_a_new_file_is_code_and_a_command_is_a_command(with_scout):
    async with with_scout((100, 36)) as ada:
        changes = (FileChange("cart.py", DIFF), FileChange("new.go", new_text="a\n\tb\n"))
        await ada.asks("cart.py\nnew.go", changes=changes)
        await ada.asks("pytest -k cart", **PYTEST)
        await ada.asks("pip needs it", permits=(Permit(PermitKind.HOST, "example.org"),))
        await ada.sees("Scout wants to edit 2 files")
        await ada.press("ctrl+r")
        await ada.sees(
            *("41 41   def total(net):", "42    -     return net", "42 +     return net⟦U+200B⟧"),
            *("stray", "new.go (new)", "2│ ⟦TAB⟧b", "y allow  n deny"),
        )
        await ada.answer("y")
        await ada.sees("$ pytest -k cart", "Scout may run pytest …", "t in thread  a always")
        await ada.answer("y")
        await ada.sees("Scout wants to reach example.org", "pip needs it")


async def test_each_answer_is_one_key_and_leaves_a_line_that_outlasts_a_restart(
    with_scout, in_general
):
    lines = (
        "✓ Allowed pytest a",
        "✓ Allowed to run pytest … · this thread",
        "✓ Allowed to run pytest … · always",
        "✗ Denied pytest d",
        "✗ Denied pytest e · “too slow”",
    )
    async with with_scout() as ada:
        await ada.sees("tidy up")
        await ada.press("ctrl+t")
        for letter, key in zip("abcd", "ytan", strict=True):
            await ada.asks(f"pytest {letter}", **PYTEST)  # Only now, as in a turn.
            await ada.sees(f"$ pytest {letter}")
            if letter == "a":
                await ada.press("ctrl+r")
            await ada.answer(key)
        await ada.asks("pytest e", **PYTEST)
        await ada.sees("$ pytest e", "tab reason")
        await ada.press("tab")
        await ada.say("too slow")
        await ada.sees(*lines)
        assert "repl" not in ada.text
        assert {x.thread_root for x in await rules_of(ada)} == {ada.root.id, None}
        given = {each.approval_id: each for each in await ada.answers()}
        for request in ada.workspace.state.approvals.open():
            answer = given[request.id]
            outcome = ApprovalStatus.ALLOWED if answer.allows else ApprovalStatus.DENIED
            await ada.scout.record(request, outcome=outcome, scope=answer.scope)
    async with in_general(size=(80, 24)) as ada:
        await ada.click("tidy up", times=2)
        await ada.sees(*lines)
        assert [*map(ada.where, lines)] == sorted(map(ada.where, lines))


@pytest.mark.parametrize("typed", ["thanks", "and", "no", "yy", "yyyyyy", "just a", "gate"])
async def test_typing_into_the_next_card_answers_nothing_and_is_kept(with_scout, typed):
    async with with_scout() as ada:
        first, _ = await ada.asks("pytest a", **PYTEST), await ada.asks("pytest b", **PYTEST)
        await ada.allow()
        await ada.sees("$ pytest b", "y allow")
        await ada.type(typed)
        await ada.sees(f"│ {typed} ", "^r review")
        assert await ada.answers() == [Decision(first.agent, first.id, True)]
        assert await rules_of(ada) == []


async def test_no_card_takes_the_keys_from_a_user_who_has_moved_on(with_scout, monkeypatch):
    async with with_scout() as ada:
        await ada.asks("pytest a", **PYTEST)
        await ada.allow()
        await ada.type("so")
        await ada.asks("pytest b", **PYTEST)
        await ada.sees("$ pytest b", "^r review")
        await ada.press("ctrl+r")
        await ada.sees("a always")
        ada.hit("a", "escape")
        await ada.sees("^r review")
        await ada.allow()
        monkeypatch.setattr(consent_text, "REACTION_SECONDS", 600)
        await ada.asks("pytest c", **PYTEST)
        await ada.sees("$ pytest c", "n deny")
        await ada.press("n")  # Typed ahead.
        await ada.sees("│ son ")
        assert [(x.allows, x.scope) for x in await ada.answers()] == [(True, Scope.ONCE)] * 2


async def test_a_question_that_follows_waits_for_enter_before_its_form_opens(with_scout):
    async with with_scout() as ada:
        await ada.asks("true")
        await ada.asks("Go on?", kind=ApprovalKind.QUESTION)
        await ada.allow()
        await ada.sees("enter answer  n decline")
        await ada.press("enter")
        await ada.sees("f8 decline")


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_a_request_is_announced_once_and_answers_are_not_chat(with_scout, bo, size):
    async with with_scout(size) as ada:
        await ada.asks("pytest", **PYTEST)
        await posts_notice(ada)
        typed = messages.post(bo.general.id, "!allow abcde", thread=Thread.under(ada.root.id))
        await ada.workspace.client.publish(typed)
        await bo.send(bo.general, "last")
        for keys in ((), ("up", "up", "enter")):
            await ada.sees("last", "Scout wants to run")
            await ada.press(*keys)
            await ada.picture()
            assert ada.text.count("Scout") == ada.text.count("added Scout") + 3  # Sidebar and card.
            assert not {"approval", "asks", "owner", "abcde", "reply", "queued"} & {*ada.words}
        assert [x.message.text for x in ada.workspace.inbox.items()] == []
        assert bo.general.post(ada.root.id).reply_count == 0 and bo.general.unread() == []


async def test_another_member_sees_that_the_agent_waits_for_its_owner(relay, bo, in_general):
    async with in_general() as ada:
        ada.scout = await Asker.join(relay, bo, bo.general)
        ada.root = await bo.send(bo.general, "tidy up")
        await posts_notice(ada)
        await ada.sees("Scout is waiting for Bo")
        assert "reply" not in ada.words


async def test_a_request_waits_through_restarts_until_any_machine_answers_it(
    relay, with_scout, in_general
):
    async with with_scout() as ada:
        scout, identity = ada.scout, ada.workspace.identity
        request = await ada.asks("pytest", asked_at=1)
        await posts_notice(ada)
    elsewhere = ApprovalApi(await relay.http_client(identity))
    async with in_general() as ada:
        await ada.sees("Scout wants to run")
        await elsewhere.decide(request, allow=True)
        await ada.sees("Scout will go on when it starts  ctrl+r starts it")
        await ada.stops_seeing("Scout wants to run")
    async with in_general() as ada:
        await ada.sees("Scout will go on")
        assert len(ada.workspace.needs.all()) == 0 and len(await scout.answers()) == 1


async def test_a_denial_can_be_typed_and_a_dm_has_its_line_in_place(with_scout):
    async with with_scout() as ada:
        await ada.say("/dm Scout")
        await ada.sees("Message Scout")
        question = await ada.workspace.send(ada.panes.current, "clean up")
        request = await ada.scout.asks(question, "rm -r build", is_command=True)
        await ada.sees("$ rm -r build")
        await ada.say(f"!deny {request.public_id}")
        await ada.sees("✗ Denied rm -r build")
        assert ada.where("clean up")[1] < ada.where("✗ Denied")[1] and "!deny" not in ada.text
        assert await ada.answers() == [Decision(request.agent, request.id, False)]


async def test_rules_are_added_listed_and_revoked(with_scout):
    async with with_scout() as ada:
        await ada.sees("Scout")
        await ada.say("/rules")
        await ada.sees("No rules yet")
        await ada.press("n")
        await ada.sees("Always permit Scout")
        await ada.press("enter")
        await ada.say("https://Example.org")
        await ada.sees("Give a host as example.org")
        await ada.press("ctrl+u")
        await ada.say("Example.org:443")
        await ada.sees("Scout may reach example.org", "everywhere · since Today")
        await ada.press("escape", "f2")
        await ada.sees("Your agents")
        await ada.press("p")
        await ada.sees("Rules of Scout", "d revoke")
        await ada.press("d")
        await ada.sees("Revoked: Scout may reach example.org")
        assert await rules_of(ada) == []
        await ada.press("u")
        await ada.sees("everywhere")
        await until(lambda: rules_of(ada))
