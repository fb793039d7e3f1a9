"""The SQL is held to the in-memory matcher that live delivery uses."""

import random

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from buzz_core.nostr import Event, Filter, Keys, Template
from buzz_core.protocol.chat import search
from relay.audit import AuditLink
from relay.folder import DataFolder
from relay.state import StoredEvent
from relay.store import Scope, ScopedQuery
from relay.store.sqlite import search_index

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
        yield StoredEvent(
            template.sign(chance.choice(AUTHORS)), chance.choice(CHANNELS), None, readers
        )


HISTORY = list(make_history())
HIDDEN = {stored_event.event.id for stored_event in HISTORY[::9]}
IDS = [stored_event.event.id for stored_event in HISTORY]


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
def store(tmp_path, database):
    with DataFolder(tmp_path, database).store() as store:
        with store.transaction() as transaction:
            for stored_event in HISTORY:
                transaction.events.insert(stored_event, ())
            for id_ in HIDDEN:
                transaction.events.hide(id_)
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
        stored_event.event
        for stored_event in HISTORY
        if wanted.matches(stored_event.event)
        and stored_event.channel in channels
        and stored_event.event.id not in HIDDEN
        if stored_event.readers is None or "me" in stored_event.readers
    ]
    expected.sort(key=lambda event: (-event.created_at, event.id))
    query = ScopedQuery(wanted, Scope(channels, "me"))
    with store.snapshot() as snapshot:
        assert list(map(Event.from_json, snapshot.query(query, limit))) == expected[:limit]
        assert snapshot.count(query) == len(expected)


def test_a_lookup_is_not_mistaken_for_a_write(store):
    """The writer undoes a whole group when a job is refused after it has written."""
    with store.transaction() as transaction:
        transaction.events.insert(StoredEvent(Template(1, "buffered").sign(AUTHORS[0])), ())
        before = transaction.writes
        assert transaction.event("0" * 64) is None
        assert transaction.writes == before


def test_a_row_with_any_number_is_listed(store):
    """Otherwise `verify` would pass a row that was put in before the first."""
    links = [AuditLink(seq, 0, "", b"", b"", "", b"") for seq in range(-2, 450)]
    with store.transaction() as transaction:
        for link in links:
            transaction.put_link(link)
    with store.snapshot() as snapshot:
        assert list(snapshot.links()) == links
        assert [row.id.hex() for row in snapshot.rows()] == IDS


WORDS = [
    "deploy",
    "Déployé",
    "de",
    "a_b",
    "it's",
    "日本語",
    "本",
    "x" * 3000,
    "x" * 2999 + "y",
    "&|!:*",
]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(TEXTS, min_size=8, max_size=8), st.lists(TEXTS, min_size=4, max_size=4), st.data())
def test_search_finds_every_phrase_in_the_latest_text_best_first(store, texts, queries, data):
    visible = [x for x in HISTORY if x.readers is None and x.event.id not in HIDDEN][:8]
    with store.transaction() as transaction:
        for stored_event, text in zip(visible, texts, strict=True):
            transaction.events.index_text(stored_event, text)
    indexed = [" ".join(search.words(text)) for text in texts]
    for query in queries:
        query = query[: data.draw(st.integers(0, 40))].replace(
            " ", data.draw(st.sampled_from(" -"))
        )
        runs = [" " + " ".join(run) for run in search.phrases(query)]
        found = [
            (number, words[: search.RANKED_CHARACTERS])
            for number, words in enumerate(indexed)
            if runs and all(run in f" {words}" for run in runs)
        ]
        expected = [visible[number].event for number in search.best_first(found[::-1], query)]
        asked = ScopedQuery(Filter(search=query), Scope(CHANNELS, "me"))
        with store.snapshot() as snapshot:
            assert [*map(Event.from_json, snapshot.search(asked, 0, 100))] == expected
            assert snapshot.count(asked) == len(expected)


