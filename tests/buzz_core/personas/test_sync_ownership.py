import json

import pytest

from buzz_core.errors import Conflict, StorageError
from tests.buzz_core.personas.sync_example import EVERY_TARGET, Site, actions, reason

SCOUT, STATE = ".claude/agents/scout.md", ".agent-teams/sync-state.json"
BEGIN, END = "<!-- buzz teams sync: begin -->", "<!-- buzz teams sync: end -->"
SHARED = ["AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    return folder


def test_a_file_is_created_skipped_updated_and_deleted_as_its_spec_changes(site):
    spec = site.spec()
    assert actions(site.sync())[SCOUT] == "create"
    assert set(actions(site.plan()).values()) == {"skip"} and site.plan().unsynced() == set()
    site.spec(expertise=["maps"])
    assert site.plan().unsynced() == {"scout"}
    assert actions(site.sync())[SCOUT] == "update" and "- maps" in site.claude()
    spec.unlink()
    assert set(actions(site.sync()).values()) == {"delete"}
    assert list(site.snapshot()) == [site.root / STATE]


def test_a_person_s_agents_are_neither_overwritten_nor_deleted(site):
    spec = site.spec()
    site.write(SCOUT, "Mine.")
    site.write(".github/agents/other.agent.md", "Also mine.")
    assert "A person wrote" in reason(site.sync(), SCOUT)
    assert "You are the Scout agent." in site.copilot()
    spec.unlink()
    site.sync()
    assert (site.claude(), site.copilot("other")) == ("Mine.", "Also mine.")


def test_a_generated_file_that_a_person_changed_is_theirs(site):
    spec = site.spec()
    site.sync()
    site.write(SCOUT, edited := site.claude() + "Be kind.\n")
    site.spec(expertise=["maps"])
    assert actions(site.sync())[SCOUT] == "keep"
    spec.unlink()
    assert site.sync().notes == [f"{SCOUT} is no longer synced. It stays, as a person changed it."]
    assert site.claude() == edited
    (site.root / SCOUT).unlink()
    site.sync()
    assert json.loads(site.read(STATE))["files"] == {}


def test_a_skill_that_a_person_had_copied_is_not_deleted(site):
    site.own("skills/pdf/SKILL.md", "Split it.")
    site.write(".claude/skills/pdf/SKILL.md", "Split it.")
    site.spec(skills=["pdf"])
    site.sync()
    site.spec()
    site.sync()
    assert site.has(".claude/skills/pdf/SKILL.md") and not site.has(".github/skills/pdf")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: "\ufeff" + text,
        str.rstrip,
    ],
    ids=["crlf", "cr", "trailing spaces", "bom", "no final newline"],
)
def test_what_git_and_editors_do_to_a_file_is_not_an_edit(site, resave):
    site.spec()
    site.sync()
    for path in (SCOUT, "CLAUDE.md"):
        site.write(path, resave(site.read(path)))
    assert set(actions(site.plan()).values()) == {"skip"}
    site.spec(description="Draws maps")
    site.sync()
    for path in (SCOUT, "CLAUDE.md"):
        assert "Draws maps" in site.read(path) and "Finds things" not in site.read(path)


@pytest.mark.parametrize("path", SHARED)
@pytest.mark.parametrize(
    "mine", ["# Mine\n", "\ufeff# Mine\r\n\r\nToo\r\n", f"`{BEGIN}`, `{END}`\n"]
)
def test_a_shared_file_gains_a_block_and_loses_only_that(site, path, mine):
    site.write(path, mine)
    spec = site.spec(targets=EVERY_TARGET)
    site.sync()
    assert site.read(path).startswith(mine) and "`scout` (worker)" in site.read(path)
    assert site.read(path).count("\r\n") in (0, site.read(path).count("\n"))
    spec.unlink()
    site.sync()
    assert site.read(path) == mine


