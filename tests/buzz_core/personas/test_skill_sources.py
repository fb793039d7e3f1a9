import os
import subprocess
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from buzz_core.errors import BuzzError, InvalidInput, NotFound, StorageError, Unreachable
from buzz_core.personas.skills import installer
from tests.buzz_core.personas.sync_example import Site
from tests.support.programs import unused_port
from tests.support.samples import sample

PDF = "---\nname: pdf\ndescription: Splits: and joins\n---\nSplit it.\n"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


@pytest.fixture(autouse=True)
async def mock(monkeypatch, tmp_path):
    """The catalogue, on loopback. Git takes its address for a folder, and may use nothing else."""
    state = SimpleNamespace(answer=lambda: web.json_response({"data": []}), queries=[])

    async def answer(request):
        state.queries.append(request.query_string)
        return state.answer()

    (app := web.Application()).router.add_get("/skills", answer)
    async with Server(app, host="127.0.0.1") as server:
        state.base = f"http://127.0.0.1:{server.port}"
        state.lists = lambda *rows: setattr(
            state, "answer", lambda: web.json_response({"data": rows})
        )
        (config := tmp_path / "gitconfig").write_text(
            f'[url "{tmp_path.as_uri()}/"]\ninsteadOf = {state.base}/acme/\n'
            f"insteadOf = http://ada:made-up@127.0.0.1:{server.port}/acme/\n"
            "[user]\nname = Ada\nemail = ada@example.com\n"
        )
        monkeypatch.setenv("BUZZ_SKILLS_URL", f"{state.base}/skills")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
        yield state


@pytest.fixture
def source(tmp_path):
    source = Site(tmp_path / "kit")
    source.write("skills/pdf/SKILL.md", PDF)
    source.write("skills/pdf/bin/split", "#!/bin/sh\n")
    source.write("skills/sheets/SKILL.md", "---\nname: Spread Sheets\n---\nSum it.\n")
    source.write("node_modules/other/SKILL.md", "Not ours.")
    return source


@pytest.fixture
def url(source, mock):
    for line in ("init -q -b main", "add .", "commit -q -m Start"):
        subprocess.run(["git", *line.split()], cwd=source.root, check=True)
    return f"{mock.base}/acme/kit"


def install(site, source, name=""):
    return installer.install(site.load(), str(source), name, pytest.fail)


def test_the_public_registry_gives_each_skill_s_card(site):
    site.write("skills.registry.yml", sample("agent-teams/skills.registry.yml"))
    loaded = site.load()
    skill = loaded.skills["file_delete"]
    assert (skill.title, skill.category) == ("File Delete", "file_operations")
    assert (skill.security_level, skill.roles, loaded.problems) == ("elevated", ["worker"], [])


def test_a_registry_skill_is_described_and_its_cautions_are_noted(site):
    old = {
        "description": "Ships it",
        "deprecated": True,
        "deprecated_by": "new",
        "requires_role": ["router"],
        "conflicts_with": ["safe"],
        "implies": ["git"],
        "requires_technologies": ["go"],
    }
    safe = {"requires_technologies": ["react"]}
    site.write("skills.registry.yml", {"skills": {"old": old, "safe": safe}})
    site.own("project.profile.yml", {"technologies": ["React"]})
    site.spec(skills=["old", "safe"])
    assert [note.removeprefix("scout: old ") for note in site.sync().notes] == [
        *("is deprecated; use new.", "is meant for a router.", "conflicts with safe."),
        *("goes with git.", "needs go."),
    ]
    assert "### old\n\nShips it" in site.claude()


def test_a_bad_registry_entry_does_not_hide_the_rest(site):
    site.write("skills.registry.yml", "skills:\n  a:\n    security_level: huge\n  b: {name: B}\n")
    loaded = site.load()
    assert list(loaded.skills) == ["b"]
    assert str(loaded.problems[0]).startswith("skills.registry.yml:3: skills.a.security_level")


async def test_a_skill_from_a_folder_reaches_the_agents(site, source, mock):
    assert await install(site, source.root / "skills/pdf") == "pdf"
    assert site.load().skills["pdf"].description == "Splits: and joins"
    site.spec(skills=["pdf"])
    site.sync()
    assert "Split it." in site.claude() and mock.queries == []
    assert os.access(site.root / ".claude/skills/pdf/bin/split", os.X_OK)


async def test_a_skill_that_is_there_is_not_overwritten(site, source):
    site.own("skills/pdf/SKILL.md", "Mine.")
    with pytest.raises(InvalidInput, match="skills/pdf already"):
        await install(site, source.root, "pdf")
    assert site.read(".agent-teams/skills/pdf/SKILL.md") == "Mine."


