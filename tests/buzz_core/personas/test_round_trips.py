from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from buzz_core.personas import convert, editing, files, model
from buzz_core.personas.formats import pack, spec
from buzz_core.personas.model import (
    Bundle,
    Capability,
    Glob,
    McpServerSpec,
    Persona,
    PersonaTriggers,
)
from buzz_core.personas.parsing import file_tree, values

seeded = settings(
    derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck)
)

AWKWARD = [
    *("no", "null", "1.10", "007", "1e3", "~", "a: b", "# c", "- d", "---", "<<", "*", "[", "{x}"),
    *('"', "'", '"""', "\\", "|", "é", "翻訳", "🐝", "plain"),
]
LINES = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=3).map(" ".join)
TEXTS = st.lists(LINES | st.sampled_from(["", "  x "]), max_size=3).map(
    lambda lines: "\n".join([*lines, "end"]).strip()
)
IDS = st.sampled_from(["a", "scout-2", "007", "no", "true"])
COUNTS = st.none() | st.integers(1, 10**6)


def some(items, key=None):
    return st.lists(items, max_size=3, unique_by=key or (lambda x: x))


SERVERS = some(
    st.builds(
        McpServerSpec,
        IDS,
        st.just("npx"),
        some(LINES),
        st.dictionaries(st.sampled_from("AB"), LINES),
    ),
    lambda server: server.id,
).map(lambda servers: sorted(servers, key=lambda server: server.id))
COMMON = {"id": IDS, "name": LINES, "description": LINES, "prompt": TEXTS}
SPEC = COMMON | {
    "role": st.sampled_from(model.ROLES),
    **dict.fromkeys(("expertise", "topics", "workflow", "never", "never_include"), some(TEXTS)),
    **dict.fromkeys(("intents", "delegates_to", "context_packs"), some(IDS)),
    "path_globs": some(st.builds(Glob, LINES, st.sampled_from(model.PRIORITIES))),
    **dict.fromkeys(("tools", "skills"), some(st.builds(Capability, IDS, st.just("") | LINES))),
    "permissions": st.dictionaries(st.sampled_from(["can_delegate", "can_fly"]), st.booleans()),
    "mcp_servers": SERVERS,
    "template": st.sampled_from(values.TEMPLATES),
    "claude_max_turns": COUNTS,
}
PERSONA = COMMON | {
    "provider": st.sampled_from(["", "ollama"]),
    "model": st.sampled_from(["", "big", "llama:8b"]),
    "temperature": st.none() | st.floats(0, 2),
    "max_context_tokens": COUNTS,
    "subscribe": st.none() | some(IDS),
    "triggers": st.builds(PersonaTriggers, st.booleans(), some(LINES), st.booleans()),
    "thread_replies": st.booleans(),
    "mcp_servers": SERVERS,
}
SNAPSHOT = COMMON | {
    "model": LINES,
    "parallelism": COUNTS,
    "respond_to": st.sampled_from(["", "anyone", "owner-only"]),
    "name_pool": some(LINES),
    "memory": st.dictionaries(st.sampled_from(["core", "mem/plans"]), st.text(max_size=9)),
}
NAMED_BY_ID = COMMON | {"id": st.just("scout"), "name": st.just("scout")}
TOOLS = some(st.sampled_from(["read", "edit", "search", "execute"]).map(Capability))
FITTING = {
    **dict.fromkeys(("spec", "spec-short", "spec-legacy"), SPEC),
    **dict.fromkeys(("persona", "pack"), PERSONA),
    **dict.fromkeys(("agent.json", "agent.png", "team.json", "team.png"), SNAPSHOT),
    "claude": NAMED_BY_ID
    | {"tools": TOOLS, "claude_mcp_servers": SERVERS, "claude_max_turns": COUNTS},
    "copilot": COMMON | {"tools": TOOLS, "mcp_servers": SERVERS},
    "codex": NAMED_BY_ID,
    "gemini": NAMED_BY_ID | {"name": LINES, "mcp_servers": SERVERS, "claude_max_turns": COUNTS},
    "opencode": NAMED_BY_ID | {"temperature": PERSONA["temperature"]},
    "cursor": NAMED_BY_ID | {"claude_background": st.booleans()},
}


def through(persona, format_):
    result = convert.convert(Bundle(personas=[persona]), format_, "everything", drop_limits=True)
    if format_ == "pack":
        return pack.read(file_tree.MemoryTree(result.files)).personas[0], result.losses
    ((name, data),) = result.files.items()
    return files.parse(data, Path(f".{format_}", name)).personas[0], result.losses


@pytest.mark.parametrize("format_", FITTING)
@seeded
@given(st.data())
def test_what_a_format_can_hold_comes_back_whole(format_, data):
    persona = data.draw(st.builds(Persona, **FITTING[format_]))
    assert through(persona, format_) == (persona, [])


@seeded
@given(st.builds(Persona, **NAMED_BY_ID), st.permutations(list(FITTING)))
def test_a_plain_agent_survives_a_tour_of_the_formats(persona, formats):
    travelled = persona
    for format_ in sorted(formats, key=lambda name: name.startswith("spec")):  # Those add a role.
        travelled, _ = through(travelled, format_)
    assert travelled.changed_fields() == persona.changed_fields() | {"role": "worker"}


@seeded
@given(st.builds(Persona, **SPEC | PERSONA | SNAPSHOT))
def test_a_field_either_arrives_or_is_listed(persona):
    for format_ in FITTING:
        back, losses = through(persona, format_)
        listed = {loss.field.split()[0] for loss in losses}
        changed = {
            name for name, value in persona.changed_fields().items() if getattr(back, name) != value
        }
        assert changed - listed <= {"prompt", "tools", "skills", "mcp_servers"}
        assert persona.prompt in back.prompt
        servers = [*back.mcp_servers, *back.claude_mcp_servers]
        assert "mcp_servers" in listed or servers == persona.mcp_servers


@pytest.mark.parametrize("form", [spec.RICH, spec.SHORT, spec.OLDEST])
@seeded
@given(st.builds(Persona, **SPEC), st.builds(Persona, **SPEC))
def test_any_edit_gives_the_new_spec_and_keeps_what_a_person_added(form, before, after):
    written = spec.write(before, form).replace(b"\ndescription:", b"\n# Two\n\ndescription:", 1)
    new = editing.changed_spec(b"# One\n" + written + b"# Three\nmine: 1\n", "a", before, after)
    back = files.parse(new, Path("a.yml")).personas[0]
    assert back.changed_fields() == after.changed_fields() | {"extras": {"spec": {"mine": 1}}}
    assert all(comment in new for comment in (b"# One\n", b"# Two\n", b"# Three\n"))
