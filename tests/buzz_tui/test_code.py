"""Repositories, tickets and diffs, with the real relay and the real git."""

import shutil

import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import HttpClient
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.tickets import Ticket, Tip
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.members import Role
from buzz_tui import clock
from scripts import sample_code
from tests.buzz_tui.test_snapshots import ADA, SCOUT, matches_snapshot  # noqa: F401 - a fixture
from tests.support.git import git, project_on
from tests.support.programs import unused_port
from tests.support.relay import agent_of
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e

GIT = shutil.which("git")


@pytest.fixture
async def project(relay, bo, tmp_path):
    """Bo's, bound to #general."""
    return await project_on(relay, tmp_path / "work", await relay.peer(bo.identity), bo.general.id)


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["80x24", "160x45"])
async def test_a_review(home, tmp_path, size, matches_snapshot, monkeypatch):  # noqa: F811
    monkeypatch.setattr(clock, "age_label", lambda _: "2h ago")
    (tmp_path / "git").symlink_to(GIT)
    async with window(home, size, name="Ada", channel="release") as me:
        await me.sees("Message #release")
        scout = Identity(SCOUT, Attestation.issue(ADA, SCOUT.public))
        async with HttpClient(me.workspace.relay, scout) as http:
            await http.publish(profiles.describe("Scout"))
        await me.workspace.client.add_member(me.panes.current, scout.key, Role.BOT)
        await me.press("f4")
        await me.sees("No repository yet")
        await sample_code.stage(me.app.context, scout, tmp_path / "app")
        await matches_snapshot(me, "repositories", "1 issue, 1 pull request open")
        await me.press("enter")
        await matches_snapshot(me, "tickets", "Open 2", "buzz --as-me repos clone app")
        await me.press("enter")
        await me.sees("3 files changed")
        await me.press("d")
        await me.sees("compare_digest")
        await until(lambda: me.app.screen.query_one("DiffView").diff_layout.diff.is_colored)
        await matches_snapshot(me, "diff")
        await me.press("n")
        await me.sees("A binary file", "2 of 3")
        await me.press("p")
        await me.sees("compare_digest")
        await me.press("r")
        await me.sees("Comment on app/auth.py:3")
        await me.say("good")
        await me.sees("not sent yet")
        await me.press("a")
        await me.sees("1 comment to send")
        await me.press("enter")
        await me.sees("✓ approved by Ada", "L merge")
        await me.press("escape")
        await matches_snapshot(me, "pull", "commented on app/auth.py:3", "Ada approved")
        await me.press("m")
        await matches_snapshot(me, "merge", "Merge the pull request?")
        await me.press("enter")
        await me.sees("Ada merged it")
        assert "x reopen" not in me.text
        api = RepositoryApi(me.workspace.client.http)
        (pull,) = await api.list_tickets((await api.repo("app")).name, [Kind.PULL])
        assert (await api.refs(pull.ticket.repo)).commits["refs/heads/main"] == pull.version
        await me.press("escape")
        await me.sees("Open 1", "Closed 1")
        await me.press("right")
        await me.sees("merged pull request · Scout")


async def test_from_a_new_repository_to_an_agents_hands(relay, bo, in_general):
    async with in_general(size=(80, 24)) as ada:
        scout = await relay.workspace("Scout", agent_of(ada.workspace.identity))
        await ada.say("/code")
        await ada.sees("No repository yet")
        await ada.press("n")
        await ada.fill("my app", "")
        await ada.sees("cannot name a repository")
        await ada.press("ctrl+u")
        await ada.say("app")
        await ada.sees("no code yet", f"--relay {relay.address.websocket} repos connect app")
        await ada.press("n")
        await ada.say("x" * 300)
        await ada.type("It crashes")
        await ada.press("ctrl+s")
        await ada.sees("A title is 1 to 256 bytes", "It crashes")
        await ada.press("escape")
        await ada.sees("Your draft is kept")
        await ada.press("n")
        await ada.sees("xxxx", "It crashes")
        await ada.press("end", "ctrl+u")
        await ada.type("Crash")
        await ada.press("ctrl+s")
        await ada.sees("Issue in app", "No comment yet")
        await ada.press("r")
        await ada.say("@Bo seen this?")
        await until(lambda: any("seen this" in x.message.text for x in bo.inbox.items()))
        await ada.sees("History", "@Bo seen this?")
        await ada.stops_seeing("Comment on")
        await ada.press("a")
        await ada.pick("not in the channel")
        await ada.sees("Hand the issue to Scout")
        await ada.press("enter")
        await ada.sees("Scout is not in #general")
        await ada.press("enter")
        await ada.sees("Thread", "@Scout Please take this issue")

        def asked():
            return [x.message for x in bo.general.thread(bo.general.latest_root())][-1]

        await until(lambda: scout.me in asked().mentions)
        assert "buzz://issue?id=" in asked().text


