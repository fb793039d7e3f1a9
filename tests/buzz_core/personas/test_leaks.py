"""Secrets that have no telling name, or that stand in a text."""

import pytest

from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, records, secrets
from buzz_core.personas.model import Bundle, Capability, McpServerSpec, Persona
from buzz_core.personas.project import loader
from buzz_core.personas.sync import planner

RANDOM = "q7Zp2LmX9vRt4KcW8bNd3HsJ6yFg"
TOKEN = "ghp_" + RANDOM
KEY = "-----BEGIN OPENSSH " + f"PRIVATE KEY-----\n{RANDOM * 3}\n"
MANUAL = b"---\nname: ship\ndescription: Ships\n---\nShip it.\n"


def test_random_values_become_variables_of_their_own():
    server = McpServerSpec(
        id="docs",
        command="docs",
        args=[RANDOM, "--account", RANDOM[::-1]],
        env={"DSN": "9f86d081884c7d659a2feaa0c55ad015"},
        url=f"https://example.com/s/{RANDOM.swapcase()}/mcp",
    )
    hidden, _ = secrets.masked(server)
    assert hidden.args == ["${TOKEN}", "--account", "${ACCOUNT}"]
    assert (hidden.env, hidden.url) == ({"DSN": "${DSN}"}, "https://example.com/s/${TOKEN_2}/mcp")


@pytest.mark.parametrize(
    "value",
    [
        "@modelcontextprotocol/server-sequential-thinking",
        "claude-sonnet-4-5-20250929",
        "ListAllOpenPullRequestsForReview",
        "git+https://example.com/a.git@" + "9f86d081" * 5,
        "example/image@sha256:" + "9f86d081" * 8,
    ],
)
def test_names_and_pinned_versions_stay(value):
    assert secrets.masked(McpServerSpec(id="docs", command="docs", args=[value]))[1] == []


@pytest.mark.parametrize("format_", convert.FORMATS)
def test_a_token_in_a_prompt_stops_every_export(format_):
    scout = Persona(id="scout", name="Scout", description="Looks", prompt=f"Hello.\nUse {TOKEN}.")
    with pytest.raises(InvalidInput, match=r"scout: \w+ holds a token \(ghp_…\) on line") as raised:
        convert.convert(Bundle(personas=[scout]), format_)
    assert RANDOM not in str(raised.value)
    scout.prompt = "Use sk-your-own-key-goes-right-here."
    assert convert.convert(Bundle(personas=[scout]), format_).files


def test_a_private_key_in_a_skill_stops_only_an_export_that_holds_it():
    scout = Persona(id="scout", name="Scout", description="Looks", skills=[Capability("ship")])
    files = {"skills/ship/SKILL.md": MANUAL, "skills/ship/go.sh": f"cat <<E\n{KEY}".encode()}
    bundle = Bundle(personas=[scout], files=files)
    with pytest.raises(InvalidInput, match=r"skills/ship/go\.sh holds a private key on line 2"):
        convert.convert(bundle, "pack.zip")
    assert convert.convert(bundle, "claude").files


async def test_a_record_with_a_token_is_not_published(relay):
    queries = (await relay.workspace("Ada")).client.queries
    personas = [Persona(id="lev", name="Lev"), Persona(id="scout", name="Scout", prompt=TOKEN)]
    with pytest.raises(InvalidInput, match="scout: prompt holds a token"):
        await records.publish(queries, Bundle(personas=personas))
    assert await records.on_relay(queries) == []


def test_sync_writes_no_token_from_a_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY", TOKEN)
    for path, text in {
        "agents/scout.yml": "id: scout\nname: Scout\nrole: worker\ndescription: Looks around\n",
        "context-packs/deploy.md": "Deploy with {{env:DEPLOY}}.",
    }.items():
        (file := tmp_path / ".agent-teams" / path).parent.mkdir(parents=True)
        file.write_text(text)
    (plan := planner.plan(loader.load(tmp_path))).apply()
    assert any("would hold a token" in change.reason for change in plan.changes)
    assert (tmp_path / ".claude/agents/scout.md").exists()
    assert not any(TOKEN in x.read_text() for x in tmp_path.rglob("*") if x.is_file())
