import base64
import json
import time

import aiohttp
import pytest
from msgspec.structs import replace

from buzz_core.client.identity import Identity
from buzz_core.errors import NotAdmitted
from buzz_core.nostr import Template, nip42, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import profiles
from tests.support.relay import agent_of, person, running_relay
from tests.support.waiting import until

OWNER = person()
BODY = b'[{"kinds":[0]}]'


async def post(url, body=BODY, **headers):
    async with aiohttp.request("POST", url, data=body, headers=headers) as response:
        return response.status, await response.json()


@pytest.mark.parametrize(
    ("identity", "admitted"),
    [
        (OWNER, True),
        (agent_of(OWNER), True),
        (person(), False),
        (agent_of(person()), False),
        (agent_of(agent_of(OWNER)), False),
        (agent_of(OWNER, "created_at<1000"), False),
        (Identity(person().keys, agent_of(OWNER).attestation), False),
    ],
)
async def test_a_closed_relay_admits_its_owner_and_their_agents(tmp_path, identity, admitted):
    async with running_relay(tmp_path, owner=OWNER.key) as relay:
        peer, http = await relay.stranger(identity), await relay.http_client(identity)
        if admitted:
            assert await peer.log_in(relay.address) == (True, "")
            assert await http.query(profiles.of()) == []
        else:
            assert await peer.log_in(relay.address) == (False, "restricted: not a relay member")
            assert await peer.read(profiles.of()) == "auth-required: not authenticated"
            assert (
                await peer.refusal(profiles.describe("Eve")) == "auth-required: not authenticated"
            )
            with pytest.raises(NotAdmitted):
                await http.query(profiles.of())


async def test_an_attested_socket_vouches_for_http_only_while_it_is_open(tmp_path):
    agent = agent_of(OWNER)
    async with running_relay(tmp_path, owner=OWNER.key) as relay:

        async def status():
            return (await relay.http(Identity(agent.keys), "POST", "/query", [{"kinds": [0]}]))[0]

        assert await status() == 403
        peer = await relay.peer(agent)
        assert await status() == 200
        await peer.socket.close()
        await until(lambda: not relay.community.presence.sockets)
        assert await status() == 403


async def test_a_login_is_for_one_challenge_one_relay_and_one_minute(relay):
    port = relay.address.port
    for spoil in (
        lambda peer: nip42.answer("0" * 64, relay.address),
        lambda peer: nip42.answer(peer.challenge, RelayAddress("relay.example.com", port)),
        lambda peer: nip42.answer(peer.challenge, RelayAddress("localhost", port + 1)),
        lambda peer: replace(
            nip42.answer(peer.challenge, relay.address), created_at=int(time.time()) - 90
        ),
    ):
        peer = await relay.stranger()
        accepted, reason = await peer.submit(spoil(peer), "AUTH")
        assert not accepted and reason.startswith("auth-required: verification failed")
        assert not (await peer.log_in(relay.address))[0]
    assert await (await relay.stranger()).log_in(RelayAddress("localhost", port)) == (True, "")


async def test_a_public_url_is_another_name_for_the_same_relay(tmp_path):
    public = RelayAddress.parse("https://relay.example.com")
    async with running_relay(tmp_path, public=[public]) as relay:
        assert await (await relay.stranger()).log_in(public) == (True, "")


async def test_an_http_login_works_once_for_one_request(relay):
    url = f"{relay.address.http}/query"
    login = nip98.authorization(OWNER.keys, "POST", url, BODY)
    assert (await post(url, b"[{}]", Authorization=login))[0] == 401
    assert (await post(f"{relay.address.http}/count", Authorization=login))[0] == 401
    assert await post(url, Authorization=login) == (200, [])
    assert await post(url, Authorization=login) == (401, {"error": "NIP-98: replay detected"})

    old = Template(27235, "", (("u", url), ("method", "POST")), 1000).sign(OWNER.keys)
    for headers in (
        {},
        {"X-Pubkey": OWNER.key},
        {"Authorization": "Nostr ü"},
        {"Authorization": f"Nostr {base64.b64encode(old.to_json()).decode()}"},
    ):
        assert (await post(url, **headers))[0] == 401


async def test_it_describes_itself_to_anyone(relay):
    async with aiohttp.ClientSession(relay.address.http) as http:
        assert await (await http.get("/health")).text() == "ok"
        info = json.loads(await (await http.get("/")).text())
    assert (info["self"], info["limitation"]["auth_required"]) == (relay.key, True)
