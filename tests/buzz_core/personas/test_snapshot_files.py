import base64
import io
import json
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys, nip44
from buzz_core.personas import convert, files
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, McpServerSpec, Persona

FORMATS = ["agent.json", "agent.png", "team.json", "team.png"]
MEMORY = {"core": "I am Scout.\n", "mem/plans": "Ship."}


def agent(**changes):
    data = {
        "format": "buzz-agent-snapshot",
        "version": 1,
        "definition": {"name": "scout", "sourceIsBuiltin": False, "systemPrompt": "Look."},
        "profile": {"displayName": "Scout"},
        "memory": {"level": "none", "entries": []},
    }
    return data | {k: data.get(k, {}) | v if isinstance(v, dict) else v for k, v in changes.items()}


def team(*members):
    heading = {"name": "Crew", "instructions": "Be kind."}
    return {"format": "buzz-team-snapshot", "version": 1, "team": heading, "members": members}


def read(data, keys=None):
    data = data if isinstance(data, bytes) else json.dumps(data, indent=1).encode()
    return files.parse(data, Path("a.json"), keys)


def picture(colour, format_="PNG", size=4, carried=None):
    info = PngImagePlugin.PngInfo()
    if carried:
        info.add_text("buzz_agent_snapshot", base64.b64encode(json.dumps(carried).encode()))
    Image.new("RGB", (size, size), colour).save(result := io.BytesIO(), format_, pnginfo=info)
    return result.getvalue()


def exported(bundle, format_, memory="none"):
    (data,) = convert.convert(bundle, format_, memory).files.values()
    return data


def json_in(data, format_):
    if format_.endswith("png"):
        data = base64.b64decode(Image.open(io.BytesIO(data)).info[f"buzz_{format_[:-4]}_snapshot"])
    return json.loads(data)


@pytest.mark.parametrize("format_", FORMATS)
def test_a_snapshot_is_written_as_it_was_read(format_):
    one = agent(definition={"effort": "high", "parallelism": 2}, note="mine")
    data = team(one, agent()) if format_.startswith("team") else one
    written = exported(read(data), format_)
    assert json_in(written, format_) == json.loads(json.dumps(data))
    assert (read(written).format, read(written).personas) == (format_, read(data).personas)


@pytest.mark.parametrize(("format_", "size"), [("agent.png", (4, 4)), ("team.png", (1, 1))])
def test_a_card_has_its_text_ahead_of_its_picture(format_, size):
    bundle = read(agent(profile={"avatarDataUrl": pack.data_url(picture("red", "JPEG"))}))
    card = exported(bundle, format_)
    assert card.index(b"tEXtbuzz_") < card.index(b"IDAT")
    assert Image.open(io.BytesIO(card)).size == size


def test_a_cards_picture_is_the_avatar_unless_it_has_one_or_is_a_stand_in():
    def avatar(size, **profile):
        card = picture("red", size=size, carried=agent(profile=profile))
        return pack.avatar_of(read(card).personas[0])

    assert avatar(4) == picture("red")
    assert avatar(4, avatarDataUrl=pack.data_url(picture("blue"))) == picture("blue")
    assert avatar(1) is None


def test_an_avatar_that_is_not_base64_is_not_written_as_a_picture():
    bundle = read(agent(profile={"avatarDataUrl": "data:image/svg+xml,<svg>ab</svg>"}))
    result = convert.convert(bundle, "pack")
    assert not any(name.startswith("avatars/") for name in result.files)
    assert [loss.field for loss in result.losses] == ["avatar"]


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize(("level", "kept"), [("none", 0), ("core", 1), ("everything", 2)])
def test_memory_is_exported_only_by_choice(format_, level, kept):
    entries = [{"slug": slug, "body": body} for slug, body in MEMORY.items()]
    bundle = read(agent(memory={"level": "everything", "entries": entries, "older": "private"}))
    data = json_in(exported(bundle, format_, level), format_)
    assert data.get("members", [data])[0]["memory"] == {"level": level, "entries": entries[:kept]}