async def test_one_of_several_is_named_by_its_folder_or_its_own_name(site, source):
    with pytest.raises(InvalidInput, match=r"Say which .*: pdf, sheets$"):
        await install(site, source.root)
    assert await install(site, source.root, "PDF") == "pdf"
    assert await install(site, source.root, "spread-sheets") == "spread-sheets"


async def test_the_only_skill_does_not_stand_in_for_another_that_was_named(site, tmp_path):
    (source := Site(tmp_path / "one")).write("skills/pdf/SKILL.md", PDF)
    with pytest.raises(InvalidInput, match="Say which"):
        await install(site, source.root, "sheets")
    assert await install(site, source.root) == "pdf"


async def test_a_skill_at_the_top_wins_and_its_name_cannot_be_a_path(site, source):
    source.write("skill.md", "\ufeff---\r\nName: ../../Top\r\n---\r\nHi")
    assert await install(site, source.root) == "top"
    assert list(site.load().skills) == ["top"]


async def test_a_link_out_of_the_source_is_refused(site, source, tmp_path):
    (tmp_path / "private").write_text("Private.")
    source.link("skills/pdf/notes", tmp_path / "private")
    with pytest.raises(InvalidInput, match="leads out"):
        await install(site, source.root, "pdf")
    assert site.snapshot() == {}


async def test_nothing_is_installed_through_a_link_out_of_the_project(site, source, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    site.link(".agent-teams/skills", outside)
    with pytest.raises(StorageError, match="outside the project"):
        await install(site, source.root, "pdf")
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize(
    ("tail", "name"),
    [("", "pdf"), ("/tree/main/skills/pdf", ""), ("/blob/main/skills/pdf/SKILL.md", "")],
)
async def test_a_skill_comes_from_a_git_url_or_a_page_within_one(site, url, tail, name):
    assert await install(site, url + tail, name) == "pdf"
    assert site.read(".agent-teams/skills/pdf/SKILL.md") == PDF
    assert len(site.snapshot()) == 2


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        ("-gone", "could not be fetched"),
        ("/tree/nope/skills", "could not be fetched"),
        ("/tree/main/docs", "no SKILL.md"),
        ("/tree/main/../..", "leads out of its repository"),
    ],
)
async def test_a_wrong_url_is_explained_without_its_login(site, url, tail, words):
    with pytest.raises(BuzzError, match=words) as raised:
        await install(site, url.replace("://", "://ada:made-up@") + tail)
    assert "made-up" not in str(raised.value) and site.snapshot() == {}


async def test_the_catalogue_is_filtered_here_with_the_most_installed_first(mock):
    there = f"{mock.base}/acme/kit"
    mock.lists(
        {"skillId": "pdf", "installs": 5, "githubUrl": there},
        {"id": "scan", "description": "Reads a PDF", "stars": 9, "source": there},
        {"id": "print", "tags": ["pdf"], "source": there},
        {"id": "sheets", "installs": 99, "source": there},
        {"id": "pdf-on-disk", "source": "file:///nowhere"},
        "not an entry",
    )
    assert [offer.id for offer in await installer.catalogue("Pdf")] == ["scan", "pdf", "print"]
    assert mock.queries == ["limit=500"]


async def test_a_skill_comes_from_the_catalogue_by_its_id(site, mock, url):
    mock.lists({"skillId": "pdf", "githubUrl": url})
    assert await install(site, "pdf") == "pdf"
    assert site.read(".agent-teams/skills/pdf/SKILL.md") == PDF
    with pytest.raises(NotFound, match="no skill “sheets”"):
        await install(site, "sheets")


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ({"status": 503}, "cannot be reached"),
        ({"text": "<html>Sign in</html>"}, "did not answer with a list of skills"),
        ({"text": '{"data": 3}'}, "did not answer with a list of skills"),
    ],
)
async def test_a_catalogue_that_fails_is_a_plain_message(mock, response, words):
    mock.answer = lambda: web.Response(**response)
    with pytest.raises(Unreachable, match=words):
        await installer.catalogue()


async def test_a_catalogue_that_is_down_is_a_plain_message(monkeypatch):
    monkeypatch.setenv("BUZZ_SKILLS_URL", f"http://127.0.0.1:{unused_port()}/skills")
    with pytest.raises(Unreachable, match=r"cannot be reached\. Try later, or install from a"):
        await installer.catalogue()
