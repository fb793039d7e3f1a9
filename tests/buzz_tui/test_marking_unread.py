from tests.support.waiting import until


async def test_a_mark_holds_in_the_open_channel_and_through_a_restart(in_general, bo):
    def unread():
        return [each.text for each in ada.workspace.state.named("general").unread()]

    async with in_general() as ada:
        await ada.workspace.client.create_or_join("other")
        for text in ("one", "two", "three"):
            await bo.send(bo.general, f"point {text}")
        await ada.sees("point three")
        await until(lambda: not unread())
        await ada.press("up", "up", "m")
        await ada.sees("Unread from there on", " new ")
        await ada.press("escape")
        await bo.send(bo.general, "point four")
        await ada.sees("point four")
        assert ada.where("point one")[1] < ada.where(" new ")[1] < ada.where("point two")[1]
        assert unread() == ["point two", "point three", "point four"]
    async with in_general() as ada:
        await bo.send(bo.general, "point five")
        await ada.sees("point five")
        assert len(unread()) == 4
        await ada.click("# other")
        await ada.sees("Message #other")
        await ada.click("# general")
        await until(lambda: not unread())