async def test_an_issue_and_a_comment_outlive_quitting_until_they_are_sent(project, in_general):
    async def open_the_repository(ada):
        await ada.press("f4")
        await ada.sees("Clone it")
        await ada.press("enter")
        await ada.sees("n new issue")

    async with in_general() as ada:
        await open_the_repository(ada)
        await ada.press("n")
        await ada.say("Zebras")
        await ada.type("They escape")
        await ada.sees("They escape")
    async with in_general() as ada:
        await open_the_repository(ada)
        await ada.press("n")
        await ada.sees("Zebras", "They escape")
        await ada.press("ctrl+s")
        await ada.sees("No comment yet")
        await ada.press("r")
        await ada.type("Half a remark")
        await ada.sees("Half a remark")
    async with in_general() as ada:
        await open_the_repository(ada)
        await ada.press("enter")
        await ada.sees("No comment yet")
        await ada.press("r")
        await ada.sees("Half a remark")
        await ada.press("enter")
        await ada.stops_seeing("Comment on")
        assert ada.app.context.window_state.places_with_drafts() == []


async def test_a_name_in_a_new_issue_notifies(project, in_general, relay):
    cy = await project.add(await relay.peer())
    await cy.publish(profiles.describe("Cy"))
    async with in_general() as ada:
        await until(lambda: ada.workspace.state.people[cy.key].name == "Cy")
        await ada.press("f4")
        await ada.sees("Clone it")
        await ada.press("enter")
        await ada.sees("n new issue")
        await ada.press("n")
        await ada.say("Zebras")
        await ada.type("For @Cy to see")
        await ada.press("ctrl+s")
        await ada.sees("No comment yet")
    (issue,) = await cy.read({"kinds": [Kind.ISSUE]})
    assert cy.key in issue.values("p")


async def test_the_channel_search_and_inbox_lead_to_an_issue(project, in_general):
    async with in_general(size=(80, 24)) as ada:
        told = tickets.CommonTags([ada.workspace.me])
        opening = tickets.issue(project.name, "Zebras [b]escape", "All of them", common=told)
        issue = await project.owner.publish(opening)
        label = f"issue {issue.id[:8]} in app"
        await ada.click(label)
        await ada.sees("Issue in app", "Zebras [b]escape")
        await project.owner.publish(tickets.comment(Ticket.parse(issue), "Even the giraffe"))
        await ada.sees("Even the giraffe")
        await ada.press("x")
        await ada.sees("Close the issue?")
        await ada.press("enter")
        await ada.sees("only its author")
        await ada.press("escape", "escape", "ctrl+y", "right")
        await ada.sees("mentioned you", "opened an issue")
        await ada.press("enter")
        await ada.sees("o open issue")
        assert "buzz://" not in ada.text
        await ada.press("ctrl+f")
        await ada.say("giraffe")
        await ada.sees("1 message")
        await ada.press("enter")
        await ada.sees("Thread", "o open issue")  # The link is in the thread's first message.
        await ada.press("o")
        await ada.sees("Issue in app")


async def test_diffs_that_are_huge_hostile_or_missing(project, in_general):
    hostile = "\x1b[2J[/][@click=app.quit]x\u202e\rend\n" + "界" * 9000 + "\n"
    many = {f"many/{number}.txt": "x\n" for number in range(1500)}
    commit = await project.commit(
        {"a\x1b[b].py": hostile, "big.txt": "a line that is long\n" * 20_000, **many}
    )
    pull = tickets.pull(project.name, "Much", "", Tip(commit, [project.url]))
    pull = await project.owner.publish(pull)
    async with in_general(size=(160, 45)) as ada:
        await ada.click(f"pull request {pull.id[:8]}")
        await ada.sees("Ask its author to push it. d tries again.")
        await project.push(project.owner, "main:topic")
        await ada.press("d")
        await ada.sees("1 of 1,502", "[/][@click=app.quit]x\ufffd\ufffdend", "界界")
        assert "\x1b" not in ada.text
        await ada.press("n")
        await ada.sees("shown in part")
        await ada.press("G")
        await ada.sees("first 400 kB of a large diff")
        await ada.press("m")
        await ada.stops_seeing("shown in part")
        await ada.press("G")
        await ada.sees("20000 + a line")
        await ada.press("f")
        await ada.pick("Changed files", "many/999")
        await ada.sees("1502 of 1,502", "1 + x")


