import pytest

from buzz_core.errors import NotAdmitted
from buzz_core.nostr import Filter


async def test_a_query_for_what_is_private_is_not_blamed_on_the_login(relay):
    http = await relay.http_client((await relay.peer()).identity)
    with pytest.raises(NotAdmitted, match="private to whom it names") as refusal:
        await http.query(Filter(kinds=[44100]))
    assert "login" not in str(refusal.value)