def test_search_is_the_same_before_and_after_texts_enter_the_index(store, monkeypatch):
    monkeypatch.setattr(search_index, "RECENT_EVENTS", 8)
    monkeypatch.setattr(search_index, "PARTITION_EVENTS", 5)
    chance, texts = random.Random(2), {}
    for number in range(80):
        stored_event = StoredEvent(
            Template(9, f"new {number}", (), number + chance.randrange(9)).sign(AUTHORS[0])
        )
        with store.transaction() as transaction:
            if (step := chance.random()) < 0.8 or not texts:
                transaction.events.insert(stored_event, ())
            else:
                stored_event = chance.choice([*texts][-6:])
            if step < 0.9 or not texts:
                texts[stored_event] = " ".join(chance.choices(WORDS[:8], k=3))
                transaction.events.index_text(stored_event, texts[stored_event])
            else:
                transaction.events.hide(stored_event.event.id)
                del texts[stored_event]
        query = chance.choice(["dep", "de-de", "b it", "本", "ploy"])
        indexed = {x: " ".join(search.words(text)) for x, text in reversed(texts.items())}
        since, until = (chance.choice([None, chance.randrange(number + 9)]) for _ in range(2))
        wanted = Filter(search=query, since=since, until=until)
        found = [
            (x.event, words[: search.RANKED_CHARACTERS])
            for x, words in indexed.items()
            if search.matches(words, query) and wanted.matches(x.event)
        ]
        with store.snapshot() as snapshot:
            answer = snapshot.search(ScopedQuery(wanted, Scope([""], "me")), 0, 100)
            assert [*map(Event.from_json, answer)] == search.best_first(found, query)
    with store.snapshot() as snapshot:
        assert {x.stored_event: x.words for x in snapshot.event_copies() if x.words} == indexed


@pytest.mark.parametrize("place", ["", "a-b", "repo:a.b_c-d", 'repo:"x'])
def test_search_keeps_to_the_places_in_scope(store, monkeypatch, place):
    monkeypatch.setattr(search_index, "RECENT_EVENTS", 1)
    here, there = (
        StoredEvent(Template(1, each).sign(AUTHORS[0]), each) for each in (place, "elsewhere")
    )
    with store.transaction() as transaction:
        for stored_event in (here, there):
            transaction.events.insert(stored_event, ())
            transaction.events.index_text(stored_event, "deploy")
    with store.snapshot() as snapshot:
        query = ScopedQuery(Filter(search="dep"), Scope({"", place}, "me"))
        assert snapshot.search(query, 0, 9) == [here.event.to_json()]


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("wanted", "places"),
    [
        (Filter(kinds=[1, 9], authors=[keys.public for keys in AUTHORS]), ["", "a"]),
        (Filter(kinds=[9], authors=["ab" * 32]), ["a"]),
        (Filter(kinds=[0], search="deploy"), [""]),
        (Filter(kinds=[9], search="deploy", since=3000), ["a"]),
    ],
    ids=["several authors", "a silent author", "a search of profiles", "a search by date"],
)
def test_a_read_does_not_go_through_a_busy_channel(store, monkeypatch, wanted, places):
    monkeypatch.setattr(search_index, "RECENT_EVENTS", 1)
    sample = Template(9).sign(AUTHORS[0])
    with store.transaction() as transaction:
        for number in range(3000):
            event = msgspec.structs.replace(sample, id=f"{number:064x}", created_at=number)
            transaction.events.insert(StoredEvent(event, "a"), ())
            transaction.events.index_text(StoredEvent(event, "a"), "deploy")
    steps, query = [], ScopedQuery(wanted, Scope(places, "me"))
    with store.snapshot() as snapshot:
        snapshot.version()  # The first statement reads the schema.
        snapshot._sql._database.set_progress_handler(lambda: steps.append(1), 1)
        snapshot.search(query, 0, 5) if wanted.search else snapshot.query(query, 5)
    assert 0 < len(steps) < 3000


def test_ascii_is_split_into_words_as_any_other_text_is():
    text = "".join(f"A{chr(number)}b" for number in range(128))
    assert [*search.words(text), "e"] == search.words(f"{text} é")


def test_odd_values_are_only_values(store):
    long = "".join(random.Random(1).choices("abcdefgh", k=50_000))
    stored_event = StoredEvent(Template(1, "", (("t", long),)).sign(AUTHORS[0]))
    with store.transaction() as transaction:
        transaction.events.insert(stored_event, ())
    with store.snapshot() as snapshot:
        for value, count in ((long, 1), ("\0", 0), ("%s", 0)):
            assert (
                snapshot.count(ScopedQuery(Filter(tags={"t": [value]}), Scope([""], "me"))) == count
            )
        assert snapshot.workflow("\0") is snapshot.event_in_slot(1, AUTHORS[0].public, "\0") is None
        assert snapshot.replies("\0", 1, (0, ""), Scope([""], "me"), 1) == []