async def test_a_patch_needs_no_fetch(project, in_general):
    await project.commit({"README.md": "# Better\n"}, "Reword\n\nIt was vague.")
    text = (await git(project.folder, "format-patch", "-1", "--stdout")).out
    patch = await project.owner.publish(tickets.patch(project.name, text))
    async with in_general(size=(80, 24)) as ada:
        await ada.click(f"patch {patch.id[:8]}")
        await ada.sees("Reword", "It was vague.", "1 file changed")
        assert "Subject:" not in ada.text
        await ada.press("d")
        await ada.sees("- # App", "+ # Better")
        await ada.press("e")
        await ada.sees("No more of this file")
        await ada.press("r")
        await ada.say("Why?")
        await ada.sees("old line 1 · not sent yet")
        await ada.press("S", "down", "down", "enter")
        await ada.sees("! changes requested by Ada", "commented on README.md:1 (removed)")
        await ada.press("m")
        await ada.sees("It does not merge the code", "git am fix.patch")


async def test_a_pull_requests_comments_follow_an_update(project, in_general):
    lines = [f"line {number}\n" for number in range(60)]
    await project.commit({"list.txt": "".join(lines)})
    await project.push(project.owner, "main")
    lines[30] = "the thirtieth, reworded\n"
    first = await project.commit({"list.txt": "".join(lines)})
    await project.push(project.owner, "main:topic")
    pull = tickets.pull(project.name, "Reword", "", Tip(first, [project.url]))
    pull = await project.owner.publish(pull)
    async with in_general(size=(80, 24)) as ada:
        await ada.click(f"pull request {pull.id[:8]}")
        await ada.sees("1 file changed")
        await ada.press("d")
        await ada.sees("thirtieth")
        await ada.press("j", "r")
        await ada.say("Why?")
        await ada.press("a", "enter")
        await ada.sees("✓ approved by Ada")
        api = RepositoryApi(ada.workspace.client.http)
        comment, approval = (await api.get_ticket(pull.id)).history
        # As Block's desktop client reads them.
        assert [comment.value(x) for x in ("t", "file", "side", "line", "c")] == [
            *("inline-comment", "list.txt", "new", "31", first)
        ]
        assert (approval.kind, approval.value("t"), approval.value("c")) == (1, "approval", first)

        second = await project.commit({"list.txt": "".join(["A title\n", *lines])})
        await project.push(project.owner, "main:topic")
        tip = Tip(second, [project.url])
        await project.owner.publish(tickets.pull_update(project.name, pull.id, pull.pubkey, tip))
        await ada.sees("u shows what is new", "changed since Ada approved")
        await ada.press("u")
        await ada.sees("New since your last look", "+ A title")
        await ada.sees("“the thirtieth, reworded”")
        assert "+ the thirtieth" not in ada.text
        await ada.press("w")
        await ada.sees("32 + the thirtieth", "╭ line 32")
        await ada.press("e")
        await ada.sees("line 7")


async def test_without_git_or_the_relay_the_remedy_is_shown(project, in_general, monkeypatch):
    tip = Tip(await project.commit(), [project.url])
    pull = await project.owner.publish(tickets.pull(project.name, "Tidy", "", tip))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("buzz_tui.screens.common.reloader._POLL_SECONDS", 1)
    async with in_general(size=(120, 24)) as ada:
        await ada.click(f"pull request {pull.id[:8]}")
        await ada.sees("This needs git")
        nowhere = RelayAddress.parse(f"ws://127.0.0.1:{unused_port()}")
        monkeypatch.setattr(ada.workspace.client.http, "relay", nowhere)
        await ada.press("r")
        await ada.say("Looks fine")
        await ada.sees("connection refused", "Looks fine")
        await until(lambda: ada.app.screen.query_one(".problem").display)  # Not the one behind it.
        await ada.press("escape")
        await ada.stops_seeing("Comment on")
        await ada.sees("connection refused", "Tidy")
