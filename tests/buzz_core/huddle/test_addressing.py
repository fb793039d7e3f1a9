import pytest

from buzz_core.huddle.addressing import RequestGatherer, addressee
from buzz_core.huddle.roster import Roster
from buzz_core.protocol.people.profiles import Profile

ADA = Profile("a" * 64, "Ada Lovelace")
SCOUT = Profile("b" * 64, "Scout", owner=ADA.key)
REVIEWER = Profile("c" * 64, "Code Reviewer", owner=ADA.key)
MEMBERS = Roster([ADA, SCOUT, REVIEWER], frozenset({SCOUT.key, REVIEWER.key}))


@pytest.mark.parametrize(
    ("said", "member", "text"),
    [
        ("Scout, fix the failing test.", SCOUT, "fix the failing test."),
        ("scout. Fix it", SCOUT, "Fix it"),
        ("Scout fix the failing test", SCOUT, "fix the failing test"),
        ("Okay, so, Scout, can you look?", SCOUT, "can you look?"),
        ("Hey Scout the build is red", SCOUT, "the build is red"),
        ("Scott, fix it", SCOUT, "fix it"),
        ("Can you fix the test, Scout?", SCOUT, "Can you fix the test?"),
        ("Code reviewer, look at this", REVIEWER, "look at this"),
        ("I wonder if @Scout knows", SCOUT, "I wonder if @Scout knows"),
        ("@Scout go on", SCOUT, "go on"),
        ("Ada, ask Scout", ADA, "ask Scout"),
    ],
)
def test_a_name_that_is_called(said, member, text):
    assert addressee(said, MEMBERS) == (member, text)


@pytest.mark.parametrize(
    "said",
    [
        *("", "...", "Okay.", "Scout fixed the test yesterday.", "Scout is slow today."),
        *("Scout's change is fine.", "I asked Scout, and it failed.", "We could ask Scout."),
        *("Doubt, I think, is wise.", "Code, tests and docs are done."),
        "`@Scout` is how you call it",
    ],
)
def test_a_name_that_is_only_spoken_of(said):
    assert addressee(said, MEMBERS) is None


def test_a_person_with_a_similar_name_is_not_taken_for_the_agent():
    scott = Profile("d" * 64, "Scott Adams")
    assert (
        addressee("Scott, look at this", MEMBERS._replace(members=[SCOUT, scott])).member == scott
    )
    assert (
        addressee("Scout, look", MEMBERS._replace(members=[SCOUT, Profile("d" * 64, "Scout")]))
        is None
    )


@pytest.mark.parametrize(
    ("utterances", "requests"),
    [
        ([("Scout, fix the", True), ("failing test.", False)], ["fix the failing test."]),
        ([("Scout.", False), ("Fix the test.", False)], ["Fix the test."]),
        ([("Scout, fix it.", True), ("", False)], ["fix it."]),
        ([("Scout, fix it.", False), ("Then we go to lunch.", False)], ["fix it."]),
        ([("Scout.", False), ("Ada, are you there?", False), ("Good.", False)], []),
    ],
)
def test_a_request_with_pauses_is_one_request(utterances, requests):
    gatherer = RequestGatherer()
    found = [gatherer.add(ADA.key, text, MEMBERS, goes_on=goes_on) for text, goes_on in utterances]
    assert [each.text for each in found if each] == requests


def test_another_speaker_cannot_finish_a_request():
    gatherer = RequestGatherer()
    gatherer.add(ADA.key, "Scout,", MEMBERS, goes_on=False)
    assert gatherer.add("d" * 64, "delete the branch", MEMBERS, goes_on=False) is None
