import re

from buzz_tui.screens.workflows.examples import EXAMPLES
from tests.support.waiting import until

RELEASE = next(iter(EXAMPLES.values())).encode()


async def test_a_workflows_life(ada, buzz):
    async def run_is(status):
        return [x for x in (await buzz(f"workflows runs {it}")).json if x["status"] == status]

    await ada.create()
    create = "workflows create --channel room --yaml -"
    bad = await buzz(create, RELEASE.replace(b"send_message", b"shout"))
    assert bad.code == 1 and "Line 11" in bad.err
    assert "--yaml - < FILE" in (await buzz(create.removesuffix("-") + "release.yml")).err
    id_ = (await buzz(create, RELEASE)).json["workflow_id"]
    it, changed = f"--workflow {id_}", RELEASE.replace(b"Approved", b"Out")
    assert (await buzz(f"workflows update --channel room {it} --yaml -", changed)).json["accepted"]
    (row,) = (await buzz("workflows list --channel room")).json
    assert (row["workflow_id"], row["content"]) == (id_, changed.decode())
    run_id = (await buzz(f"""workflows trigger {it} --inputs '{{"text": "2.4"}}'""")).json["run_id"]
    (run,) = await until(lambda: run_is("waiting_approval"))
    granted = (await buzz(f"workflows approve --token {run['approval_token']}")).json
    assert (granted["status"], granted["run_id"]) == ("granted", run_id)
    await until(lambda: run_is("completed"))
    table = (await buzz(f"--format table workflows runs {it}")).out
    assert re.search(r"\n20\d\d-.* completed +2 of 2$", table)
    assert "ENABLED" in (await buzz("--format table workflows list --channel room")).out
    assert [x["content"] for x in (await buzz("messages get --channel room")).json] == ["Out: 2.4"]
    assert (await buzz(f"workflows delete {it}")).json["accepted"]
    assert (await buzz(f"workflows get {it}")).json is None
