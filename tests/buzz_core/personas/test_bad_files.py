import os
import random
from pathlib import Path

import pytest

from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, discovery, files
from buzz_core.personas.model import Bundle, Capability, McpServerSpec, Persona
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project import loader

SPEC = "id: scout\nname: Scout\ndescription: Watches the builds\nrole: worker\n"
CLAUDE = "---\nname: scout\ndescription: Use when: asked\n{}\n---\nLook.\n"
PERSONA = "---\nname: scout\ndisplay_name: Scout\ndescription: Watches\n{}\n---\nLook.\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(38))


def refusal(name, text):
    with pytest.raises(FileProblem) as raised:
        files.parse(text if isinstance(text, bytes) else text.encode(), Path(name))
    return raised.value


@pytest.mark.parametrize(
    ("name", "text", "place", "remedy"),
    [
        ("a.yml", SPEC.replace("worker", "boss"), "4: role", "Use one of: router"),
        ("a.yml", SPEC.replace("scout", "My Scout"), "1: id", "like “my-scout”"),
        ("a.yml", "tools:\n- name: read\n" + SPEC.replace("name: Scout\n", ""), "1: name", "Add a"),
        ("a.yml", SPEC + "engram:\n  mode: default\noutput:\n  mode: x", "8: output.mode", "short"),
        ("a.yml", SPEC + "output:\n  max_items: 0", "6: output.max_items", "1 or more"),
        ("a.yml", SPEC + "constraints: [Be brief]", "5: constraints", "like “always"),
        ("a.yml", SPEC + "mcpServers: [{id: db}]", "5: mcpServers", "command: npx"),
        ("a.yml", SPEC + "targets: []", "5: targets", "Name a target"),
        ("a.yml", SPEC + "role: router", "5", "“role” is there twice"),
        ("a.yml", SPEC + "domain: a: b", "5", "quote a value"),
        ("a.yml", SPEC + "scope:\n\ttopics: []", "6", "no tab"),
        ("a.yml", SPEC.replace("name: ", "name:\xa0"), "2", "no-break space"),
        ("a.yml", f"```yaml\n{SPEC}```", "1", "``` is not YAML"),
        ("a.yml", SPEC + "x: !!python/name:os.getcwd ''", "5", "Change that line"),
        ("a.yml", SPEC.encode() + b"domain: caf\xe9", "5", "Save it as UTF-8"),
        ("a.yml", SPEC + "domain: \0", "5", "NUL"),
        ("a.yml", SPEC + 'domain: "\\0"', "5: domain", "NUL"),
        ("a.yml", "- a list", "1", "keys with values"),
        ("a.md", CLAUDE.format("maxTurns: many"), "4: maxTurns", "whole number"),
        ("a.md", CLAUDE.format("More\n\nAnd: y\nmaxTurns: 0"), "7: maxTurns", "whole number"),
        ("a.md", CLAUDE.format("tools: [Read, Grep"), "5", "not valid YAML"),
        ("a.md", CLAUDE.format("tools:Read"), "5", "not valid YAML"),
        ("a.md", "Just notes.", "1", "two lines of ---"),
        ("a.agent.md", "---\ntools: [read]\nLook.", "1", "two lines of ---"),
        ("a.persona.md", PERSONA.format("temperature: 0,7"), "5: temperature", "like 0.7"),
        ("a.persona.md", PERSONA.format("subscribe:\n- #general"), "5: subscribe", "Quote it"),
        ("a.persona.md", PERSONA.format("hooks: {on_tick: x}"), "5: hooks", "Use on_start"),
        ("a.persona.md", PERSONA.format("").replace("scout", "a b"), "2: name", "like “a-b”"),
        ("a.toml", 'name = "a"\nmodel = gpt\n', "2", "Check the quotes"),
        ("a.toml", 'name = "a"\nmodel = ["x"]\n', "2: model", "must be text"),
        ("a.toml", 'name = "a"\n', "1: developer_instructions", "Add it"),
        ("a.json", '{\n"format": 1,,\n}', "2", "Check the commas"),
    ],
)
def test_an_error_names_the_file_line_field_and_remedy(name, text, place, remedy):
    message = str(refusal(name, text))
    assert message.startswith(f"{name}:{place}: ") and remedy in message


