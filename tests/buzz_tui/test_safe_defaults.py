"""What the client shows, asks and erases with no option set."""

import asyncio
import re

from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.client.storage import review_copies
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import RepoName
from tests.support.programs import relay_process
from tests.support.waiting import until
from tests.support.window import window


async def test_a_webhook_has_the_shared_address_and_its_secret_in_a_header(home):
    async with window(home, (80, 24), name="Ada") as ada:
        await ada.sees("Message #general")
        assert "not encrypted" not in ada.text
        await asyncio.to_thread(
            ada.app.context.own.start, None, Sharing(SharingMethod.ADDRESS, "127.0.0.2")
        )
        await ada.say("/workflows")
        await ada.sees("No workflow yet")
        await ada.press("n")
        await ada.click("by webhook")
        await ada.sees("Valid:")
        await ada.press("ctrl+s")
        await ada.sees("x-webhook-secret:")
        await ada.press("enter")
        first = await until(lambda: ada.app.clipboard)
        assert re.fullmatch(
            r"POST https://127\.0\.0\.2:\d+/hooks/[\w-]+\nx-webhook-secret: \S+\n"
            r"Certificate pin: sha256//\S{44}",
            first,
        )
        await ada.sees("w webhook", "esc back")
        await ada.press("w")
        await ada.sees("Replace the webhook secret")
        await ada.press("enter")
        await ada.sees("x-webhook-secret:")
        await ada.press("enter")
        await until(lambda: ada.app.clipboard != first)
        assert ada.app.clipboard.splitlines()[::2] == first.splitlines()[::2]


async def test_a_relay_elsewhere_with_no_tls_is_marked(home, tmp_path):
    async with (
        relay_process(tmp_path / "plain", "--host=127.0.0.2", "--open", "--no-tls") as (_, address),
        window(home, (80, 24), relay=address.websocket, name="Ada") as ada,
    ):
        await ada.sees("not encrypted ·")


async def test_a_review_copy_goes_with_its_repository(relay, bo, in_general, home, monkeypatch):
    monkeypatch.setattr("buzz_tui.room_screen._PRUNE_SECONDS", 0.05)
    peer = await relay.peer(bo.identity)
    app = await peer.publish(repos.announce("app", channel=bo.general.id))
    await peer.publish(repos.announce("docs", channel=bo.general.id))
    async with in_general() as ada:
        closed, kept = (
            review_copies.path_of(RepoName(bo.me, id_), ada.app.context.folder)
            for id_ in ("app", "docs")
        )
        for folder in (closed, kept, home / "reviews/former"):
            folder.mkdir(parents=True)
        await peer.publish(repos.bind(app, await peer.create("closed", private=True)))
        await until(lambda: not closed.exists() and not (home / "reviews").exists())
        assert kept.exists()


async def test_the_studio_installs_a_skill_with_hooks_only_once_allowed(
    in_general, tmp_path, monkeypatch
):
    (source := tmp_path / "ship").mkdir()
    (source / "SKILL.md").write_text("---\nname: ship\ndescription: Ships\nhooks: {}\n---\nGo.\n")
    (project := tmp_path / "shop").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(project)
    async with in_general() as ada:
        await ada.press("f3")
        await ada.sees("Workers")
        await ada.press("n")
        await ada.click("4 Skills")
        await ada.sees("None here yet")
        await ada.press("i")
        await ada.say(str(source))
        await ada.sees("Skill ship: has hooks", "do not install")
        await ada.press("n")
        await ada.sees("It was not installed")
        assert not list(project.rglob("SKILL.md"))
        await ada.press("enter")
        await ada.sees("y allow")
        await ada.press("y")
        await ada.sees("■ ship")
