import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys, Template
from buzz_core.nostr.address import RelayAddress

KEYS = Keys.parse("01" * 32)
EVENT = Template(9, "hello", (("p", "a"), ("p", "b"), ("x",), ()), 100).sign(KEYS)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(), st.lists(st.tuples(st.text(), st.text()), max_size=3))
def test_the_id_is_the_hash_of_nip01s_serialisation(content, tags):
    event = Template(1, content, tuple(tags), 5).sign(KEYS)
    text = json.dumps([0, KEYS.public, 5, 1, tags, content], separators=",:", ensure_ascii=False)
    assert event.id == hashlib.sha256(text.encode()).hexdigest()
    assert Event.from_json(event.to_json()) == event
    assert event.is_authentic()


@pytest.mark.parametrize(
    "change",
    [
        {"content": "bye"},
        {"tags": ()},
        {"sig": "0" * 128},
        {"pubkey": Keys.parse("02" * 32).public},
    ],
)
def test_an_altered_event_is_not_authentic(change):
    assert not replace(EVENT, **change).is_authentic()


@pytest.mark.parametrize(
    "change",
    [
        {"id": EVENT.id.upper()},
        {"id": EVENT.id + "\n"},
        {"created_at": 10**30},
        {"created_at": 1.5},
        {"kind": -1},
        {"tags": [[1]]},
        {"content": "\ud800"},
    ],
)
def test_a_malformed_event_is_refused(change):
    with pytest.raises(InvalidInput):
        Event.from_json(json.dumps(json.loads(EVENT.to_json()) | change))


@pytest.mark.parametrize(
    ("fields", "matches"),
    [
        ({}, True),
        ({"kinds": []}, False),
        ({"kinds": [1, 9], "authors": [KEYS.public], "ids": [EVENT.id]}, True),
        ({"since": 100, "until": 100}, True),
        ({"since": 101}, False),
        ({"until": 100, "before_id": EVENT.id}, False),
        ({"until": 100, "before_id": "0" * 64}, True),
        ({"#p": ["b", "c"]}, True),
        ({"#p": ["a"], "#e": ["a"]}, False),
    ],
)
def test_filters(fields, matches):
    wanted = Filter.from_wire(fields)
    assert wanted.matches(EVENT) == matches
    assert wanted.to_wire() == fields


@pytest.mark.parametrize(
    ("url", "socket", "http"),
    [
        (" HTTP://LocalHost:3000/ ", "ws://localhost:3000", "http://localhost:3000"),
        ("wss://relay.example.com:443", "wss://relay.example.com", "https://relay.example.com"),
        ("ws://[::1]:9", "ws://[::1]:9", "http://[::1]:9"),
    ],
)
def test_relay_addresses(url, socket, http):
    address = RelayAddress.parse(url)
    assert (address.websocket, address.http) == (socket, http)


@pytest.mark.parametrize(
    "url",
    ["", "localhost:3000", "ftp://a", "ws://", "ws://a:99999", "ws://a b", "ws://[", "ws://a..b"],
)
def test_a_wrong_url_says_how_to_write_one(url):
    with pytest.raises(InvalidInput, match="Write it like"):
        RelayAddress.parse(url)
