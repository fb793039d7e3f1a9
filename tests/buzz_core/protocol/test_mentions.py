import pytest

from buzz_core.errors import InvalidInput
from buzz_core.nostr import to_npub
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile

ANN, ANN_LEE, SCOUT = (
    Profile("a" * 64, "Ann"),
    Profile("b" * 64, "Ann Lee"),
    Profile("c" * 64, "Scout"),
)
MEMBERS = [ANN, ANN_LEE, SCOUT]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@Ann, @ann lee and @SCOUT.", [ANN, ANN_LEE, SCOUT]),
        ("**@Ann** (@Scout) _@Ann Lee_", [ANN, SCOUT, ANN_LEE]),
        ("@Ann's idea; @Ann again", [ANN]),
        ("@Ann Leeds", [ANN]),
        ("请@Scout看看", [SCOUT]),
        ("@Annie @Anné ann@scout.dev @Scout/tools @types/node", []),
        ("`@Ann` and\n```\n@Scout\n```\n@Ann Lee", [ANN_LEE]),
        (f"nostr:{to_npub(SCOUT.key)}", [SCOUT]),
    ],
)
def test_who_is_mentioned(text, expected):
    assert mentions.resolve(text, MEMBERS) == [member.key for member in expected]


def test_a_shared_name_needs_a_choice():
    twin = Profile("d" * 64, "ann")
    with pytest.raises(InvalidInput, match="2 members are called Ann"):
        mentions.resolve("@Ann", [ANN, twin])
    assert mentions.resolve("@Ann", [ANN, twin], chosen=[twin.key]) == [twin.key]


@pytest.mark.parametrize(
    ("text", "bare"),
    [
        ("!cancel", "!cancel"),
        (" @scout: !Rotate \n", "!rotate"),
        ("@Scout @Ann Lee !shutdown", "!shutdown"),
        ("@Scout !allow  K3F9P", "!allow k3f9p"),
        ("@Scout !cancel the order", None),
        ("tell @Scout !cancel", None),
        ("@Nobody !cancel", None),
        ("!allow", None),
    ],
)
def test_owner_commands(text, bare):
    command = OwnerCommand.parse(text, MEMBERS)
    assert (command and str(command)) == bare
