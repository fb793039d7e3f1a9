"""Commands that work from a sandbox in their own way, or say why they cannot."""

import json

from tests.support.git import project_on


async def test_a_sandbox_reads_the_default_branch_and_cannot_change_it(
    relay, owner, channel, sandbox, tmp_path
):
    await project_on(relay, tmp_path / "app", owner, await channel("code"))
    state = (await sandbox.buzz("repos default-branch get --id app")).json
    assert state == {"branch": "main", "head": "refs/heads/main", "manifest": None}
    refused = await sandbox.buzz("repos default-branch set --id app --branch main")
    assert "Ask a person who maintains" in refused.complaint
    asked = await sandbox.buzz("projects add-channel --home-channel code --name more")
    assert "Ask your owner" in asked.complaint


async def test_a_sandbox_makes_a_channel_from_a_template_and_restores_its_canvas(sandbox, tmp_path):
    path = tmp_path / "templates.json"
    path.write_text(json.dumps([{"name": "Plan", "canvas_template": "First"}]))
    made = await sandbox.buzz(f"channels create --name v2 --template Plan --templates-file {path}")
    assert made.json["canvas_applied"]
    await sandbox.buzz("canvas set --channel v2 --content Second")
    _, first = (await sandbox.buzz("canvas history --channel v2")).json
    await sandbox.buzz(f"canvas restore --channel v2 --revision {first['event_id']}")
    assert (await sandbox.buzz("canvas get --channel v2")).out == "First\n"
