"""Two writers of one memory."""

import asyncio
from types import SimpleNamespace

import pytest

from buzz_core.client.api.memory import MemoryApi
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Conflict
from buzz_core.nostr import Template
from buzz_core.protocol.agents import memory
from buzz_core.protocol.agents.memory import MemoryCipher, hash_of
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import agent_of, person
from tests.support.waiting import until


async def memories_of(relay, agent):
    cipher = MemoryCipher.of_agent(agent.keys, agent.attestation.owner)
    return MemoryApi(await relay.http_client(agent), cipher)


async def text_of(memories):
    return (await memories.read("core"))[0]


async def test_of_several_commands_on_one_hash_only_one_succeeds(ada, buzz):
    scout, base = agent_of(ada.identity), f"core --base-hash {hash_of('old')}"
    assert (await buzz("mem set core old", who=scout)).code == 0
    patch = "@@ -1 +1 @@\n-old\n\\ No newline at end of file\n+{}\n"
    results = await asyncio.gather(
        *(buzz(f"mem patch {base}", patch.format(n).encode(), scout) for n in (0, 1)),
        buzz(f"mem set {base} -", b"2\n", scout),
    )
    codes = [each.code for each in results]
    assert sorted(codes) == [0, 5, 5]
    assert (await buzz("mem get core", who=scout)).out == f"{codes.index(0)}\n"
    assert (await buzz(f"mem set {base} late", who=scout)).code == 5
    assert "mem hash core" in (await buzz("mem set core --base-hash '' x", who=scout)).complaint


async def test_the_relay_takes_one_revision_on_each_base(relay):
    scout = agent_of(person())
    memories, peer = await memories_of(relay, scout), await relay.peer(scout)
    base = None
    for text in ("first", "second"):
        sealed = memories.cipher.encrypt("core", text)
        taken = await peer.publish(memory.based_on(sealed, base))
        rival = memory.based_on(memories.cipher.encrypt("core", "rival"), base)
        assert (await peer.refusal(rival.replacing(taken.created_at))).startswith("conflict:")
        base = taken
    await peer.publish(memories.cipher.encrypt("core", "by Buzz's CLI").replacing(base.created_at))
    assert await text_of(memories) == "by Buzz's CLI"


async def test_a_slower_rival_is_noticed_on_a_relay_that_does_not_check(relay, monkeypatch):
    monkeypatch.setattr("buzz_core.protocol.tags.is_stale_revision", lambda *_: False)
    monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", ())
    memories = await memories_of(relay, agent_of(person()))
    base = await memories.write("core", "old", None)
    head = await memories.head("core")

    async def meanwhile(_seconds):
        assert await text_of(memories) == "mine"
        rival = memory.based_on(memories.cipher.encrypt("core", "rival"), base)
        await memories.http.publish(rival.replacing(base.created_at + 30))

    monkeypatch.setattr("buzz_core.client.api.memory.asyncio", SimpleNamespace(sleep=meanwhile))
    with pytest.raises(Conflict):
        await memories.write("core", "mine", head)
    with pytest.raises(Conflict):
        await memories.write("core", "late", head)
    assert await text_of(memories) == "rival"


@pytest.mark.parametrize("is_built_on", [False, True])
async def test_a_write_whose_answer_is_lost_is_no_conflict(tmp_path, is_built_on):
    scout = agent_of(person())
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        direct = await memories_of(relay, scout)

        async def is_stored():
            return await direct.head("core")

        class Deafened(HttpClient):
            async def publish(self, *arguments, **options):
                proxy.is_deaf = True
                return await super().publish(*arguments, **options)

        async with Deafened(proxy.address, scout) as http:
            mine = asyncio.create_task(MemoryApi(http, direct.cipher).write("core", "mine", None))
            head = await until(is_stored)
            for text in ("more", "most") if is_built_on else ():
                await direct.write("core", text, await direct.head("core"))
            proxy.drop(stay_down=False)
            assert await mine == head.event
        assert await text_of(direct) == ("most" if is_built_on else "mine")


async def test_an_unreadable_revision_can_be_replaced(relay):
    memories = await memories_of(relay, agent_of(person()))
    sealed, other = (memories.cipher.encrypt(slug, "x") for slug in ("core", "mem/other"))
    await memories.http.publish(Template(sealed.kind, other.content, sealed.tags))
    assert await memories.head("core") is None
    await memories.write("core", "mended", None)
    assert await text_of(memories) == "mended"