def test_memory_is_left_out_by_default_and_that_is_said():
    bundle = Bundle(personas=[Persona(id="a", name="A", memory=MEMORY)])
    (loss,) = convert.convert(bundle, "agent.json").losses
    assert str(loss) == "a: memory is exported only by choice"


@pytest.mark.parametrize("format_", FORMATS)
def test_no_secret_or_setting_of_a_machine_is_exported(format_):
    names = (
        "privateKeyNsec",
        "authTag",
        "relayUrl",
        "agentCommand",
        "environmentValues",
        "envVars",
    )
    settings = dict.fromkeys(names, "hunter2") | {"environment": {"REGION": "hunter2"}}
    bundle = read(agent(definition=settings, note=(nsec := Keys.generate().nsec)))
    bundle.personas[0].mcp_servers = [McpServerSpec("db", "hunter2")]
    text = json.dumps(json_in(exported(bundle, format_), format_))
    assert "hunter2" not in text and nsec not in text
    assert '"environment": ["REGION"]' in text


def test_a_locked_card_opens_for_its_owner_and_its_agent_only():
    owner, bot = Keys.generate(), Keys.generate()
    text = nip44.encrypt(json.dumps(agent()), nip44.conversation_key(owner, bot.public))
    lock = {"ownerPubkey": owner.public, "agentPubkey": bot.public, "ciphertext": text}
    card = picture(
        "red", carried={"format": "buzz-agent-snapshot-encrypted", "version": 1, "encryption": lock}
    )
    assert [read(card, keys).personas[0].prompt for keys in (owner, bot)] == ["Look.", "Look."]
    for keys in (None, Keys.generate()):
        with pytest.raises(InvalidInput, match="locked"):
            read(card, keys)


def test_nulls_letter_case_and_a_decimal_point_change_nothing():
    loose = {key.title(): value for key, value in team(agent(version=1.0)).items()}
    loose["Members"][0]["definition"]["model"] = None
    assert read(loose) == read(team(agent()))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (agent(version=2), "a.json:3: version: Only version 1"),
        (agent(definition={"name": " "}), "a.json:5: definition.name: It is missing"),
        (agent(definition={"respondTo": "all"}), "respondTo: “all” is not known"),
        (agent(definition={"respondTo": "allowlist"}), "respondToAllowlist: It is empty"),
        (agent(definition={"respondToAllowlist": ["ada"]}), "64 hex digits"),
        (agent(memory={"entries": [{"slug": "core", "body": "x"}]}), "It is none, but there are"),
        (agent(memory={"level": "core", "entries": [{"slug": "../x"}]}), "Each entry needs a slug"),
        (team(), "members: It is missing or empty"),
        ({"type": "team", "name": "Old"}, "Export the agent or team again"),
        (picture("red"), "holds no snapshot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_snapshot_is_refused(data, words):
    with pytest.raises(InvalidInput, match=words):
        read(data)


def test_sizes_are_limited():
    with pytest.raises(InvalidInput, match="over the limit of 5,120 KiB"):
        read(agent(definition={"systemPrompt": "x" * 5 * 2**20}))
    with pytest.raises(InvalidInput, match="over 2 MiB"):
        read(agent(profile={"avatarDataUrl": pack.data_url(bytes(2 * 2**20 + 1))}))


def test_each_bad_member_is_named_with_its_own_line():
    data = team(agent(), agent(version=7), agent(), agent(version=8))
    with pytest.raises(InvalidInput) as refusal:
        read(data)
    lines = json.dumps(data, indent=1).splitlines()
    assert [(x.field, lines[x.line - 1].strip()) for x in refusal.value.problems] == [
        ("members.1.version", '"version": 7,'),
        ("members.3.version", '"version": 8,'),
    ]
