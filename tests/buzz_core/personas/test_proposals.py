"""A whole agent from a sentence and a project, and the starters."""

import pytest

from buzz_core.errors import InvalidInput
from buzz_core.personas import role_prompt, tools
from buzz_core.personas.model import ROLES, WORKER, Bundle, Glob, Persona
from buzz_core.personas.project import loader
from buzz_core.personas.proposals import starters
from buzz_core.personas.proposals.project_facts import ProjectFacts
from buzz_core.personas.proposals.proposal import propose

SHOP = {
    "src/forms/basket.ts": "",
    "src/api/orders.ts": "",
    "tests/forms/basket.test.ts": "",
    "docs/index.md": "",
    "README.md": "",
    "CONTRIBUTING.md": "",
    "package.json": '{"scripts": {"test": "vitest"}}',
}


def facts_of(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return ProjectFacts.read(root)


@pytest.mark.parametrize(
    ("sentence", "asked", "added"),
    [
        ("Reviews changes for bugs.", "", ""),
        ("Reviews commits, fixes and updates.", "", ""),
        ("Reviews additions and changes to the API.", "", ""),
        ("Reviews API changes and build scripts.", "", ""),
        ("Explain how to build and run the app.", "", ""),
        ("Writes a review of each pull request.", "", ""),
        ("Makes sure that the code is safe.", "", ""),
        ("Keeps an eye on the logs.", "", ""),
        ("Reviews pull requests and writes comments.", "", ""),
        ("Style checker for our Python.", "", ""),
        ("Patch reviewer for the kernel.", "", ""),
        ("Build failure analyst", "", ""),
        ("Document reviewer.", "", ""),
        ("Check the code and style issues", "", ""),
        ("Reviews code, but it is not allowed to edit files; fixes go to a person.", "", ""),
        ("Finds bugs, but never fixes them.", "", ""),
        ("Reads the code and changes nothing.", "", ""),
        ("Improves our security. It doesn’t edit or create files.", "", ""),
        ("Debugs crashes. It is read-only.", "", ""),
        ("Knows the web server.", "", ""),
        ("Repariert die Formulare.", "", ""),
        ("", "", ""),
        ("Runs the tests and reports.", "execute", ""),
        ("Keeps the README up to date.", "edit", ""),
        ("Documents the public functions.", "edit", ""),
        ("Fixes typos without running anything.", "edit", ""),
        ("Writes tests for the docs.", "edit", "execute"),
        ("Builds the web forms.", "edit", "execute"),
        ("AN AGENT THAT CAREFULLY FIXES BUGS", "edit", "execute"),
        ("Finds slow queries and rewrites them.", "edit", "execute"),
        ("Fixes bugs, but never changes the schema.", "edit", "execute"),
        ("Fixes bugs and never deletes anything.", "edit", "execute"),
        ("Run the linter, then fix what it finds.", "edit execute", ""),
        ("Searches the web for new advisories.", "web", ""),
    ],
)
def test_a_sentence_gets_the_tools_that_it_asks_for_and_any_other_is_marked(sentence, asked, added):
    proposed = propose(sentence, WORKER, ProjectFacts())
    names = [tool.name for tool in proposed.persona.tools]
    assert names == ["read", "search", *asked.split(), *added.split()]
    assert [name for name, x in proposed.reasons.items() if not x.is_asked_for] == added.split()
    assert tools.is_read_only(proposed.persona) == {"edit", "execute"}.isdisjoint(names)


@pytest.mark.parametrize("role", ROLES)
def test_each_role_names_its_tools_and_says_why(role):
    proposed = propose("Looks after the shop.", role, ProjectFacts(), ["api"])
    assert proposed.persona.role == role
    assert {x.name for x in proposed.persona.tools} == {"read", "search", *proposed.reasons}
    assert proposed.persona.delegates_to == (["api"] if role == "orchestrator" else [])


@pytest.mark.parametrize(
    ("sentence", "patterns", "step"),
    [
        ("Builds the forms.", ["src/forms/**"], "Make the smallest change"),
        ("Fixes flaky tests.", ["src/**"], "Make the smallest change"),
        ("Writes tests for src/api.", ["tests/**"], "Write one test for each"),
        ("Keeps the docs of src/api current.", ["docs/**", "README.md"], "who will read this"),
        ("Reviews src/api/ for bugs.", ["src/api/**"], "Try to disprove"),
        ("Answers questions about forms.", [], "Give the answer first"),
    ],
)
def test_its_files_and_steps_suit_the_sentence_and_the_project(tmp_path, sentence, patterns, step):
    persona = propose(sentence, WORKER, facts_of(tmp_path, SHOP)).persona
    assert [x.pattern for x in persona.path_globs] == patterns
    persona.name, persona.description = "Helper", sentence
    prompt = role_prompt.prompt_for(persona, Bundle())
    for part in (sentence, step, "TypeScript", "`npm test`", "read `CONTRIBUTING.md`"):
        assert part in prompt


def test_a_spec_with_no_steps_is_told_its_job_and_all_its_files():
    globs = [Glob("a/**"), Glob("b/**")]
    persona = Persona(name="Scout", role=WORKER, description="Maps the code.", path_globs=globs)
    prompt = role_prompt.prompt_for(persona, Bundle())
    assert "## Job\n\nMaps the code." in prompt and "Work within `a/**`, `b/**`." in prompt
    assert "Do the work" not in prompt


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": "all:\r\n\r\ntest: all\r\n", "go.mod": ""}, "make test"),
        ({"makefile": b"\xef\xbb\xbftest:\n"}, "make test"),
        ({"Makefile": "test := 1\n", "go.mod": ""}, "go test ./..."),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"pyproject.toml": "[tool.pytest.ini_options]", "uv.lock": ""}, "uv run pytest"),
        ({"tests/conftest.py": ""}, "pytest"),
        ({"package.json": b'\xef\xbb\xbf{"scripts": {"test": "x"}}', "yarn.lock": ""}, "yarn test"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, ""),
        ({"package.json": '{"scripts": [3]}'}, ""),
        ({"package.json": "[" * 100_000}, ""),
        ({"package.json": b"\xff\x00", "Makefile/x": ""}, ""),
    ],
)
def test_the_test_command_comes_from_the_projects_files(tmp_path, files, command):
    assert facts_of(tmp_path, files).test_command == command


