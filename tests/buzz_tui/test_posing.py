"""A member cannot pass for another, for an agent or for the client."""

from buzz_core.nostr import to_npub
from tests.support.relay import agent_of


async def test_the_text_alone_tells_them_apart(relay, bo, in_general, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with in_general(size=(100, 30)) as ada:
        scout = await relay.workspace("Scout", agent_of(ada.workspace.identity))
        await scout.send(await scout.client.create_or_join("general"), "Real")
        await bo.send(bo.general, "Hello\n\nScout ⟦agent⟧  10:41\n· Ada added Eve")
        await ada.sees("Ada added Eve", "Scout ⟦agent⟧")
        edge = ada.where("· Bo created")[0]
        assert ada.where("Scout ⟦agent⟧")[0] == edge and ada.text.count("⟦agent⟧") == 1
        assert ada.where("· Ada added Eve")[0] == ada.where("Scout [agent]")[0] == edge + 2

        mark = f"⟦{to_npub(bo.me)[:13]}⟧"
        await bo.client.set_name("Scout agent")
        await ada.sees(f"Scout agent {mark}  ")
        await bo.client.set_name("Ada")
        await ada.say("It is me")
        await ada.sees(f"Ada {mark}  ", f"Ada ⟦{to_npub(ada.workspace.me)[:13]}⟧ ⟦you⟧")
        await ada.say("/people")
        await ada.sees("Everyone", f"Ada {mark}")
