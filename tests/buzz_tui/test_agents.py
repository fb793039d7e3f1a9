import pytest
from msgspec.structs import replace

from buzz_agents.config.settings import AgentLimits
from buzz_core.client.state.progress import ProgressState, progress_of
from buzz_core.nostr import to_npub
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.people.members import Role
from buzz_tui.storage.window_state import WindowState
from tests.support.agent import prompts_in
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e


async def make_scout(ada, folder, *, start=True):
    host = ada.app.context.agents
    scout = await host.create("Scout", "Watch", SCRIPTED_RUNTIME, folder, ada.panes.current)
    if start:
        await host.start(scout)
    await ada.sees(f"{'●' if start else '○'} Scout")
    return scout


async def test_the_line_under_a_message_follows_the_work_and_one_key_unblocks_it(
    in_general, tmp_path
):
    async with in_general() as ada:
        await ada.sees("ctrl+g adds an agent")
        await make_scout(ada, tmp_path, start=False)
        await ada.sees("@ names your agent")
        await ada.say("@Scout run true")
        await ada.sees("Scout is offline  ctrl+r starts it")
        await ada.press("ctrl+r")
        await ada.sees("Scout wants to run a command")
        await ada.say("@Scout fail badly")
        await ada.sees("Scout has it queued")
        assert "👀" not in ada.text and "💬" not in ada.text
        await ada.allow()
        await ada.sees("The owner said yes", "Scout failed  ctrl+r asks again")
        await ada.stops_seeing("wants to run")
        before = len(prompts_in(tmp_path))
        await ada.press("ctrl+r")
        await until(lambda: "fail badly" in "".join(prompts_in(tmp_path)[before:]))
        here = ada.panes.current
        assert [getattr(x, "message", None) and x.message.text for x in here.timeline()].count(
            "@Scout fail badly"
        ) == 1

        await ada.press("ctrl+n")
        await ada.say("other")
        await ada.sees("Message #other")
        scout = ada.workspace.state.people.agents()[0]
        await ada.say(f"nostr:{to_npub(scout.key)} hello")
        await ada.sees("Scout is not in this channel  ctrl+r adds it")
        await ada.press("ctrl+r")
        await ada.sees("Scout: You said:")


async def test_a_request_that_is_only_queued_can_be_cancelled(in_general, tmp_path):
    async with in_general() as ada:
        await make_scout(ada, tmp_path)
        await ada.say("@Scout hang")
        await until(lambda: prompts_in(tmp_path))
        await ada.say("@Scout hello")
        await ada.sees("Scout has it queued")
        await ada.press("up", "f8")
        await ada.sees("Cancel Scout's turn?")
        await ada.press("enter")
        await ada.stops_seeing("has it queued")


async def test_a_teammate_is_told_that_it_is_closed_until_the_owner_opens_it(
    in_general, relay, homes, tmp_path
):
    async with (
        in_general() as ada,
        window(homes("bo"), relay=relay.address.websocket, name="Bo") as bo,
    ):
        scout = await make_scout(ada, tmp_path)
        await bo.sees("Ada added Scout")
        await bo.say("@Scout hello")
        await bo.sees("Scout is closed to you  ctrl+r asks Ada", "I answer only my owner")
        await bo.press("ctrl+r")
        await bo.sees("@ Ada", "│ Could you let me talk to Scout?")
        await ada.press("f2", "w", "down")
        await ada.sees("Others can give it work")
        await ada.press("tab")
        await ada.say("bo")
        await ada.stops_seeing("Who may talk")
        await ada.sees("Selected people: Bo", "! Others can give it work")
        await ada.press("escape")
        await ada.sees("shared")
        bo.hit("ctrl+k", *"gen", "enter", *"@Scout again", "enter")
        await bo.sees("You said: again")
        await bo.say("@Scout run true")
        await bo.sees("Scout is waiting for Ada")
        direct = await bo.workspace.client.open_dm([scout.key])
        question = await bo.workspace.send(direct, "psst")
        assert (
            progress_of(bo.workspace.state, direct, direct.post(question.id))[0].state
            is ProgressState.CHANNELS_ONLY
        )


async def test_a_request_that_is_over_budget_or_orphaned_says_so_until_it_is_seen_to(
    in_general, tmp_path
):
    async with in_general() as ada:
        scout, host = await make_scout(ada, tmp_path), ada.app.context.agents
        await host.update(replace(scout, limits=AgentLimits(daily_turns=1)))
        await ada.say("@Scout one")
        await ada.sees("You said: one")
        await ada.say("@Scout two")
        await ada.sees("Scout has used its budget  ctrl+r raises it")
        await ada.press("ctrl+r")
        await ada.sees("Limits of Scout")
        await ada.press("tab")
        await ada.say("9")
        await ada.sees("You said: two")
        await ada.stops_seeing("has used its budget")
        await ada.say("@Scout hang")
        await ada.sees("Scout is working")
        await host.delete(host.get(scout.key))
        await ada.sees("Scout was deleted")


async def test_the_agents_screen_shows_the_work_and_commands_it(in_general, home, tmp_path):
    async with in_general() as ada:
        scout, host = await make_scout(ada, tmp_path), ada.app.context.agents
        other = await ada.workspace.client.create_channel("other", private=False)
        await ada.say("@Scout hello")
        await ada.sees("You said: hello")
        await ada.say("@Scout show")
        await until(lambda: len(prompts_in(tmp_path)) == 2)
        await ada.say("@Scout later")
        await ada.press("f2")
        await ada.sees("# general (working, 1 queued)", "today 1 turn · 100 tokens · $0.25")
        await ada.sees("[>] Read the log", "It may be the lock file.", "✓ $ tail ci.log")
        await ada.sees("stale pin\ufffd[2J", "+httpx 28")
        await ada.press("c")
        await ada.sees("idle", "cancelled", "· Edit pins.txt  no result")
        await ada.press("l")
        await ada.sees("The owner says !cancel")
        await ada.press("r")
        await ada.sees("The owner says !rotate")

        await ada.press("a")
        await ada.pick("Add Scout to", "other")
        await ada.pick("Scout's role there")
        await until(lambda: other.members.get(scout.key) is Role.BOT)

        await ada.press("b", "tab")
        await ada.say("many")
        await ada.sees("Turns takes a number")
        await ada.press("ctrl+u")
        await ada.say("2")
        await ada.stops_seeing("Limits of")
        await ada.sees("Budget    2 turns a day")
        await ada.press("e", "tab")
        await ada.type(" the builds")
        await until(
            lambda: WindowState(home, None).draft(f"job:{scout.key}").text == "Watch the builds"
        )
        await ada.press("escape", "e")
        await ada.sees("your unsaved draft", "Watch the builds")
        await ada.type("Lep")
        await ada.press("ctrl+s")
        await ada.stops_seeing("Edit Scout")
        await ada.sees("● Lep")
        assert host.get(scout.key).job == "Watch the builds"
        assert not ada.app.context.window_state.places_with_drafts()
        await ada.press("s")
        await ada.sees("○ Lep")
        assert host.to_resume() == []

        await ada.press("d")
        await ada.pick("Delete Lep?", "lep")
        await ada.sees("You have no agent yet")
        await until(lambda: scout.key not in other.members and not host.all())
        assert ada.workspace.state.people.gate_of(scout.key) == Gate(RespondTo.NOBODY)