def test_only_the_projects_own_plainly_named_folders_count(tmp_path):
    others = ("node_modules/x/a.js", "out/a.js", ".cache/a.js", "do this `now`/a.js")
    files = dict.fromkeys((*others, "cart/cart.go", "cart/cart_test.go"), "")
    (tmp_path / "loop").symlink_to(tmp_path)
    facts = facts_of(tmp_path, files | {".gitignore": b"\xef\xbb\xbf/out/\r\n\r\n"})
    assert (facts.languages, facts.code, facts.tests) == (("Go",), ("cart/**",), ("**/*_test.go",))
    assert ProjectFacts.read(tmp_path / "missing").as_text() == ""


def test_the_reviewer_is_read_only_and_the_docs_writer_runs_nothing():
    assert tools.is_read_only(starters.fitted(starters.REVIEWER, ProjectFacts()))
    docs = starters.fitted(starters.DOCS_WRITER, ProjectFacts())
    assert [x.name for x in docs.tools] == ["read", "search", "edit"]


def test_the_team_is_added_around_what_the_project_has(tmp_path):
    own = "id: reviewer\nname: Ours\nrole: worker\ndescription: Reviews our way.\n"
    facts = facts_of(tmp_path, SHOP | {".agent-teams/agents/reviewer.yml": own})
    for _ in range(2):
        starters.add_team(starters.TEAM, loader.load(tmp_path), facts)
    project = loader.load(tmp_path)
    assert project.problems == [] and project.team is None
    assert project.teams["small-team"].enabled == ["lead", "developer", "test-writer", "reviewer"]
    assert project.specs["test-writer"].persona == starters.fitted("test-writer", facts)
    assert (tmp_path / ".agent-teams/agents/reviewer.yml").read_text() == own


def test_the_team_is_not_added_if_it_would_delegate_in_a_circle(tmp_path):
    own = "id: developer\nname: Ours\nrole: worker\ndescription: Builds it.\n"
    files = {".agent-teams/agents/developer.yml": own + "handoffs: {delegates_to: [lead]}\n"}
    facts = facts_of(tmp_path, files)
    with pytest.raises(InvalidInput, match="circle"):
        starters.add_team(starters.TEAM, loader.load(tmp_path), facts)
    assert list(loader.load(tmp_path).specs) == ["developer"]
