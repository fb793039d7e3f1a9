"""`buzz repos kept`, and the opt-in for agents."""

from tests.support.git import project_on
from tests.support.relay import agent_of


async def test_a_branch_is_listed_restored_and_dropped(buzz, relay, ada, tmp_path):
    project = await project_on(relay, tmp_path / "work", ada)
    tip = await project.commit()
    await project.push(ada, "main")
    await buzz("repos protect set --id app --ref refs/heads/main --agents-may-force")
    agent = await relay.peer(agent_of(ada.identity))
    assert (await project.push(agent, "+main~:main")).code == 0

    (kept,) = (await buzz("repos kept list --id app")).json
    assert (kept["commit"], kept["actor"]) == (tip, agent.key)
    table = (await buzz("--format table repos kept list --id app --ref main")).out
    assert table.splitlines()[1].split()[:4] == [kept["id"], "main", tip[:8], "forced"]
    restored = await buzz(f"repos kept restore --id app --kept {kept['id']} --branch old")
    assert restored.json == [{"restored": "refs/heads/old", "commit": tip}]

    assert "Give one of" in (await buzz("repos kept drop --id app")).complaint
    assert "nothing is kept" in (await buzz("repos kept drop --id app --ref mian")).complaint
    dropped = await buzz("repos kept drop --id app --ref main")
    assert "still in old" in dropped.err and kept["id"] in dropped.out
    assert (await buzz("repos kept list --id app")).json == []
