import pytest

from buzz_core.client.api.search import MessageSearch
from buzz_core.errors import BuzzError


async def found(workspace, query):
    search, hits = MessageSearch(query, workspace.state, workspace.client.http), []
    while search.has_more:
        hits += await search.next_page()
    hits += (await search.canvases()).values()
    return sorted(hit.text for hit in hits)


async def test_operators_edits_canvases_and_pages(relay):
    ada, bo = await relay.workspace("Ada L"), await relay.workspace("Bo")
    room, other = await ada.client.create_or_join("room"), await ada.client.create_or_join("other")
    many = sorted(f"note {number}" for number in range(70))
    for text in many:
        await ada.send(room, text)
    await ada.edit(other, await ada.send(other, "first wording"), "second wording")
    await bo.send(await bo.client.create_or_join("room"), "a note of mine")

    assert await found(ada, "note from:me") == await found(ada, 'FROM:"ada l" in:room') == many
    assert await found(ada, "note from:@bo after:2020-01-01") == ["a note of mine"]
    assert await found(ada, "wording") == await found(ada, "in:#other") == ["second wording"]
    assert await found(ada, "note before:2020-01-01") == await found(ada, "after:today") == []

    for number in range(10):  # More channels than one request can ask about.
        last = await ada.client.create_channel(f"team {number}", private=True)
    await ada.save_canvas(last, "Decisión: MySQL", None)
    await ada.save_canvas(last, "Decisión: Postgres", last.canvas.revision)
    assert await found(ada, "postg DECISION from:me") == ["Decisión: Postgres"]
    for query in ("mysql", "gres", "postgres in:room", "postgres from:bo", "postgres after:today"):
        assert await found(ada, query) == []
    assert await found(bo, "postgres") == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [("from:nobody", "Nobody here"), ("in: room", "after in:"), ("before:31/3", "Write a date")],
)
async def test_a_bad_operator_names_its_cause(relay, query, cause):
    with pytest.raises(BuzzError, match=cause):
        await found(await relay.workspace("Ada"), query)
