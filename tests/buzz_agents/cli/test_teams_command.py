import json
import shlex

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.buzz_core.personas.sync_example import Site
from tests.support.programs import run, unused_port

SCOUT = ".claude/agents/scout.md"


@pytest.fixture
def site(tmp_path):
    (site := Site(tmp_path / "project")).spec()
    return site


@pytest.fixture
def teams(site, monkeypatch):
    """It runs in the project, with no relay and no key."""
    monkeypatch.chdir(site.root)
    monkeypatch.setenv("BUZZ_SKILLS_URL", f"http://127.0.0.1:{unused_port()}/skills")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def call(line, form="json", **variables):
        return run("buzz", "--format", form, "teams", *shlex.split(line), **variables)

    return call


async def test_sync_writes_once_and_then_skips(site, teams, monkeypatch):
    monkeypatch.chdir(site.root / ".agent-teams/agents")
    first = (await teams("sync")).json
    assert first["written"] and {"path": SCOUT, "action": "create"} in first["changes"]
    before = site.snapshot()
    assert (await teams("sync", "table")).out == "4 skip\n"
    assert site.snapshot() == before and "You are the Scout agent." in site.claude()


async def test_a_dry_run_shows_diffs_and_writes_nothing(site, teams):
    site.sync()
    site.spec(expertise=["maps"])
    before = site.snapshot()
    shown = (await teams("sync --dry-run", "table")).out
    assert f"update {SCOUT}" in shown and "\n+- maps\n" in shown
    assert shown.endswith("2 update, 2 skip. Nothing was written.\n")
    result = (await teams("sync --dry-run")).json
    assert not result["written"] and "+- maps" in result["changes"][0]["diff"]
    assert site.snapshot() == before


async def test_check_fails_until_all_is_as_sync_would_have_it(site, teams):
    stale = await teams("sync --check")
    assert stale.code == 1 and "4 files are out of date. Run `buzz teams sync`." in stale.complaint
    assert not site.has(SCOUT)
    site.sync()
    assert (await teams("sync --check")).json["counts"]["skip"] == 4
    site.write(SCOUT, "Mine.")
    kept = await teams("sync --check", "table")
    assert kept.code == 1 and f"keep   {SCOUT}  A person wrote" in kept.out
    assert "1 file is out of date. For each `keep`" in kept.complaint


async def test_delegation_in_a_circle_is_neither_synced_nor_converted(site, teams):
    site.spec("lead", handoffs={"delegates_to": ["scout"]})
    site.spec(handoffs={"delegates_to": ["lead"]})
    wanted = "scout.yml:4: handoffs.delegates_to: Delegation goes in a circle: scout → lead → scout"
    for refused in (await teams("sync"), await run("buzz", "personas", "show", ".")):
        assert refused.code == 1 and wanted in refused.complaint
    assert site.agents() == []


async def test_project_names_another_folder_which_must_have_specs(site, teams, tmp_path):
    (other := Site(tmp_path / "other one")).spec("pilot")
    assert (await teams(f"sync --project '{other.root}'")).json["written"]
    assert (other.agents(), site.agents()) == (["pilot"], [])
    assert "has no .agent-teams folder" in (await teams("sync --project nowhere")).complaint


async def test_every_bad_spec_is_named_after_the_rest_is_written(site, teams):
    site.own("agents/a.yml", "id: a\nname: [")
    site.own("agents/b.yml", "id: b\nname: B\ndescription: Bad\nrole: boss\n")
    result = await teams("sync", "table")
    assert result.code == 1 and site.agents() == ["scout"]
    assert "agents/a.yml:" in result.err and "agents/b.yml:4: role: “boss”" in result.err


@pytest.mark.parametrize("line", ["sync", "use all"])
async def test_a_newer_state_is_refused_untouched(site, teams, line):
    site.own("sync-state.json", '{"format": 2}')
    before = site.snapshot()
    assert "Upgrade buzz-tui" in (await teams(line)).complaint
    assert site.snapshot() == before


async def test_teams_are_listed_and_one_is_chosen(site, teams):
    site.spec("pilot")
    for id_, member in (("air", "pilot"), ("land", "scout")):
        site.own(f"teams/{id_}.yml", {"id": id_, "name": id_.title(), "agents": [member]})
    assert (await teams("use air")).json == {"team": "air"}
    assert (await teams("list")).json == [
        {"team": "air", "name": "Air", "active": True, "agents": ["pilot"]},
        {"team": "land", "name": "Land", "active": False, "agents": ["scout"]},
    ]
    assert (await teams("sync")).json["team"] == "air" and site.agents() == ["pilot"]
    assert "This project has: air, land." in (await teams("use sea")).complaint
    assert (await teams("use all")).json == {"team": None}
    assert len(site.load().members()) == 2


async def test_an_installed_skill_is_listed_beside_the_registry_s(site, teams):
    site.write("skills.registry.yml", {"skills": {"git": {"security_level": "safe"}}})
    site.write("kit/pdf/SKILL.md", "---\ndescription: Splits pages\n---\nSplit it.")
    assert (await teams("install kit pdf")).json == {"installed": "pdf"}
    assert [row["skill"] for row in (await teams("skills")).json] == ["git", "pdf"]
    site.own("skills/bad/SKILL.md", b"\xff")
    found = await teams("skills --query PAGES")
    assert [row["skill"] for row in json.loads(found.out)] == ["pdf"]
    assert "bad/SKILL.md:1: It is not UTF-8" in found.err


async def test_the_catalogue_is_searched(teams):
    async def answer(request):
        rows = [{"id": id_, "source": str(request.url.origin())} for id_ in ("pdf", "sheets")]
        return web.json_response({"data": rows})

    (app := web.Application()).router.add_get("/", answer)
    async with Server(app, host="127.0.0.1") as server:
        found = await teams(
            "skills --catalogue --query pdf", BUZZ_SKILLS_URL=str(server.make_url("/"))
        )
    assert found.json == [{"skill": "pdf", "installs": 0, "description": ""}]


@pytest.mark.parametrize("line", ["skills --catalogue", "install pdf"])
async def test_a_catalogue_that_is_down_is_one_plain_line(teams, line):
    assert "cannot be reached. Try later" in (await teams(line, "table")).complaint


async def test_route_ranks_the_team_with_reasons(site, teams, monkeypatch):
    spec = "id: forms\nname: Forms\nrole: worker\ndescription: Builds forms\n"
    routing = "routing: {keywords: [form], paths: [web/**]}"
    (site.root / ".agent-teams/agents/forms.yml").write_text(spec + routing)
    (site.root / "web").mkdir()
    (site.root / "web/a.ts").touch()
    monkeypatch.chdir(site.root / "web")
    reasons = [
        {"points": 25, "reason": "Its files (web/**) include web/a.ts."},
        {"points": 20, "reason": "Its topics include “form”."},
    ]
    assert (await teams("route 'two forms' --file a.ts")).json == {
        "to": ["forms"],
        "verdict": "To Forms.",
        "ranking": [{"agent": "forms", "score": 45, "reasons": reasons}],
    }
    table = (await teams("route forms", "table")).out
    assert table == "To Forms.\n  20  forms: Its topics include “form”.\n"
    assert (await teams("route lunch")).json["to"] == []
