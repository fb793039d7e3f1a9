import shlex

import pytest

from tests.support.git import git
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.waiting import until
from tests.support.window import window


@pytest.mark.e2e
async def test_one_command_makes_an_agent_that_another_profile_can_mention(homes, relay, tmp_path):
    async def buzz(*arguments):
        return await run("buzz", "--as-me", f"--relay={relay.address}", "agents", *arguments)

    async with window(homes("home"), relay=relay.address.websocket, name="Ada") as ada:
        await ada.sees("Message #general")
    bo = await relay.workspace("Bo")
    general = await bo.client.create_or_join("general")
    flags = ("--name=Scout", "--job=Watch", "--channel=general", f"--folder={tmp_path}")
    made = (
        await buzz("create", *flags, f"--runtime={shlex.join(SCRIPTED_RUNTIME)}", "--allow=Bo")
    ).json
    assert (made["running"], made["channels"], len(made["warnings"])) == (True, [general.id], 1)
    await until(
        lambda: made["pubkey"] in general.members and bo.state.people.gate_of(made["pubkey"])
    )
    await bo.send(general, "@Scout hello")
    assert (await until(general.unread))[0].text.strip() == "You said: hello"

    assert (await buzz("stop", "scout")).json["running"] is False
    assert "Online at" in (await buzz("logs", "Scout")).out
    await buzz("start", "Scout")
    assert (await buzz("logs", "Scout")).out.count("Online at") == 2
    assert [(each["name"], each["running"]) for each in (await buzz("list")).json] == [
        ("Scout", True)
    ]
    assert "Yours: Scout" in (await buzz("start", "Lep")).err
    assert "is taken" in (await buzz("create", *flags, "--runtime=true")).err
    assert "Bo is taken" in (await buzz("create", *flags, "--name=Bo", "--runtime=true")).err
    as_agent = await run(
        "buzz", f"--relay={relay.address}", "agents", "list", BUZZ_PRIVATE_KEY="01" * 32
    )
    assert (as_agent.code, "--as-me" in as_agent.err) == (1, True)


async def test_an_agent_is_given_tasks_or_works_in_place(homes, relay, tmp_path):
    async def buzz(*arguments):
        return await run("buzz", "--as-me", f"--relay={relay.address}", "agents", *arguments)

    async def chosen(*arguments):
        row = (await buzz(*arguments)).json
        return row["works_in"], row["limits"]["agents"]

    async with window(homes("home"), relay=relay.address.websocket, name="Ada") as ada:
        await ada.sees("Message #general")
    (shop := tmp_path / "shop").mkdir()
    create = ("create", "--job=Work", "--channel=general", "--runtime=true", "--no-start")
    create += (f"--folder={shop}",)

    assert await chosen(*create, "--name=Dev") == ("place", 3)
    assert "in no git repository" in (await buzz("work-in", "Dev", "tasks")).complaint
    await git(shop, "init")
    assert await chosen(*create, "--name=Lep", "--tasks-at-once=5") == ("tasks", 5)
    assert await chosen(*create, "--name=Ops", "--work-in=place") == ("place", 3)
    assert await chosen("work-in", "Ops", "tasks", "--tasks-at-once=2") == ("tasks", 2)
    assert await chosen("work-in", "Lep", "place") == ("place", 5)