def test_the_block_is_updated_between_a_person_s_words(site):
    site.spec()
    site.sync()
    block = site.read("CLAUDE.md")
    site.write("CLAUDE.md", f"Above\n{block}Below")
    site.spec(description="Draws maps")
    site.sync()
    assert site.read("CLAUDE.md") == f"Above\n{block.replace('Finds things', 'Draws maps')}Below"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("## Agents", "## Our agents"), "A person changed our block"),
        (lambda text: text.replace("sync: end", "SYNC: END"), "A person changed our block"),
        (lambda text: text.replace(END, "My notes"), "not one pair"),
        (lambda text: text + text, "not one pair"),
        (lambda text: text.encode("utf-16"), "Save it as UTF-8"),
        (lambda text: f"Café\n{text}".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_a_shared_file_in_doubt_is_kept_with_the_cause(site, change, words):
    site.spec()
    site.sync()
    before = (file := site.write("CLAUDE.md", change(site.read("CLAUDE.md")))).read_bytes()
    site.spec(description="Draws maps")
    assert words in reason(site.sync(), "CLAUDE.md")
    assert file.read_bytes() == before


def test_marks_that_sync_never_wrote_do_not_make_a_block_its_own(site):
    site.spec()
    site.write("CLAUDE.md", mine := f"```\n{BEGIN}\nAn example\n{END}\n```\n")
    assert actions(site.sync())["CLAUDE.md"] == "keep" and site.read("CLAUDE.md") == mine


def test_a_mark_in_a_context_pack_does_not_end_the_block(site):
    site.spec()
    site.own("context-packs/notes.md", f"Before\n{END}\nAfter")
    site.sync()
    assert site.read("CLAUDE.md").count(END) == 1
    assert actions(site.plan())["CLAUDE.md"] == "skip"


@pytest.mark.parametrize(("link", "file"), [("CLAUDE.md", "AGENTS.md"), ("AGENTS.md", "CLAUDE.md")])
def test_two_root_files_that_are_one_get_one_block_whatever_the_targets(site, link, file):
    site.write(file, "# Mine\n")
    site.link(link, file)
    for targets in (["claude_code"], EVERY_TARGET, ["claude_code"], ["codex"], EVERY_TARGET):
        site.spec(targets=targets)
        assert "keep" not in actions(site.sync()).values()
        assert site.read(file).startswith("# Mine\n") and site.read(file).count(END) == 1
    assert (site.root / link).is_symlink()


@pytest.mark.parametrize(
    ("link", "path"),
    [(".claude", SCOUT), (SCOUT, SCOUT), ("CLAUDE.md", "CLAUDE.md"), (".mcp.json", ".mcp.json")],
)
def test_nothing_is_written_through_a_link_that_leaves_the_project(site, outside, link, path):
    site.spec(mcpServers=[{"id": "db", "command": "db"}])
    site.link(link, outside if link == ".claude" else outside / "file")
    assert "leads out of the project" in reason(site.sync(), path)
    assert list(outside.iterdir()) == []


def test_a_link_into_the_repository_s_own_folder_is_not_followed(site):
    site.spec()
    site.write(".git/config", "[core]\n")
    site.link("CLAUDE.md", ".git/config")
    assert actions(site.sync())["CLAUDE.md"] == "keep" and site.read(".git/config") == "[core]\n"


def test_a_file_that_a_person_moved_and_linked_to_is_not_deleted(site):
    spec = site.spec()
    site.sync()
    (site.root / SCOUT).rename(site.root / "scout.md")
    site.link(SCOUT, "../../scout.md")
    spec.unlink()
    site.sync()
    assert "You are the Scout agent." in site.read("scout.md")


def test_skills_that_are_linked_to_their_source_are_never_deleted(site):
    site.own("skills/pdf/SKILL.md", "Split it.")
    site.link(".claude/skills", "../.agent-teams/skills")
    for skills in (["pdf"], []):
        site.spec(skills=skills)
        site.sync()
        assert site.read(".agent-teams/skills/pdf/SKILL.md") == "Split it."


def test_things_in_the_way_are_kept_and_the_rest_is_written(site):
    site.spec(targets=EVERY_TARGET)
    site.write(".codex", "")
    site.write(f"{SCOUT}/notes", "Mine.")
    site.link("AGENTS.md", "AGENTS.md")
    plan = site.sync()
    assert "where its folder should be" in reason(plan, ".codex/agents/scout.toml")
    assert "not a plain file" in reason(plan, SCOUT)
    assert "cannot be read" in reason(plan, "AGENTS.md")
    assert "You are the Scout agent." in site.copilot()


@pytest.mark.parametrize("id_", ["../../../outside/x", "a/b", "a\\b", ".."])
def test_an_id_that_is_a_path_is_refused(site, outside, id_):
    site.spec(id=id_)
    plan = site.sync()
    assert [problem.field for problem in plan.project.problems] == ["id"]
    assert (plan.changes, list(outside.iterdir())) == ([], [])


def test_a_source_that_is_a_link_out_of_the_project_is_not_read(site, outside):
    (outside / "private.md").write_text("Private.")
    site.spec(skills=["../../outside"], context_packs=["private", "../../../outside/private"])
    site.link(".agent-teams/context-packs/private.md", outside / "private.md")
    plan = site.sync()
    assert "leads out" in str(plan.project.problems[0])
    assert not any(b"Private." in change.new for change in plan.changes)


def test_a_state_that_lists_other_files_cannot_get_them_deleted(site, outside):
    site.spec()
    site.sync()
    state, paths = json.loads(site.read(STATE)), ["README.md", ".claude/agents/../../../outside/x"]
    for path in paths:
        site.write(path, site.claude())
        state["files"][path] = state["files"][SCOUT]
    site.write(STATE, json.dumps(state))
    site.sync()
    assert all(map(site.has, paths))


def test_the_state_is_not_written_through_a_link(site):
    site.spec()
    site.write("package.json", '{"name": "mine"}')
    site.link(STATE, "../package.json")
    with pytest.raises(StorageError, match="Remove the link"):
        site.sync()
    assert site.read("package.json") == '{"name": "mine"}'


def test_an_edit_made_after_the_preview_stops_every_write(site):
    site.spec()
    plan = site.plan()
    site.write("CLAUDE.md", "Just now.")
    with pytest.raises(Conflict, match="changed since the preview"):
        plan.apply()
    assert site.read("CLAUDE.md") == "Just now." and not site.has(SCOUT)


def test_a_bad_spec_neither_hides_the_rest_nor_loses_its_files(site):
    site.spec()
    site.sync()
    before = site.claude(), site.read("CLAUDE.md")
    site.own("agents/scout.yml", "id: scout\nname: Scout\ndescription: Finds\nrole: wizard\n")
    site.spec("other")
    plan = site.sync()
    (problem,) = plan.project.problems
    assert str(problem).startswith(".agent-teams/agents/scout.yml:4: role: “wizard” is not known")
    assert site.agents() == ["other", "scout"]
    assert (site.claude(), site.read("CLAUDE.md")) == before
    assert "until the files that cannot be read are mended" in reason(plan, "CLAUDE.md")
    site.spec()
    site.sync()
    assert "`other`" in site.read("CLAUDE.md")


@pytest.mark.parametrize("path", ["context-packs/style.md", "skills/pdf/SKILL.md"])
def test_a_bad_pack_or_skill_is_not_taken_out_of_the_agents_that_use_it(site, path):
    site.own("context-packs/style.md", "Use tabs.")
    site.own("skills/pdf/SKILL.md", "Split it.")
    site.spec(context_packs=["style"], skills=["pdf"])
    site.sync()
    site.own(path, b"\xff")
    before = site.snapshot()
    assert actions(site.sync())[SCOUT] == "keep" and site.snapshot() == before


@pytest.mark.parametrize(
    ("state", "words"),
    [('{"format": 2, "files": []}', "newer buzz-tui"), ("<<<<<<< HEAD", "sync-state.json")],
)
def test_a_newer_or_damaged_state_is_refused_untouched(site, state, words):
    site.spec()
    site.write(STATE, state)
    before = site.snapshot()
    with pytest.raises(StorageError, match=words):
        site.sync()
    assert site.snapshot() == before
