import hashlib
import io
import json
import stat
import zipfile

import pytest
from PIL import Image

from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, files
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Capability, PersonaTriggers
from buzz_core.personas.parsing import file_tree

DEFAULTS = {
    "model": "ollama:llama:8b",
    "temperature": 0.5,
    "subscribe": ["#general"],
    "triggers": {"mentions": False, "keywords": ["help"]},
    "thread_replies": False,
}


def persona(name, more=""):
    return f"---\nname: {name}\ndisplay_name: {name}\ndescription: Helps\n{more}\n---\nBe {name}.\n"


def skill(name):
    return f"---\nname: {name}\ndescription: Use when: asked\n---\nDo it.\n"


def contents(more="", others=None, **manifest):
    others = {"agents/a.persona.md": persona("a", more)} | (others or {})
    listed = [name for name in others if name.endswith(".persona.md")]
    manifest = {"id": "p", "name": "Pack", "version": "0.2.0", "personas": listed} | manifest
    every = {pack.MANIFEST: json.dumps(manifest, indent=1)} | others
    return {name: x if isinstance(x, bytes) else x.encode() for name, x in every.items()}


def folder(root, held):
    for name, data in held.items():
        file_tree.save(root / "pack" / name, data)
    return root / "pack"


def archive(root, held, prefix=""):
    with zipfile.ZipFile(root / "pack.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in held.items():
            zipped.writestr(prefix + name, data)
    return root / "pack.zip"


@pytest.fixture(params=[folder, archive])
def load(request, tmp_path):
    return lambda *more, **keys: files.read(request.param(tmp_path, contents(*more, **keys)))


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("", "broadcast_replies", False),
        ("", "thread_replies", False),
        ("thread_replies: true", "thread_replies", True),
        ("", "model", "llama:8b"),
        ("model: big", "provider", ""),
        ("temperature: null", "temperature", 0.5),
        ("temperature: 0", "temperature", 0),
        ("temperature: 0.70", "temperature", 0.7),
        ("subscribe: null", "subscribe", ["general"]),
        ("subscribe: []", "subscribe", []),
        ("subscribe: ['#ops']", "subscribe", ["ops"]),
        ("triggers: null", "triggers", PersonaTriggers(False, ["help"])),
        ("triggers: {}", "triggers", PersonaTriggers()),
        ("triggers: {all_messages: true}", "triggers", PersonaTriggers(True, [], True)),
        ("respond_to: {keywords: [x], mentions: null}", "triggers", PersonaTriggers(True, ["x"])),
        ("version: 9.9.9", "version", "0.2.0"),
    ],
)
def test_front_matter_replaces_a_default_whole_and_null_falls_through(load, line, field, value):
    assert getattr(load(line, defaults=DEFAULTS).personas[0], field) == value


@pytest.mark.parametrize(("runtime", "prefix"), [("goose", "GOOSE"), ("Buzz-Agent", "BUZZ_AGENT")])
def test_a_runtime_learns_the_model_through_its_own_variables(load, runtime, prefix):
    assert pack.environment(load(f"runtime: {runtime}", defaults=DEFAULTS).personas[0]) == {
        f"{prefix}_PROVIDER": "ollama",
        f"{prefix}_MODEL": "llama:8b",
        "GOOSE_TEMPERATURE": "0.5",
    }


def test_team_instructions_follow_the_prompt_even_if_undeclared(load):
    bundle = load("", {"instructions.md": "Be kind.\n"})
    assert bundle.whole_prompt(bundle.personas[0]) == "Be a.\n\n---\n# Team Instructions\nBe kind."


def test_a_listed_skill_goes_to_its_personas_and_any_other_to_all(load):
    others = {f"skills/{x}/SKILL.md": skill(x) for x in ("own", "shared")}
    a, b = load("skills: [./skills/own/]", others | {"b.persona.md": persona("b")}).personas
    assert (a.skills, b.skills) == (
        [Capability("own"), Capability("shared")],
        [Capability("shared")],
    )


