import time

from buzz_core.nostr import Event
from buzz_core.protocol.chat import messages, reactions
from tests.support.relay import dated
from tests.support.waiting import until


def body(ada):
    """The timeline's text, without the sidebar or the scroll mark."""
    return [line[25:100].rstrip() for line in ada.text.splitlines()[1:30]]


async def history(relay, count):
    writer, start = await relay.peer(), int(time.time()) - 800
    room = await writer.create("general")
    posts = (dated(messages.post(room, f"line {n}."), start + n // 2, n) for n in range(count))
    return writer, room, [await writer.publish(post) for post in posts]


async def test_scrolling_back_shows_every_line_once_and_loading_moves_nothing(relay, in_general):
    await history(relay, 700)
    async with in_general() as ada:
        await ada.sees("line 699.")
        timeline, room = ada.panes.channel.timeline, ada.panes.current
        assert not room.complete
        seen = set()

        async def reached_the_top():
            await ada.press("pageup")
            before = [line for line in body(ada) if line.startswith("   line")]
            await until(lambda: not ada.panes._is_loading_older)
            await ada.picture()
            assert [line for line in body(ada) if line.startswith("   line")][-10:] == before[-10:]
            seen.update(before)
            return "   line 0." in seen

        seen.update(body(ada))
        while not await reached_the_top():
            pass
        assert seen >= {f"   line {n}." for n in range(700)}
        assert not timeline.is_following


async def test_changes_above_and_below_leave_the_text_in_place(relay, in_general):
    writer, room, events = await history(relay, 150)
    async with in_general() as ada:
        await ada.sees("line 149.")
        await ada.press("pageup", "pageup")
        await ada.stops_seeing("line 149.")
        before = body(ada)
        await writer.publish(messages.edit(room, events[3].id, "now\nthree\nlines"))
        await writer.publish(messages.retract(events[4].id))
        await writer.publish(reactions.react(events[149].id, "👍"))
        await writer.publish(messages.post(room, "news"))
        await ada.sees("1 new message")
        assert body(ada) == before


async def test_vim_keys_move_between_messages_and_panes(relay, in_general):
    await history(relay, 60)
    async with in_general() as ada:
        await ada.sees("line 59.")
        await ada.press("up", "k", "k")
        await ada.sees("▌  line 57.")
        await ada.press("g")
        await ada.sees("▌  line 0.")
        await ada.press("j")
        await ada.sees("▌  line 1.")
        await ada.press("G", "question_mark")
        await ada.sees("Help")
        assert ada.where("On a message")[1] < 5
        await ada.press("escape")
        await ada.sees("▌  line 59.")
        await ada.press("h", "k", "enter")
        await ada.sees("Mentions", "Needs you")
        await ada.press("escape", "i")
        await ada.type("jk")
        await ada.sees("│ jk")


async def test_a_message_taller_than_the_screen_can_be_read_through(in_general, bo):
    await bo.send(bo.general, "before")
    await bo.send(bo.general, "\n".join(f"row {number}." for number in range(80)))
    async with in_general() as ada:
        await ada.sees("row 79.")
        await ada.press("up")
        seen = ada.text
        while "▌  before" not in ada.text:
            await ada.press("up")
            seen += ada.text
        assert all(f"row {number}." in seen for number in range(80))


async def test_the_mouse_selects_text_and_messages(in_general, bo):
    await bo.send(bo.general, "界界 alpha beta\ngamma delta")
    async with in_general() as ada:
        await ada.sees("gamma delta")
        x, y = ada.where("gamma")
        await ada.drag(ada.where("beta"), (x + 4, y))
        await until(lambda: ada.app.clipboard == "beta\ngamma")
        await ada.click("alpha", times=2)
        await ada.sees("Thread", "Reply")


async def test_links_and_the_signed_event(in_general, bo):
    text = "[docs](https://a.example/x) (see https://b.example/y_(z)). [run](file:///bin/sh) \x9b"
    sent = await bo.send(bo.general, text)
    async with in_general() as ada:
        await ada.sees("docs (https://a.example/x)")
        await ada.press("up", "o")
        await ada.sees("Copy https://a.example/x", "Copy https://b.example/y_(z) ")
        assert "Copy file" not in ada.text
        await ada.press("j", "enter")
        await until(lambda: ada.app.clipboard == "https://b.example/y_(z)")
        await ada.press("v")
        await ada.sees("Signed event", f'"id": "{sent.id}"', "\\u009b")
        await ada.press("c")
        await until(lambda: sent.id in ada.app.clipboard)
        assert Event.from_json(ada.app.clipboard).is_authentic()


async def test_a_forum_has_posts_comments_and_one_vote_each(relay, in_general, bo):
    async with in_general() as ada:
        await ada.press("ctrl+n")
        await ada.type("ideas")
        await ada.press("tab", "tab", "tab", "down", "enter")
        await ada.sees("≡ ideas", "No posts yet")
        await ada.say("Ship on Fridays")
        await ada.sees("△ 0")
        forum = await bo.client.create_or_join("ideas")
        await bo.load(forum)
        post = next(entry for entry in forum.timeline() if hasattr(entry, "message"))
        for up in (True, False, True, True):  # A relay keeps them all.
            await bo.client.publish(reactions.vote(forum.id, post.id, up=up))
        await bo.send(forum, "Never", post.id)
        await ada.sees("△ 1", "1 comment")
        for key, shown in (("u", "▲ 2"), ("minus", "▼ 0"), ("minus", "△ 1")):
            await ada.press(*(["up", key] if key == "u" else [key]))
            await ada.sees(shown)
        stored = await relay.query(bo.identity, {"kinds": [9, 45001, 45003], "#h": [forum.id]})
        assert sorted(event.kind for event in stored) == [45001, 45003]


async def test_a_very_long_message_is_cut_and_can_be_read_whole(in_general, bo):
    await bo.send(bo.general, "".join(f"{number}\n" for number in range(10_000)))
    async with in_general() as ada:
        await ada.sees(" 399", "It goes on")
        await ada.press("up", "w", "G")
        await ada.sees("9999")


async def test_moving_from_a_message_that_has_just_gone(in_general, bo):
    async with in_general() as ada:
        await bo.send(bo.general, "stays")
        doomed = await bo.send(bo.general, "goes")
        await ada.sees("goes")
        await ada.press("up")
        ada.panes.current.apply(bo.identity.sign(messages.retract(doomed.id)))  # With no redraw.
        await ada.press("k")
        await ada.sees("▌  stays")
