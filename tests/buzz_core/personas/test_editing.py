import codecs
from pathlib import Path

import pytest
from msgspec.structs import replace

from buzz_core.errors import InvalidInput
from buzz_core.personas import editing, files
from buzz_core.personas.model import Bundle, Capability, Glob, Persona
from buzz_core.personas.project import loader

SPEC = """\
# Ours.
id: scout
name: "Scout"  # shown
description: Watches the builds, on a line
  that was wrapped by hand.
role: worker
subdomain: ci

# What it knows.
expertise:
  # The first.
  - make  # mostly
  - ninja  # a little

# What it may use.
tools:
  - name: read
    note: mine
permissions:
  can_delegate: false  # for now
  can_edit_files: true
instructions: |
  # A heading

  Look.
# Not theirs.
owner: {team: builds,   room: 0x10}
# The end.
"""
SCOUT = Persona(id="scout", name="Scout", description="Watches the builds", role="worker")


def read(text):
    return files.parse(text.encode(), Path("a.yml")).personas[0]


def edited(text, **changes):
    after = replace(before := read(text), **changes)
    new = editing.changed_spec(text.encode(), "a.yml", before, after).decode()
    assert read(new) == after
    return new


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({}, "", ""),
        ({"name": "Sentry"}, '"Scout"  #', '"Sentry" #'),
        ({"subdomain": ""}, "subdomain: ci\n", ""),
        ({"expertise": ["make", "ninja", "go"]}, "a little\n", "a little\n  - go\n"),
        ({"expertise": ["make"]}, "  - ninja  # a little\n", ""),
        ({"expertise": ["ninja"]}, "  - make  # mostly\n", ""),
        ({"tools": [Capability("read"), Capability("edit")]}, "mine\n", "mine\n  - name: edit\n"),
        ({"tools": [Capability("read", "asked")]}, "mine\n", "mine\n    when: asked\n"),
        ({"permissions": {"can_delegate": False}}, "  can_edit_files: true\n", ""),
        ({"prompt": ""}, "instructions: |\n  # A heading\n\n  Look.\n", ""),
        ({"never": ["Push"]}, "# The end", "constraints:\n  never:\n    - Push\n# The end"),
    ],
)
def test_an_edit_changes_only_its_own_lines(changes, old, new):
    assert edited(SPEC, **changes) == SPEC.replace(old, new)


def test_a_moved_item_takes_its_comment_along():
    new = edited(SPEC, expertise=["ninja", "make"])
    assert new.index("- ninja  # a little") < new.index("- make  # mostly")
    assert sorted(new.splitlines()) == sorted(SPEC.splitlines())


def test_a_comment_does_not_slip_into_a_new_text_of_several_lines():
    text = SPEC.replace("\n# What it knows.", "    # Deep.")
    assert "# Deep.\n" in edited(text, subdomain="one\ntwo")


def test_the_way_windows_saved_it_is_kept():
    old = codecs.BOM_UTF8.decode() + f"---\n{SPEC}".replace("\n", "\r\n")
    assert edited(old, subdomain="cd") == old.replace("subdomain: ci", "subdomain: cd")


def test_an_older_form_is_edited_in_its_own_keys():
    short = "id: a\nname: A\ndescription: B\nrole: worker\nrouting: {keywords: [x]}\n"
    assert edited(short, topics=["x", "y"]) == short.replace("[x]", "[x, y]")
    oldest = "name: A\ndescription: B\n_metadata:\n    id: a\n    role: worker\n"
    assert edited(oldest, path_globs=[Glob("src")]).startswith(f"{oldest}    path_globs:\n")


def test_a_hand_edit_made_meanwhile_survives(tmp_path):
    (path := tmp_path / "a.yml").write_text(SPEC.replace("role: worker", "role: router"))
    editing.change_spec(path, read(SPEC), replace(read(SPEC), subdomain="cd"))
    assert (read(path.read_text()).role, read(path.read_text()).subdomain) == ("router", "cd")


@pytest.mark.parametrize(("text", "words"), [("id: [", "not valid YAML"), ("", "by hand")])
def test_a_file_broken_meanwhile_is_left_alone(tmp_path, text, words):
    (path := tmp_path / "a.yml").write_text(text)
    with pytest.raises(InvalidInput, match=words):
        editing.change_spec(path, SCOUT, replace(SCOUT, name="Sentry"))
    assert path.read_text() == text


def test_a_new_spec_takes_no_name_that_is_in_use(tmp_path):
    assert editing.create_spec(loader.load(tmp_path), SCOUT) == ".agent-teams/agents/scout.yml"
    with pytest.raises(InvalidInput, match="id scout is in use"):
        editing.create_spec(loader.load(tmp_path), replace(SCOUT, name="Other"))
    assert loader.load(tmp_path).specs["scout"].persona == SCOUT


def test_a_team_is_adopted_with_its_skills_and_can_then_be_edited(tmp_path):
    skill = {"skills/x/SKILL.md": b"---\nname: x\ndescription: y\n---\nDo it."}
    personas = [replace(SCOUT, skills=[Capability("x")]), replace(SCOUT, id="b", temperature=0.1)]
    bundle = Bundle(name="Crew", description="Ours", personas=personas, files=skill)
    losses = editing.add_bundle(loader.load(tmp_path), bundle)
    assert [str(x) for x in losses] == ["b: temperature has no place there"]
    path = tmp_path / (team := loader.load(tmp_path).teams["crew"]).file
    path.write_text(f"# Mine.\n{path.read_text()}colour: red\n")
    editing.save_team(loader.load(tmp_path), team, "Crew", "Ours", ["b"])
    now = loader.load(tmp_path)
    assert (list(filter(now.teams["crew"].has, now.specs)), now.skill_files) == (["b"], skill)
    assert path.read_text().startswith("# Mine.\n") and path.read_text().endswith("colour: red\n")
    with pytest.raises(InvalidInput, match="has the id b already"):
        editing.add_bundle(now, bundle)


HEAD = "id: a\nname: A\ndescription: B\nrole: worker\n"


@pytest.mark.parametrize(
    ("old", "changes", "new"),
    [
        (
            "expertise: &e [x]\nintents: *e\n",
            {"intents": ["y"]},
            "expertise: &e [x]\nintents: [y]\n",
        ),
        (
            "expertise: &e [x]\nintents: *e\n",
            {"expertise": ["y"]},
            "expertise: [y]\nintents: [x]\n",
        ),
        ("x: &x {domain: a}\n<<: *x\n", {"domain": "b"}, "x: &x {domain: a}\n<<: *x\ndomain: b\n"),
        (
            "tools:\n- when: asked  # rare\n  name: read  # safe\n",
            {"tools": [Capability("read")]},
            "tools:\n- name: read  # safe\n",
        ),
        ("x: |+\n  kept\n\n", {"domain": "b"}, "x: |+\n  kept\n\ndomain: b\n"),
        ("domain: 'a # é'  # why\n...\n", {"domain": "b"}, "domain: 'b'      # why\n...\n"),
        ("instructions: | # why\n  a\n", {"prompt": "b\nc"}, "instructions: |- # why\n  b\n  c\n"),
        ("domain: a # why\n", {"domain": "b\u2028c"}, 'domain: "b\\Lc" # why\n'),
    ],
    ids=["alias", "anchor", "merge", "first key", "kept blanks", "quoted", "block", "separator"],
)
def test_an_edit_of_less_common_yaml(old, changes, new):
    assert edited(HEAD + old, **changes) == HEAD + new