def test_a_personas_server_replaces_the_packs_whole(load):
    shared = {
        "z": {"command": "z"},
        "db": {"command": "old", "env": {"A": "1"}},
        "web": {"url": "u"},
    }
    bundle = load(
        "mcp_servers: [{name: db, command: new}]", {".mcp.json": json.dumps({"mcpServers": shared})}
    )
    servers = bundle.personas[0].mcp_servers
    assert [(x.id, x.command, x.env) for x in servers] == [("db", "new", {}), ("z", "z", {})]
    assert "mcpServers.web: It has no command" in bundle.warnings[0]


@pytest.mark.parametrize(
    ("line", "hooks"),
    [
        ("hooks: null", {"on_start": "h/1", "on_stop": "h/1"}),
        ("hooks: {on_start: ./h/2}", {"on_start": "h/2", "on_stop": "h/1"}),
        ("hooks: {on_start: null}", {"on_stop": "h/1"}),
        ("hooks: {}", {}),
    ],
)
def test_a_personas_hooks_override_the_packs(load, line, hooks):
    shared = '{"on_start": "./h/1", "on_stop": "./h/1", "on_message": null}'
    others = {"hooks/hooks.json": shared, "h/1": "#!/bin/sh", "h/2": "#!/bin/sh"}
    assert load(line, others).personas[0].hooks == hooks


def test_an_empty_file_of_servers_is_not_taken_for_none(load):
    with pytest.raises(InvalidInput, match=r"mcp\.json: It is empty"):
        load("", {".mcp.json": ""})


def test_doubtful_things_are_warnings(load):
    others = {"skills/x/SKILL.md": skill("y"), "skills/bare/SKILL.md": "Do it."}
    bundle = load("", others, colour=1, defaults={"modle": "x", "triggers": {"mention": True}})
    wanted = ("defaults.triggers.mention:", "defaults.modle:", "left out", "Make it “x”", "colour:")
    assert all(words in x for words, x in zip(wanted, bundle.warnings, strict=True))
    assert bundle.personas[0].skills == [Capability("x")]


def test_one_bad_persona_does_not_hide_the_next(load):
    others = {"b.persona.md": persona("b"), "c.persona.md": persona("B"), "d.persona.md": "Hello"}
    with pytest.raises(InvalidInput) as refusal:
        load("colour: red", others, personas=["agents/a.persona.md", *others, "e.persona.md"])
    wanted = (
        "a.persona.md:5: colour: Buzz refuses this key",
        "c.persona.md:2: name: Another persona is called B",
        "d.persona.md:1: It must start with YAML",
        "plugin.json:10: personas.4: There is no “e.persona.md”",
    )
    assert all(x in y for x, y in zip(wanted, str(refusal.value).splitlines(), strict=True))


@pytest.mark.parametrize("key", ["id", "name", "version", "personas"])
def test_a_manifest_needs_its_keys(load, key):
    with pytest.raises(InvalidInput, match=rf"plugin.json:\d: {key}: It is missing or empty"):
        load(**{key: " "})


@pytest.mark.parametrize("path", ["../outside", "/outside", "a/../../outside", "..\\x", "C:\\x"])
@pytest.mark.parametrize("key", ["personas", "pack_instructions", "mcp_config", "hooks_config"])
def test_a_manifest_path_that_leaves_the_pack_is_refused(load, key, path):
    with pytest.raises(InvalidInput, match=rf"plugin.json:\d: {key}.* leads out of the pack"):
        load(**{key: path})


@pytest.mark.parametrize("line", ["skills: [../outside]", "hooks: {on_start: /outside}"])
def test_a_personas_path_that_leaves_the_pack_is_refused(load, line):
    with pytest.raises(InvalidInput, match=r"a.persona.md:5: .* leads out of the pack"):
        load(line)