@pytest.mark.parametrize("name", ["a.yml", "a.md", "a.agent.md", "a.toml", "a.agent.json"])
def test_an_empty_file_is_called_empty(name):
    assert "It is empty" in refusal(name, "\n").reason


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.yml", SPEC + BOMB, "too large with its aliases"),
        ("a.md", CLAUDE.format(BOMB), "too large with its aliases"),
        ("a.persona.md", PERSONA.format(BOMB), "too large with its aliases"),
        ("a.yml", SPEC + "x: &x [*x]", "too large with its aliases"),
        ("a.yml", "x: " + "[" * 50 + "]" * 50, "nests deeper than 40"),
        ("a.yml", "x: " + "[" * 10**5, "nest"),
        ("a.json", "[" * 10**5, "nests too deep"),
        ("a.toml", "x = " + "[" * 10**5, "not valid TOML"),
        ("a.yml", "#" * (2**21 + 1), "over the limit of 2,048 KiB"),
        ("a.persona.md", PERSONA.format("#" * 2**20), "over the limit of 1,024 KiB"),
        ("a.persona.md", PERSONA.format("") + "x" * 2**18, "over 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_what_would_exhaust_the_machine_is_refused(name, text, reason):
    assert reason in refusal(name, text).reason


def test_a_modest_alias_is_read():
    text = SPEC + "expertise: &known [make]\nscope: {topics: *known}"
    assert files.parse(text.encode(), Path("a.yml")).personas[0].topics == ["make"]


def test_a_message_carries_no_terminal_codes():
    assert "\x1b" not in str(refusal("a\x1b.yml", SPEC.replace("worker", '"\\e[2J"')))


def test_a_path_that_is_no_agent_is_explained(tmp_path):
    os.mkfifo(tmp_path / "pipe.yml")
    (tmp_path / "a.txt").write_text("Hello")
    wanted = {
        "gone.yml": "No such file",
        "pipe.yml": "not a plain file",
        "a.txt": "cannot be told from its name",
        "": "A pack needs this file",
        "x" * 300: "name too long",
    }
    for name, reason in wanted.items():
        with pytest.raises(FileProblem, match=reason):
            files.read(tmp_path / name)


def test_one_bad_file_does_not_hide_the_rest(tmp_path):
    held = {
        ".agent-teams/agents/bad.yml": "id: [",
        ".agent-teams/agents/scout.yml": SPEC,
        ".claude/agents/bad.md": "Hello",
        ".claude/agents/good.md": CLAUDE.format(""),
    }
    for name, text in held.items():
        file_tree.save(tmp_path / name, text.encode())
    bundle = files.read(tmp_path)
    assert [x.id for x in bundle.personas] == ["scout"] and "bad.yml:" in bundle.warnings[0]
    bad, good = discovery.find_agents(loader.load(tmp_path))
    assert bad.problem.startswith(".claude/agents/bad.md:1: ") and good.bundle.format == "claude"


@pytest.mark.parametrize("format_", [x for x in convert.FORMATS if x != "pack"])
def test_a_damaged_file_is_read_or_explained(format_, tmp_path):
    persona = Persona(
        id="a",
        name="A",
        prompt="Look.",
        tools=[Capability("read")],
        mcp_servers=[McpServerSpec("db", "db", ["x"])],
    )
    ((name, whole),) = convert.convert(
        Bundle(personas=[persona]), format_, drop_limits=True
    ).files.items()
    chance, refused = random.Random(1), 0
    for _ in range(150):
        at = chance.randrange(len(whole))
        junk = chance.choice([*(bytes([x]) for x in b'[{:-"\n&*!\xff\0'), b"", b"null", b"[]"])
        (tmp_path / name).write_bytes(whole[:at] + junk + whole[at + chance.choice([1, 1, 9]) :])
        try:
            convert.convert(files.read(tmp_path / name), "persona", drop_limits=True)
        except InvalidInput:
            refused += 1
    assert refused
