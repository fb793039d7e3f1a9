import pytest

from buzz_core.errors import NotFound
from buzz_core.personas.parsing.problems import FileProblems
from buzz_core.personas.project import loader
from tests.buzz_core.personas.sync_example import EVERY_TARGET, Site, actions, head


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


@pytest.fixture
def three(site):
    for id_ in "abc":
        site.spec(id_)
    return site


def team(site, id_="web", **fields):
    return site.own(f"teams/{id_}.yml", {"id": id_, "name": id_.title(), **fields})


def use(site, id_):
    (loaded := site.load()).choose_team(id_)
    loaded.save_state()


def agent_files(plan):
    return {change.path for change in plan.changes if change.agent}


def test_with_no_profile_or_team_each_spec_goes_to_its_own_targets(site):
    site.spec("a")
    site.spec("b", targets=["codex"])
    assert agent_files(site.sync()) == {
        *(".claude/agents/a.md", ".github/agents/a.agent.md", ".codex/agents/b.toml")
    }


def test_an_agent_goes_only_to_the_targets_that_the_profile_has_too(site):
    site.spec("a", targets=EVERY_TARGET)
    site.spec("b", targets=["github_copilot"])
    site.own("project.profile.yml", {"sync_targets": ["codex"]})
    plan = site.sync()
    assert agent_files(plan) == {".codex/agents/a.toml"}
    assert plan.notes == ["b: none of its targets is in the profile's sync_targets."]
    assert "dispatch_task" not in site.read("AGENTS.md")


def test_a_target_that_only_the_profile_lists_is_explained(site):
    site.spec("a")
    site.own("project.profile.yml", {"sync_targets": ["claude_code", "codex"]})
    plan = site.plan()
    assert agent_files(plan) == {".claude/agents/a.md"}
    assert plan.notes == [
        "The profile allows codex, but no spec lists it. Add it to a spec's targets."
    ]


def test_a_profile_that_names_no_targets_means_copilot_and_claude(site):
    site.spec("a", targets=EVERY_TARGET)
    site.own("project.profile.yml", {"project": {"name": "Shop"}})
    assert agent_files(site.plan()) == {".claude/agents/a.md", ".github/agents/a.agent.md"}


@pytest.mark.parametrize("target", ["openai"])
def test_other_targets_get_a_note_and_no_file(site, target):
    site.spec(targets=[target])
    plan = site.sync()
    assert (plan.changes, plan.notes) == ([], [f"scout: no files are written for {target}."])


@pytest.mark.parametrize(
    ("agents", "members"),
    [
        (None, "abc"),
        ({"enable": "all"}, "abc"),
        ({"enable": "ALL", "disable": ["B"]}, "ac"),
        ({"enable": ["a", "b"], "disable": ["b"]}, "a"),
        ({"enable": []}, ""),
        (["c", "a"], "ac"),
        ([{"id": "a", "enabled": True}, {"id": "b", "enabled": False}], "a"),
    ],
)
def test_the_only_team_says_who_is_synced(three, agents, members):
    team(three, agents=agents)
    three.sync()
    assert three.agents() == list(members)


def test_changing_team_swaps_the_agents(three):
    team(three, "web", agents={"enable": ["a"]})
    team(three, "api", agents={"enable": ["b"]})
    assert "No team is chosen" in three.sync().notes[0] and three.agents() == ["a", "b", "c"]
    for id_, members in (("web", "a"), ("API", "b"), ("", "abc")):
        use(three, id_)
        assert three.sync().notes == [] and three.agents() == list(members)
    with pytest.raises(NotFound, match="has: api, web"):
        use(three, "nope")


def test_the_team_beats_the_profile_which_beats_the_spec_and_lists_are_joined(site):
    site.spec(
        expertise=["spec"],
        claude_model="haiku",
        claude_effort="low",
        claude_max_turns=1,
        tools=[{"name": "read", "when": "always"}],
        permissions={"can_delete_files": False, "can_delegate": False},
    )
    profile = {"expertise": ["profile", "spec"], "claude_model": "sonnet", "claude_effort": "high"}
    site.own("project.profile.yml", {"overrides": {"scout": profile}})
    changes = {
        "id": "renamed",
        "expertise": ["team"],
        "claude_model": "opus",
        "tools": [{"name": "read", "when": "asked"}],
        "permissions": {"can_delegate": True},
    }
    team(site, overrides={"scout": changes})
    site.sync()
    keys, text = head(site.claude()), site.claude()
    assert (keys["model"], keys["effort"], keys["maxTurns"]) == ("opus", "high", 1)
    assert "- spec\n- profile\n- team\n" in text and "## Tools\n\n- `read`: asked\n\n" in text
    assert "Do not delete files." in text and "Do not delegate" not in text


def test_names_that_match_nothing_are_noted(three):
    team(three, agents={"enable": ["a", "x"]}, overrides={"y": {"domain": "web"}})
    three.own("project.profile.yml", {"context_packs": ["z"]})
    assert three.plan().notes == [
        "The team names x, which has no spec.",
        "There are overrides for y, which has no spec.",
        "The profile names the context pack z, which is not there.",
    ]


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("teams/web.yml", "id: web\n", "web.yml:1: name: It is missing"),
        ("teams/web.yml", "id: web\nname: W\nagents: {enabled: [a]}", "web.yml:3: agents: Write"),
        (
            "teams/web.yml",
            "id: web\nname: W\noverrides:\n  a:\n    role: boss\n",
            "web.yml:5: overrides.a.role: “boss” is not known",
        ),
        ("project.profile.yml", "\nsync_targets: [vim]", "yml:2: sync_targets: “vim” is not known"),
        ("project.profile.yml", "project:\n\tname: x", "yml:2: YAML allows no tab"),
        ("sync-state.json", '{"format": 1, "team": "gone"}', "“gone”, is not there"),
    ],
)
def test_nothing_is_planned_while_it_is_unknown_who_belongs(three, path, text, words):
    three.own(path, text)
    with pytest.raises(FileProblems) as raised:
        three.plan()
    assert words in str(raised.value)


def test_a_bad_team_that_is_not_the_chosen_one_does_not_stop_the_sync(three):
    team(three, agents={"enable": ["a"]})
    use(three, "web")
    three.own("teams/bad.yml", "[")
    assert len(three.sync().project.problems) == 1 and three.agents() == ["a"]


def test_two_specs_of_one_id_are_a_problem(site):
    site.spec("a")
    site.spec("b", id="a")
    (problem,) = site.sync().project.problems
    assert ".agent-teams/agents/a.yml has this id too" in str(problem)
    assert "You are the A agent." in site.claude("a")


def test_the_older_folder_name_is_read_and_keeps_the_state(site):
    site.spec()
    (site.root / ".agent-teams").rename(site.root / ".agent-team")
    assert actions(site.sync())[".claude/agents/scout.md"] == "create"
    assert site.has(".agent-team/sync-state.json") and not site.has(".agent-teams")


def test_the_project_is_found_from_below_but_not_beyond_a_repository(site):
    site.write("vendor/lib/.git", "")
    assert loader.root_for(site.root / "vendor") == site.root
    assert loader.root_for(site.root / "vendor/lib/src") == site.root / "vendor/lib"
