"""`buzz social`."""

import json

import pytest

from tests.support.relay import agent_of

KEY = "ab" * 32


async def test_notes_are_read_back_a_page_at_a_time(buzz, ada, relay):
    first = (await buzz("social publish --content One")).json["event_id"]
    await buzz("social publish --content -", stdin=b"Two")
    last = (await buzz(f"social publish --content Three --reply-to {first}")).json["event_id"]
    bo = (await relay.peer()).identity
    (reply,) = (await buzz(f"social event --event {last}", who=bo)).json
    assert (reply["kind"], reply["tags"][0]) == (1, ["e", first, "", "reply"])
    assert (await buzz(f"social event --event {KEY}")).json == []
    page = await buzz(f"social notes --pubkey {ada.key} --limit 1", who=bo)
    assert (json.loads(page.out), json.loads(page.err)["notice"]) == ([reply], "truncated")
    older = f"social notes --pubkey me --before {reply['created_at']} --before-id {last}"
    assert [x["content"] for x in (await buzz(older)).json] == ["Two", "One"]


async def test_contacts_are_replaced_even_within_a_second(buzz, ada):
    await buzz("""social set-contacts --contacts '[]'""")
    listed = [{"pubkey": KEY.upper(), "petname": "Bo"}, {"pubkey": KEY}, {"pubkey": ada.key}]
    await buzz("social set-contacts --contacts -", stdin=json.dumps(listed).encode())
    (event,) = (await buzz("social contacts --pubkey me")).json
    assert event["tags"] == [["p", KEY, "", "Bo"], ["p", ada.key, "", ""]]
    assert f"{KEY}, Bo" in (await buzz("--format table social contacts --pubkey me")).out


async def test_a_set_replaces_only_the_one_with_its_name(buzz, ada):
    agent = agent_of(ada.identity)
    for name, topic in (("work", "git"), ("play", "go"), ("work", "rust")):
        tags = json.dumps([["d", name], ["t", topic]])
        assert (await buzz(f"social set-list --kind 30003 --tags '{tags}'", who=agent)).json
    listing = f"social list --pubkey {agent.key} --kind 30003"
    assert sorted(x["tags"][1][1] for x in (await buzz(listing)).json) == ["go", "rust"]
    rows = (await buzz(f"--format compact {listing} --d-tag play")).json
    assert rows == [{"list": "play", "tag": "t", "values": ["go"]}]


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("publish --content ' '", "Write something"),
        ("publish --content Hi --reply-to 12", "64 hex digits"),
        ("set-contacts --contacts '{}'", "takes JSON"),
        ("""set-contacts --contacts '[{"pubkey":"Bo"}]'""", "64 hex digits"),
        ("set-list --kind 9 --tags '[]'", "10000"),
        ("set-list --kind 30000 --tags '[]'", "needs a name"),
        ("set-list --kind 10000 --tags '[[]]'", "is empty"),
        ("list --pubkey me --kind 10000 --d-tag x", "Leave out --d-tag"),
        (f"notes --pubkey me --before-id {KEY}", "--before"),
    ],
)
async def test_bad_input_is_explained(buzz, line, remedy):
    done = await buzz(f"social {line}")
    assert (done.code, remedy in done.complaint) == (1, True)
