"""`buzz channels create --template`."""

import json

import pytest

from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.personas import TeamRecord
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.people.members import AddPolicy
from tests.support.relay import agent_of

RELEASE = {
    "id": "1",
    "name": "Release",
    "description": "Shipping",
    "channel_type": "forum",
    "visibility": "private",
    "canvas_template": "# {channel.name}, from {template.name}",
    "agents": {"personas": [{"personaId": "scout"}], "teams": [{"teamId": "review"}]},
}


@pytest.fixture
def create(buzz, tmp_path):
    path = tmp_path / "templates.json"

    def call(flags="", templates=(RELEASE, {"name": "Later", "channel_type": "board"}), **more):
        path.write_text(json.dumps(templates, indent=1), encoding="utf-8-sig", newline="\r\n")
        line = f"channels create --name v2 --template release --templates-file {path} {flags}"
        return buzz(line, **more)

    return call


@pytest.fixture
def hire(relay, ada):
    async def call(persona, owner=ada, **fields):
        agent = await relay.peer(agent_of(owner.identity))
        await agent.publish(profiles.describe(persona))
        gate = Gate(RespondTo.ANYONE)
        await owner.publish(directory.record(agent.key, persona, gate, persona=persona, **fields))
        return agent

    return call


async def test_a_template_gives_settings_a_canvas_and_agents(buzz, create, ada, hire, relay):
    team = TeamRecord("Review", None, None, ["scout", "lep", "shy", "gone"])
    await ada.publish(team.save("review", None))
    scout, retired, shy = await hire("scout"), await hire("lep"), await hire("shy")
    await hire("gone", deleted=True)
    await hire("scout", owner=await relay.peer())
    await buzz(f"agents archive {retired.key}")
    await shy.publish(members.set_add_policy(AddPolicy.NOBODY))

    created = await create("--type stream")
    assert created.code == 0 and "“shy” was not added" in created.err
    report = json.loads(created.out)
    (failure,) = report.pop("member_failures")
    assert (failure["persona_id"], "refused" in failure["error"]) == ("shy", True)
    assert report == {
        "status": "partial",
        "channel_id": report["channel_id"],
        "template": "Release",
        "canvas_applied": True,
        "members_added": [{"persona_id": "scout", "pubkey": scout.key}],
        "skipped": [
            {"persona_id": "lep", "reason": "all instances archived"},
            {"persona_id": "gone", "reason": "no live instances"},
        ],
        "archived_excluded": [{"persona_id": "lep", "pubkey": retired.key}],
    }
    (found,) = (await buzz("channels search --query v2")).json
    settings = [found[name] for name in ("channel_type", "visibility", "about")]
    assert settings == ["stream", "private", "Shipping"]
    assert (await buzz("canvas get --channel v2")).out == "# v2, from Release\n"
    assert {"pubkey": scout.key, "role": "bot"} in (
        await buzz("channels members --channel v2")
    ).json


async def test_doubt_about_a_template_makes_no_channel(buzz, create, ada, hire, tmp_path):
    assert "team “review” is not on this relay" in (await create()).complaint
    await ada.publish(TeamRecord("Review", None, None, []).save("review", None))
    first, _ = await hire("scout"), await hire("scout")
    assert first.key in (await create(who=first.identity)).complaint
    assert "The file has: Other" in (await create(templates=[{"name": "Other"}])).complaint
    assert "no list of templates" in (await create(templates={})).complaint
    assert "visibility" in (await create(templates=[RELEASE | {"visibility": "secret"}])).complaint
    nowhere = {"HOME": str(tmp_path), "XDG_DATA_HOME": ""}
    missing = await buzz("channels create --name v2 --template x", **nowhere)
    assert "Give --templates-file" in missing.complaint
    assert (await buzz("channels list")).json == []
