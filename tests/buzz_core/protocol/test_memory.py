import pytest

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys, Template, nip44
from buzz_core.protocol.agents.memory import MemoryCipher, slug_for

AGENT, OWNER = (Keys(number.to_bytes(32)) for number in (1, 2))
CIPHER = MemoryCipher.of_agent(AGENT, OWNER.public)
# NIP-AE's reference vectors. An event's id covers its address and its ciphertext.
VECTORS = [
    (
        "mem/example",
        "hello, agent memory",
        "f4a594177b7aeea4fe99a09efbf74ae85f0126244f322135682c405888a38689",
    ),
    (
        "mem/notes/2026-05-12",
        "meeting note: [[mem/example]]",
        "1a43298ea1fa9b73462a85b9f16f5f6bd2a7ab18b0b02424e5ec3f3b8a48e030",
    ),
    ("mem/example", None, "c8604bef05295856a67a88ec895e07b5b47a2febc23c82934734096a7b123b63"),
    (
        "core",
        "test agent. see [[mem/example]] and [[mem/notes/2026-05-12]].",
        "980419c4d231266471242456c832d0c2eb1e6974468dc795f3ae327484129058",
    ),
]


@pytest.mark.parametrize("number", range(4))
def test_the_vectors(number):
    slug, text, id_ = VECTORS[number]
    sealed = CIPHER.encrypt(slug, text, nonce=(number + 1).to_bytes(32))
    event = Template(sealed.kind, sealed.content, sealed.tags, 1_700_000_000 + number).sign(AGENT)
    assert event.id == id_
    entry = MemoryCipher.of_owner(OWNER, AGENT.public).decrypt(event)
    assert (entry.slug, entry.text) == (slug, text)


def event_with(body, slug="core", signer=AGENT, more=()):
    tags = (("d", CIPHER.address(slug)), ("p", OWNER.public), *more)
    return Template(30174, nip44.encrypt(body, CIPHER.key), tags).sign(signer)


def test_what_the_nip_calls_invalid_is_passed_over():
    sound = '{"slug":"core","profile":"x","later":{"a":1}}'
    assert CIPHER.decrypt(event_with(sound)).text == "x"
    for event in [
        event_with(sound, signer=OWNER),
        event_with(sound, slug="mem/other"),
        event_with(sound, more=[("p", AGENT.public)]),
        event_with(sound, more=[("d", "")]),
        event_with(sound.replace('"a":1', '"a":1,"a":2')),
        event_with('{"slug":"Bad","value":"x"}', slug="Bad"),
        *map(
            event_with, ('{"slug":"core","profile":null}', '{"slug":"core","value":"x"}', "[]", "{")
        ),
        *map(
            event_with,
            ('{"slug":"core","profile":1}', r'{"slug":"core","profile":"\ud800"}', "[" * 9000),
        ),
    ]:
        assert CIPHER.decrypt(event) is None


def test_slugs():
    assert [slug_for(x) for x in ("core", "a", "mem/a/b_1")] == ["core", "mem/a", "mem/a/b_1"]
    for name in ("", "A", "a/", "-a", "../a", "a\n", "a" * 65, "/".join(["a" * 60] * 5)):
        with pytest.raises(InvalidInput):
            slug_for(name)
