"""The SQL is held to the in-memory matcher that live delivery uses."""

import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from buzz_core.nostr import Event, Filter, Keys, Template
from relay.folder import Folder
from relay.state import Filed
from relay.store import Query, Scope

AUTHORS = [Keys(bytes([number]) * 32) for number in (1, 2, 3)]
KINDS, CHANNELS = [1, 7, 9], ["", "a", "b"]
VALUES = ["x", "X", "", "'; --", "é", "7"]


def make_history():
    chance = random.Random(1)
    for number in range(250):
        tags = [(chance.choice("ept"), chance.choice(VALUES)) for _ in range(chance.randrange(4))]
        tags += chance.sample([("e",), (), ("title", "x"), ("t", "x", "more")], 1)
        template = Template(chance.choice(KINDS), str(number), tuple(tags), chance.randrange(8))
        readers = chance.choice([None, None, None, (), ("me",), ("you",), ("you", "me")])
        yield Filed(template.sign(chance.choice(AUTHORS)), chance.choice(CHANNELS), None, readers)


HISTORY = list(make_history())
HIDDEN = {filed.event.id for filed in HISTORY[::9]}
IDS = [filed.event.id for filed in HISTORY]


def some(values, most=3):
    return st.frozensets(st.sampled_from(values), max_size=most)


FILTERS = st.builds(
    Filter,
    ids=st.none() | st.none() | some(IDS, 30),
    authors=st.none() | some([keys.public for keys in AUTHORS]),
    kinds=st.none() | some([*KINDS, 5]),
    tags=st.dictionaries(st.sampled_from("ept"), some(VALUES), max_size=2),
    since=st.none() | st.integers(0, 5),
    until=st.none() | st.integers(0, 8),
    before_id=st.none() | st.sampled_from(IDS),
)


@pytest.fixture
def store(tmp_path):
    with Folder(tmp_path).store() as store:
        with store.transaction() as transaction:
            for filed in HISTORY:
                transaction.insert(filed, ())
            for id_ in HIDDEN:
                transaction.hide(id_)
        yield store


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=600,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(FILTERS, st.just(frozenset(CHANNELS)) | some(CHANNELS), st.sampled_from([0, 1, 7, 1000]))
def test_sql_finds_what_the_matcher_does_in_the_same_order(store, wanted, channels, limit):
    expected = [
        filed.event
        for filed in HISTORY
        if wanted.matches(filed.event)
        and filed.channel in channels
        and filed.event.id not in HIDDEN
        if filed.readers is None or "me" in filed.readers
    ]
    expected.sort(key=lambda event: (-event.created_at, event.id))
    query = Query(wanted, Scope(channels, "me"))
    with store.snapshot() as snapshot:
        assert list(map(Event.from_json, snapshot.query(query, limit))) == expected[:limit]
        assert snapshot.count(query) == len(expected)


def test_a_lookup_is_not_mistaken_for_a_write(store):
    """The writer undoes a whole group when a job is refused after it has written."""
    with store.transaction() as transaction:
        transaction.insert(Filed(Template(1, "buffered").sign(AUTHORS[0])), ())
        before = transaction.writes
        assert transaction.event("0" * 64) is None
        assert transaction.writes == before
