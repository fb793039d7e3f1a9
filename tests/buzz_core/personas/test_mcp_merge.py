import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buzz_core.personas.project.mcp_config import VSCODE
from tests.buzz_core.personas.sync_example import Site, actions, reason
from tests.support.samples import sample

DB = {"db": {"command": "db"}}
FILES = [(".vscode/mcp.json", "servers"), (".mcp.json", "mcpServers")]
NAMES = st.text('ab/*"\\{}[],: é', max_size=5) | st.just("servers")
VALUES = st.recursive(
    st.none() | st.integers() | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=5,
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=3)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


@pytest.mark.parametrize(("path", "key"), FILES)
def test_a_new_id_is_added_and_one_that_is_there_is_never_changed(site, path, key):
    site.write(path, json.dumps({key: {"mine": {"command": "own"}}, "inputs": [1]}))
    site.spec("a", mcpServers=[{"id": "mine", "command": "x"}, {"id": "db", "command": "first"}])
    spec = site.spec("b", mcpServers=[{"id": "db", "command": "second"}])
    site.sync()
    expected = {key: {"mine": {"command": "own"}, "db": {"command": "first"}}, "inputs": [1]}
    assert json.loads(site.read(path)) == expected
    site.spec("a")
    assert actions(site.sync())[path] == "skip"
    spec.unlink()
    site.sync()
    assert json.loads(site.read(path)) == expected


def test_a_server_goes_only_to_the_targets_of_its_agent(site):
    site.spec("a", mcpServers=[{"id": "db", "command": "db"}], targets=["github_copilot", "codex"])
    site.spec("b", claude_mcp_servers=[{"name": "scoped", "command": "x"}])
    site.sync()
    assert json.loads(site.read(".vscode/mcp.json")) == {"servers": DB}
    assert json.loads(site.read(".mcp.json")) == {"mcpServers": DB}  # For Copilot CLI.
    assert not site.has("opencode.json")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '{\n\t"servers": {\n\t\t"a": {} // mine\n\t}\n}\n',
            '{\n\t"servers": {\n\t\t"a": {}, // mine\n\t\t"db": {\n\t\t\t"command": "db"\n\t\t}\n'
            "\t}\n}\n",
        ),
        (
            '\ufeff{\r\n "servers": {\r\n  "a": {},\r\n },\r\n}',
            '\ufeff{\r\n "servers": {\r\n  "a": {},\r\n  "db": {\r\n   "command": "db"\r\n  },\r\n'
            " },\r\n}",
        ),
        (
            '{\n "servers": {\n  /* "db": {} */\n }\n}',
            '{\n "servers": {\n  /* "db": {} */\n  "db": {\n   "command": "db"\n  }\n }\n}',
        ),
        (
            '{\n "x": {"servers": "//"}\n}',
            '{\n "x": {"servers": "//"},\n "servers": {\n  "db": {\n   "command": "db"\n  }\n }\n}',
        ),
        ("", json.dumps({"servers": DB}, indent=2) + "\n"),
        ("// later", "// later\n" + json.dumps({"servers": DB}, indent=2) + "\n"),
    ],
)
def test_comments_and_layout_stay(before, after):
    assert VSCODE.with_servers(before, DB) == after
    assert VSCODE.with_servers(after, DB) == after


@settings(derandomize=True, max_examples=100, deadline=None)
@given(OBJECTS, OBJECTS, st.sampled_from([None, 0, 4, "\t"]))
def test_any_json_keeps_its_every_character_and_gains_the_server(others, servers, indent):
    before = json.dumps(others | {"servers": servers}, indent=indent)
    after = VSCODE.with_servers(before, DB)
    assert json.loads(after) == others | {"servers": servers | DB}
    rest = iter(after)
    assert all(character in rest for character in before)


def test_microsoft_s_own_file_only_gains_lines(site):
    site.write(".vscode/mcp.json", before := sample("vscode-mcp/copilot-extension.mcp.json"))
    site.spec(mcpServers=[{"id": "db", "command": "db"}])
    site.sync()
    added = ',\n\t\t"db": {\n\t\t\t"command": "db"\n\t\t}'
    assert site.read(".vscode/mcp.json").replace(added, "") == before
    assert added in site.read(".vscode/mcp.json")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{\n"servers": {\n"a" {}}}', "mcp.json:3: This is not valid JSON"),
        ("/* never closed", "mcp.json:1: This is not valid JSON"),
        ('{"servers": []}', "servers: It must be an object"),
        ("[]", "must be keys with values"),
        ("null", "must be an object"),
        pytest.param("[" * 50_000, "nests too deep", id="deep"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_kept_with_the_cause(site, content, words):
    before = (file := site.write(".vscode/mcp.json", content)).read_bytes()
    site.spec(mcpServers=[{"id": "db", "command": "db"}])
    assert words in reason(site.sync(), ".vscode/mcp.json")
    assert file.read_bytes() == before
    assert json.loads(site.read(".mcp.json")) == {"mcpServers": DB}
