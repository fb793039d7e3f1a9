import pytest

from buzz_core.client.search import Search
from buzz_core.errors import BuzzError


async def found(workspace, query):
    search, hits = Search(query, workspace, workspace.lookup.bridge), []
    while search.has_more:
        hits += await search.next_page()
    return sorted(hit.text for hit in hits)


async def test_operators_edits_and_pages(relay):
    ada, bo = await relay.workspace("Ada L"), await relay.workspace("Bo")
    room, other = await ada.create_or_join("room"), await ada.create_or_join("other")
    many = sorted(f"note {number}" for number in range(70))
    for text in many:
        await ada.send(room, text)
    await ada.edit(other, await ada.send(other, "first wording"), "second wording")
    await bo.send(await bo.create_or_join("room"), "a note of mine")

    assert await found(ada, "note from:me") == await found(ada, 'FROM:"ada l" in:room') == many
    assert await found(ada, "note from:@bo after:2020-01-01") == ["a note of mine"]
    assert await found(ada, "wording") == await found(ada, "in:#other") == ["second wording"]
    assert await found(ada, "note before:2020-01-01") == await found(ada, "after:today") == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [("from:nobody", "Nobody here"), ("in: room", "after in:"), ("before:31/3", "Write a date")],
)
async def test_a_bad_operator_names_its_cause(relay, query, cause):
    with pytest.raises(BuzzError, match=cause):
        await found(await relay.workspace("Ada"), query)
