"""A member cannot pass for another, for an agent or for the client."""

from buzz_core.client.identity import Identity
from buzz_core.nostr import Keys, to_npub
from buzz_tui.widgets.text.titles import fitted_name
from tests.support.relay import agent_of
from tests.support.waiting import until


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


async def test_look_alikes_stay_apart_in_a_narrow_sidebar(relay, in_general):
    async with in_general(size=(80, 24)) as ada:
        names = ("Scout", "Scout", "Release manager", "Release manager")
        agents = [await relay.workspace(x, agent_of(ada.workspace.identity)) for x in names]
        await ada.workspace.client.open_dm([agents[0].me])
        marks = [f"⟦{to_npub(each.me)[5:9]}⟧" for each in agents]

        def in_sidebar():
            sidebar = "\n".join(line[:21] for line in ada.text.splitlines())
            return [sidebar.count(mark) for mark in marks]

        await until(lambda: in_sidebar() == [2, 1, 1, 1], lambda: ada.text)
        await ada.press("f2")
        await ada.sees("Your agents", f"Scout {marks[1]}", f"Release ma… {marks[3]}")


async def test_keys_that_start_alike_are_told_apart_further_on(relay, bo):
    both = [Keys.parse(f"{number:064x}") for number in (603, 263)]
    assert [keys.npub[:13] for keys in both] == ["npub12aygdqy0", "npub12ayglg58"]
    for keys in both:
        await relay.workspace("Scout", Identity(keys))
    people = bo.state.people
    await until(lambda: all(people[keys.public].is_marked for keys in both))
    names = [fitted_name(bo.state, people[keys.public], 13) for keys in both]
    assert names == ["Scout ⟦…dqy0⟧", "Scout ⟦…lg58⟧"]