@pytest.mark.parametrize("link", ["instructions.md", "skills/x/notes.md"])
def test_nothing_is_read_through_a_link_out_of_the_pack(tmp_path, link):
    file_tree.save(tmp_path / "outside/SKILL.md", skill("y").encode())
    root = folder(tmp_path, contents("", {"skills/x/SKILL.md": skill("x")}))
    (root / link).symlink_to(tmp_path / "outside/SKILL.md")
    with pytest.raises(InvalidInput, match=f"{link}: This path leads out"):
        files.read(root)


def test_a_linked_folder_is_not_followed(tmp_path):
    file_tree.save(tmp_path / "outside/SKILL.md", skill("y").encode())
    root = folder(tmp_path, contents("", {"skills/x/SKILL.md": skill("x")}))
    (root / "skills/y").symlink_to(tmp_path / "outside")
    assert list(files.read(root).files) == ["skills/x/SKILL.md"]


def test_an_avatar_outside_the_pack_is_not_taken_in(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "outside.png")
    bundle = files.read(folder(tmp_path, contents("avatar: ../outside.png")))
    assert pack.avatar_of(bundle.personas[0]) is None


def test_a_zip_may_wrap_the_pack_in_a_folder(tmp_path):
    held = contents("", {"skills/x/SKILL.md": skill("x"), "skills/x/.DS_Store": "junk"})
    assert files.read(archive(tmp_path, held, "pack-main/")) == files.read(folder(tmp_path, held))


@pytest.mark.parametrize(
    ("name", "mode"), [("../x", 0), ("/x", 0), ("a\\..\\..\\x", 0), ("link", stat.S_IFLNK)]
)
def test_a_zip_member_that_leaves_is_refused(tmp_path, name, mode):
    with zipfile.ZipFile(path := archive(tmp_path, contents()), "a") as zipped:
        (member := zipfile.ZipInfo(name)).external_attr = mode << 16
        zipped.writestr(member, "outside")
    with pytest.raises(InvalidInput, match="leads out"):
        files.read(path)


@pytest.mark.parametrize(("count", "size"), [(101, 2**20), (5001, 0)])
def test_a_zip_bomb_is_refused(tmp_path, count, size):
    path = archive(tmp_path, contents() | dict.fromkeys(map(str, range(count)), bytes(size)))
    with pytest.raises(InvalidInput, match="over 5,000 files or 100 MB"):
        files.read(path)


def test_a_zip_that_understates_a_size_is_refused(tmp_path):
    with zipfile.ZipFile(
        path := archive(tmp_path, contents()), "a", zipfile.ZIP_DEFLATED
    ) as zipped:
        zipped.writestr("large", bytes(2**20))
        zipped.getinfo("large").file_size = 10
    with pytest.raises(InvalidInput, match="damaged"):
        files.read(path)


def test_a_checksum_beside_a_zip_must_match(tmp_path):
    path, checksum = archive(tmp_path, contents()), tmp_path / "pack.zip.sha256"
    checksum.write_text(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  pack.zip\n")
    assert files.read(path).name == "Pack"
    checksum.write_text("0" * 64)
    with pytest.raises(InvalidInput, match="does not match"):
        files.read(path)


@pytest.mark.parametrize("format_", ["pack", "pack.zip"])
def test_a_pack_is_written_with_its_skills_hooks_and_pictures(load, tmp_path, format_):
    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    others = {
        "me.png": picture.getvalue(),
        "hooks/start": "#!/bin/sh\n",
        "hooks/helper": "x",
        "skills/x/SKILL.md": skill("x"),
        "instructions.md": "Be kind.",
    }
    line = "avatar: me.png\nhooks: {on_start: hooks/start}"
    bundle = load(line, others, defaults=DEFAULTS, description="Ours", license="MIT")
    (result := convert.convert(bundle, format_)).save(tmp_path / "out")
    assert (files.read(tmp_path / "out"), result.losses) == (bundle, [])
    assert pack.avatar_of(bundle.personas[0]) == picture.getvalue()
    lost = {loss.field for loss in convert.convert(bundle, "team.json").losses}
    assert {"skills/x", "hooks", "hooks/start", "subscribe", "license"} <= lost
