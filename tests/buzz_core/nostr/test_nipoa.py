import pytest

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys, Template, nipoa
from buzz_core.nostr.nipoa import Attestation

# The vector in Buzz's NIP-OA.
OWNER, AGENT = Keys((1).to_bytes(32)), Keys((2).to_bytes(32))
CONDITIONS = "kind=1&created_at<1713957000"
DIGEST = "08cdecd55af4c28d3801fd69615dcf5cc04fab3bc134b38a840bf157197069a6"
SIGNATURE = (
    "8b7df2575caf0a108374f8471722b233c53f9ff827a8b0f91861966c3b9dd5cb"
    "2e189eae9f49d72187674c2f5bd244145e10ff86c9f257ffe65a1ee5f108b369"
)
TAG = ("auth", OWNER.public, CONDITIONS, SIGNATURE)


def test_the_vector():
    assert nipoa.digest(AGENT.public, CONDITIONS).hex() == DIGEST
    assert Attestation.verify(TAG, AGENT.public).tag == TAG


@pytest.mark.parametrize(
    ("template", "signer", "owner"),
    [
        (Template(1, "", (TAG,), 1713956999), AGENT, OWNER.public),
        (Template(1, "", (TAG,), 1713957000), AGENT, None),
        (Template(9, "", (TAG,), 1713956999), AGENT, None),
        (Template(1, "", (TAG, TAG), 1713956999), AGENT, None),
        (Template(1, "", (TAG,), 1713956999), Keys((3).to_bytes(32)), None),
    ],
)
def test_an_event_proves_an_owner_only_within_the_conditions(template, signer, owner):
    assert nipoa.owner_of(template.sign(signer)) == owner


@pytest.mark.parametrize(
    "conditions",
    ["kind=01", "kind=1&", " kind=1", "kind=65536", "created_at<4294967296", "age=1", "kind=1\n"],
)
def test_malformed_conditions_are_refused_even_when_signed(conditions):
    with pytest.raises(InvalidInput, match="conditions"):
        Attestation.issue(OWNER, AGENT.public, conditions)


def test_nobody_attests_themselves():
    with pytest.raises(InvalidInput, match="own owner"):
        Attestation.issue(OWNER, OWNER.public)
