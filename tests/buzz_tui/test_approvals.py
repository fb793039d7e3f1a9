"""Nothing is allowed before all of it has been shown, as it is."""

import pytest

from buzz_core.personas.model import Bundle, Persona
from buzz_core.protocol.agents.decisions import Decision
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal
from buzz_tui.commands import drafts
from buzz_tui.screens.studio.run_form import AllowCommandsScreen
from buzz_tui.widgets.common import consent_text
from tests.support.waiting import until
from tests.support.workflows import Flow, say

LONG = "git status" + "\n" * 60 + "touch X"


@pytest.fixture(autouse=True)
def no_reaction_time(monkeypatch):
    monkeypatch.setattr(consent_text, "REACTION_SECONDS", 0)


async def read_on(ada, key, last):
    for _ in range(20):
        await ada.picture()
        if last in ada.text:
            return
        await ada.press(key)
    pytest.fail(ada.text)


async def test_the_card_and_the_inbox_mark_what_is_hidden_and_say_who_asked_where(with_scout):
    async with with_scout() as ada:
        await ada.asks("echo a\r# note; touch X\necho \u200b#b " + "c" * 50 + " d")
        await ada.sees(
            "Asked by Bo in “tidy up”",
            "1│ echo a⟦CR⟧# note; touch X",
            "2│ echo ⟦U+200B⟧#b␣",
            " ↪ ccc",
        )
        await ada.press("ctrl+y")
        await ada.sees("Asked by Bo in # general", "echo a⟦CR⟧# note; touch X⟦LF⟧echo ⟦U+200B⟧")


async def test_a_long_request_is_allowed_only_after_every_row_was_in_view(with_scout):
    async with with_scout() as ada:
        request = await ada.asks(LONG, arguments='"env": {"PATH": "/planted"}')
        await ada.say(f"!allow {request.id}")
        await ada.sees("git status", "more rows to read  n deny")
        await ada.press("y", "end")
        await ada.sees("touch X", "/planted")
        await ada.picture()
        await ada.press("y")
        assert "y allow" not in ada.text and await ada.answers() == []
        await read_on(ada, "space", "y allow")
        await ada.answer("y")
        assert await ada.answers() == [Decision(request.agent, request.id, True)]


async def test_a_key_meant_for_something_else_allows_nothing(with_scout, monkeypatch):
    async with with_scout() as ada:
        await ada.asks("true")
        await ada.sees("^r review")
        await ada.press("shift+tab", "y", "escape", "escape", "ctrl+r")
        await ada.sees("y allow")
        await ada.type("say yes")
        await ada.sees("│ say yes", "^r review")

        monkeypatch.setattr(consent_text, "REACTION_SECONDS", 600)
        await ada.press("ctrl+r", "y")
        await ada.sees("│ say yesy")
        assert await ada.answers() == []


async def test_a_card_that_is_replaced_gives_up_the_keys(with_scout):
    async with with_scout() as ada:
        first = await ada.asks("true")
        await ada.sees("^r review")
        await ada.press("ctrl+r")
        await ada.sees("y allow")
        await ada.asks("touch X", id=first.id)
        await ada.sees("touch X", "^r review")
        await ada.press("y")
        await ada.sees("│ y ")
        assert await ada.answers() == []


async def test_the_review_key_acts_on_this_channel_and_a_workflow_is_read_whole(relay, with_scout):
    async with with_scout() as ada:
        await ada.asks("touch X")
        await ada.press("ctrl+n")
        await ada.say("other")
        await ada.sees("Message #other", "Scout asks in # general  ctrl+y inbox")
        assert "touch X" not in ada.text
        mine = ada.workspace
        ask = {"action": "request_approval", "from": mine.me, "message": f"a\r{LONG}"}
        place = mine.state.named("other").id
        flow = await Flow.save(relay, mine.identity, place, ask, say("Out"), on="webhook")
        await flow.workflow_api.trigger(flow.id)
        await ada.sees("Test needs your approval")
        await ada.press("ctrl+r")
        await ada.sees("a⟦CR⟧git status", "In # other. Set off by Ada", "space:")
        await ada.press("y")
        await read_on(ada, "space", "touch X")
        assert mine.state.workflow_approvals.waiting()
        await ada.answer("y")
        await ada.sees("Ada approved workflow")


async def test_a_packs_commands_are_allowed_only_after_all_were_shown(in_general):
    persona, answers = Persona(id="a", name="A", hooks={"on_start": "start.sh"}), []
    bundle = Bundle(personas=[persona], files={"start.sh": f"a\u2028{LONG}".encode()})
    async with in_general(size=(80, 24)) as ada:
        ada.run(lambda: ada.app.push_screen(AllowCommandsScreen(bundle), answers.append))
        await ada.sees("a⟦U+2028⟧git status", "more rows to read")
        await ada.press("y")
        await read_on(ada, "space", "y allow")
        assert "touch X" in ada.text and not answers
        await ada.press("y")
        await until(lambda: answers == [True])


async def test_a_draft_is_shown_whole_before_its_form(with_scout, bo):
    async with with_scout() as ada:
        proposal = Proposal(bo.general.id, display_name="Lep", system_prompt=f"a\U000e0041{LONG}")
        ada.run(
            drafts.review,
            ada.app.screen.room,
            AgentDraft("id", ada.workspace.state.people.agents()[0].key, proposal, 0),
        )
        await ada.sees("Scout drafted a new agent, Lep  in # general", "a⟦U+E0041⟧git status")
        await ada.press("enter")
        await read_on(ada, "space", "enter open it in the form")
        await ada.press("enter")
        await ada.sees("Scout drafted this")


async def test_the_review_key_acts_on_the_selected_message_before_the_card(with_scout):
    async with with_scout() as ada:
        await ada.asks("touch X")
        await ada.say("@Scout hello")
        await ada.sees("^r review", "Scout is offline  ctrl+r starts it")
        await ada.press("up", "ctrl+r")
        await ada.sees("Scout is kept on another machine")
        assert "n deny" not in ada.text
