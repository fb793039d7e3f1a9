"""`buzz agents attest`, for a harness that its owner runs by hand."""

from buzz_agents.hosting.own_relay import own_keys
from buzz_core.nostr import Keys
from buzz_core.nostr.keys import to_npub
from tests.support.programs import run
from tests.support.relay import running_relay


async def test_what_it_prints_admits_the_key_to_its_owners_closed_relay(home, tmp_path):
    owner, agent = own_keys(home), Keys.generate()
    tag = (await run("buzz", "--as-me", "agents", "attest", to_npub(agent.public))).out.strip()
    async with running_relay(tmp_path / "relay", owner=owner.public) as relay:
        variables = {"BUZZ_RELAY_URL": str(relay.address), "BUZZ_PRIVATE_KEY": agent.nsec}
        assert (await run("buzz", "channels", "list", **variables)).code != 0
        assert (await run("buzz", "channels", "list", BUZZ_AUTH_TAG=tag, **variables)).code == 0


async def test_it_is_for_the_owner_and_takes_only_another_public_key(home):
    owner, agent = own_keys(home), Keys.generate()
    assert "--as-me" in (await run("buzz", "agents", "attest", agent.public)).complaint
    for key in (owner.public, agent.nsec, "Scout"):
        refused = await run("buzz", "--as-me", "agents", "attest", key)
        assert refused.code and not refused.out and agent.nsec not in refused.complaint
