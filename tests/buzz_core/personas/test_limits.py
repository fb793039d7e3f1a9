"""No conversion and no sync gives an agent more than its source did."""

import random
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import yaml

from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, files, tools
from buzz_core.personas.model import SYNC_TARGETS
from buzz_core.personas.sync.outputs import TARGETS
from tests.buzz_core.personas.sync_example import Site, head

ALL = frozenset({"read", "search", "edit", "execute", "web", "agent"})
# What each tool's own names give, by its own docs. Nothing here comes from our tables.
NAMES = {
    "claude": {
        **{"Read": "read", "Grep": "search", "Edit": "edit", "Write": "edit", "Bash": "execute"},
        **{"WebFetch": "web", "WebSearch": "web", "Agent": "agent"},
        **dict.fromkeys(("Glob", "TodoWrite", "Bash(git diff:*)", "mcp__db__query"), ""),
    },
    "copilot": {
        **{name: name for name in sorted(ALL)},
        **{"read/readFile": "read", "execute/runInTerminal": "execute", "shell": "execute"},
        **{"edit/editFiles": "edit", "web/fetch": "web", "search/codebase": "search"},
        **dict.fromkeys(("execute/runTests", "read/problems", "edit/createDirectory", "todo"), ""),
    },
    "gemini": {
        **{"read_file": "read", "read_many_files": "read", "grep_search": "search"},
        **{"replace": "edit", "write_file": "edit", "run_shell_command": "execute"},
        **{"web_fetch": "web", "google_web_search": "web", "glob": "", "mcp_db_*": ""},
    },
    "opencode": {
        **{"read": "read", "grep": "search", "edit": "edit", "bash": "execute"},
        **{"webfetch": "web", "task": "agent"},
    },
}
# Copilot also takes these of Claude Code's names, each for a whole set of tools.
COPILOT_ALIASES = {"Glob": "search", "NotebookEdit": "edit", "Bash(git diff:*)": "execute"}
PERMISSIONS = {"can_edit_files": "edit", "can_run_commands": "execute", "can_delegate": "agent"}
SOURCES = ("spec", "claude", "copilot", "gemini", "opencode", "cursor", "codex")


def given_by(names, table):
    names = [x.strip() for x in names.split(",")] if isinstance(names, str) else names
    return set(ALL) if names is None else {table.get(name, "") for name in names} - {""}


def in_claude(keys):
    names = keys.get("tools", list(NAMES["claude"]))
    names, denied = (
        x.split(", ") if isinstance(x, str) else x for x in (names, keys.get("disallowedTools", []))
    )
    rights = given_by([name for name in names if name not in denied], NAMES["claude"])
    return rights - {"edit", "execute"} if keys.get("permissionMode") == "plan" else rights


def in_opencode(keys):
    switches = {"edit" if x == "write" else x: y for x, y in keys.get("tools", {}).items()}
    rules = {x: "allow" if y else "deny" for x, y in switches.items()} | keys.get("permission", {})

    def effect(name):
        return next((rules[x] for x in reversed(rules) if fnmatchcase(name, x)), "allow")

    return {right for name, right in NAMES["opencode"].items() if effect(name) == "allow"}


def may_do(format_, data):
    """Read a file as its own tool does. Buzz's own formats hold no limit."""
    if format_ == "codex":
        is_read_only = tomllib.loads(data.decode()).get("sandbox_mode") == "read-only"
        return {"read", "search"} if is_read_only else set(ALL)
    if format_ not in SOURCES:
        return set(ALL)
    keys = head(data.decode())
    if format_ == "cursor":
        return {"read", "search", "web"} if keys.get("readonly") else set(ALL)
    if format_ in ("claude", "opencode"):
        return in_claude(keys) if format_ == "claude" else in_opencode(keys)
    aliases = NAMES["claude"] | COPILOT_ALIASES if format_ == "copilot" else {}
    return given_by(keys.get("tools"), aliases | NAMES[format_])


def random_source(format_, pick):
    """Return a file's path, its bytes, and what it lets its agent do."""

    def some(items):
        return pick.sample(list(items), pick.randint(0, len(items)))

    keys = {"name": "scout", "description": "Looks"}
    if format_ == "codex":
        mode = pick.choice(["read-only", "workspace-write"])
        data = (
            f'name = "scout"\ndeveloper_instructions = "Look."\nsandbox_mode = "{mode}"\n'.encode()
        )
        return Path("scout.toml"), data, may_do(format_, data)
    if format_ == "spec":
        listed, refused = some(NAMES["copilot"]), some(PERMISSIONS)
        keys |= {"id": "scout", "role": pick.choice(["worker", "router"]), "tools": listed}
        keys["permissions"] = dict.fromkeys(refused, False)
        rights = given_by(listed or None, NAMES["copilot"]) - {PERMISSIONS[x] for x in refused}
        return Path("scout.yml"), yaml.safe_dump(keys).encode(), rights
    if format_ == "cursor":
        keys["readonly"] = pick.random() < 0.7
    elif format_ == "opencode":
        key, effects = pick.choice(
            [("tools", [True, False]), ("permission", ["allow", "ask", "deny", {"rm *": "deny"}])]
        )
        keys[key] = {x: pick.choice(effects) for x in [*some(["*"]), *some(NAMES[format_])]}
    elif pick.random() < 0.8:
        keys["tools"] = some(NAMES[format_])
    if format_ == "claude":
        keys["disallowedTools"] = some(["Edit", "Write", "Bash", "WebFetch", "Read"])[:3]
        keys["permissionMode"] = pick.choice(["default", "default", "plan"])
    data = f"---\n{yaml.safe_dump(keys, sort_keys=False)}---\nLook.\n".encode()
    folder = ".github" if format_ == "copilot" else f".{format_}"
    return Path(folder, "agents/scout.md"), data, may_do(format_, data)


