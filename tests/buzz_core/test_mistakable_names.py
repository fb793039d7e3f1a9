import json

import pytest

from buzz_core.client.state.people import People
from buzz_core.nostr import Template, to_npub
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.people import mentions
from tests.support.relay import agent_of, person


def called(people, name, identity=None, at=1):
    identity = identity or person()
    people.apply(identity.sign(Template(0, json.dumps({"name": name}), created_at=at)))
    return identity


@pytest.mark.parametrize(
    "double",
    ["Bill", "BILL", "BiII", "Bi\u200dll", "Bill\u3164", "\uff22ill", "\u0412\u0456ll", "Bill."],
)
def test_names_that_look_alike_are_marked_for_as_long_as_they_do(double):
    people = People()
    bill, bo = called(people, "Bill"), called(people, "Bo")
    assert people[bill.key].name == "Bill"
    eve = called(people, double)
    assert people[bill.key].name == f"Bill ⟦{to_npub(bill.key)[:13]}⟧"
    assert people[eve.key].is_marked and people[bo.key].name == "Bo"
    assert people.find(people[eve.key].name) == eve.key
    assert mentions.resolve(f"@{people[eve.key].name} hi", people.all_profiles()) == [eve.key]
    assert mentions.resolve("@Bill hi", people.all_profiles(), [bill.key]) == [bill.key]
    called(people, "Eve", eve, at=2)
    assert (people[bill.key].name, people[eve.key].name) == ("Bill", "Eve")


def test_a_name_cannot_hold_a_badge_or_start_like_a_line_of_the_clients():
    people = People()
    for name, shown in (
        ("Scout ⟦agent⟧", "Scout [agent]"),
        ("Scout \u0430gent", "Scout \u0430gent"),
        ("Scout agent", "Scout agent"),
    ):
        member = people[called(people, name).key]
        assert member.is_marked and member.given_name == shown
    for sign in "·\u1427!✗":
        assert people[called(people, f"{sign} Ada left").key].given_name == "\ufffd Ada left"
    assert people[called(people, "Ada" + "\u2800" * 50 + "x").key].name == "Ada x"


def test_a_deleted_agent_does_not_mark_the_one_that_took_its_name():
    people, ada = People(), person()
    old, new = (called(people, "Scout", agent_of(ada)) for _ in range(2))
    assert people[new.key].is_marked
    people.apply(ada.sign(directory.record(old.key, "Scout", Gate(), deleted=True)))
    assert people[old.key].is_marked and not people[new.key].is_marked