def at_most(rights, format_):
    """To edit a file is to read it. Where there is no list, a shell brings what it can reach."""
    if format_ not in NAMES and {"edit", "execute"} <= rights:
        return ALL
    return rights | {"read"} if "edit" in rights else rights


@pytest.mark.parametrize("source", SOURCES)
def test_no_chain_of_conversions_widens(source):
    pick, written = random.Random(source), set()
    for _ in range(40):
        path, data, rights = random_source(source, pick)
        bundle = files.parse(data, path)
        for between in (None, pick.choice(["spec", "spec-short", "spec-legacy", *NAMES])):
            if between:
                ((name, text),) = convert.convert(bundle, between).files.items()
                bundle = files.parse(text, Path(f".{between}", name))
            for format_ in (x for x in convert.FORMATS if not x.startswith("spec")):
                try:
                    result = convert.convert(bundle, format_)
                except InvalidInput as stop:
                    assert "cannot keep an agent from" in str(stop)
                    assert format_ not in NAMES
                    continue
                written.add(format_)
                got = may_do(format_, next(iter(result.files.values())))
                assert got <= at_most(rights, format_), (data, between, format_)
    assert written >= {*NAMES, "cursor"}


@pytest.mark.parametrize("source", SOURCES)
def test_no_sync_widens(source, tmp_path):
    pick, site, allowed = random.Random(source), Site(tmp_path), {}
    for number in range(25):
        path, data, allowed[f"a{number}"] = random_source(source, pick)
        (text,) = convert.convert(files.parse(data, path), "spec").files.values()
        own = {"id": f"a{number}", "targets": list(SYNC_TARGETS)}
        site.own(f"agents/a{number}.yml", yaml.safe_load(text) | own)
    plan = site.plan()
    planned = {change.path: change.new for change in plan.changes}
    for id_, rights in allowed.items():
        for target in TARGETS.values():
            if data := planned.get(target.agent.format(id_)):
                assert may_do(target.family, data) <= at_most(rights, target.family), data
            else:
                assert any(x.startswith(f"{id_}: {target.name} cannot keep") for x in plan.notes)


def test_a_file_that_gave_too_much_is_deleted(tmp_path):
    site = Site(tmp_path)
    site.spec(targets=["codex"])
    site.sync()
    site.spec(targets=["codex"], tools=["read", "search"])
    site.sync()
    assert not site.has(".codex/agents/scout.toml")


@pytest.mark.parametrize(
    ("path", "keys", "expected"),
    [
        (".claude/a.md", "tools: Read, Grep", True),
        (".claude/a.md", "tools: Read, Bash(git:*)", False),
        (".claude/a.md", "disallowedTools: Edit, Write, Bash", True),
        (".claude/a.md", "disallowedTools: Edit, Write, Bash(rm:*)", False),
        (".claude/a.md", "permissionMode: plan", True),
        (".claude/a.md", "color: red", False),
        (".cursor/a.md", "readonly: true", True),
        (".github/a.md", "tools: []", True),
        (".github/a.md", "tools: ['*']", False),
        (".github/a.md", "tools: [edit/createFile]", False),
        (".opencode/a.md", "tools: {write: false, edit: true, bash: false}", True),
        (".opencode/a.md", "permission: {edit: deny}", False),
    ],
)
def test_which_agents_are_read_only(path, keys, expected):
    text = f"---\nname: a\ndescription: b\n{keys}\n---\nLook.\n"
    assert tools.is_read_only(files.parse(text.encode(), Path(path)).personas[0]) is expected


def test_one_tool_of_a_server_does_not_become_all_of_them(tmp_path):
    site = Site(tmp_path)
    servers = [{"id": "db", "command": "db"}]
    site.spec(targets=list(SYNC_TARGETS), tools=["db/query"], mcpServers=servers)
    site.sync()
    assert head(site.claude())["tools"] == "mcp__db__query"
    assert head(site.copilot())["tools"] == ["db/query"]
    assert head(site.read(".gemini/agents/scout.md"))["tools"] == ["mcp_db_query"]
    rules = head(site.read(".opencode/agents/scout.md"))["permission"]
    assert [*rules.items()][-2:] == [("*_*", "deny"), ("db_query", "allow")]
