import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.api.review import changes_of
from buzz_core.errors import NotFound
from buzz_core.nostr import Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages, reactions
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import RepoLink, RepoName
from buzz_core.protocol.git.tickets import PatchDetails, Ticket, TicketStatus, Tip
from buzz_core.protocol.kinds import GIT_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from relay import limits, policy
from tests.support.git import git, project_on
from tests.support.programs import run
from tests.support.relay import agent_of, running_relay
from tests.support.waiting import until

ALL = Filter(kinds=GIT_KINDS | {Kind.REACTION})


@pytest.fixture
async def project(relay, tmp_path):
    return await project_on(relay, tmp_path / "work")


async def discussed_issue(project, author=None):
    """One event of most kinds. Only the issue names the repository."""
    author = author or project.owner
    issue = await author.publish(tickets.issue(project.name, "Secret plan", "About zebras"))
    await author.publish(Template(Kind.NOTE, "A secret remark", (("e", issue.id, "", "root"),)))
    await author.publish(tickets.set_status(issue.id, TicketStatus.DRAFT))
    await author.publish(reactions.react(issue.id, "👍"))
    return issue


async def said_in(project, reader=None):
    found = await (reader or project.owner).read(
        tags.channel_filter(project.channel, MESSAGE_KINDS)
    )
    return [Message.parse(event) for event in sorted(found, key=tags.order_of)]


async def test_nothing_of_a_private_repository_reaches_a_stranger(relay, project):
    member, stranger = await project.add(await relay.peer()), await relay.peer()
    agent = await relay.peer(agent_of(member.identity))
    live = {peer: (await peer.subscribe(ALL))[0] for peer in (member, stranger, agent)}
    issue = await discussed_issue(project)
    asks = (ALL, Filter(ids=[issue.id]), Filter(kinds=GIT_KINDS, search="secret"))

    for peer in (member, agent):
        assert len(await peer.live(live[peer])) == 4
        assert [len(await peer.read(each)) for each in asks] == [6, 1, 2]
    assert await stranger.live(live[stranger]) == []
    assert [await stranger.read(each) for each in asks] == [[], [], []]
    assert (await relay.http(stranger.identity, "POST", "/count", [ALL.to_wire()]))[1]["count"] == 0
    assert await relay.query(stranger.identity, {"kinds": [1621], "#h": ["repo:app"]}) == []
    for attempt in (
        tickets.issue(project.name, "Hello", ""),
        tickets.comment(Ticket.parse(issue), "Hello"),
        tickets.set_status(issue.id, TicketStatus.CLOSED),
        reactions.react(issue.id, "👀"),
    ):
        assert await stranger.refusal(attempt) == "invalid: repository not found"


async def test_binding_and_deleting_change_who_sees_the_past(relay, project):
    stranger, lobby = await relay.peer(), await project.owner.create("lobby")
    await discussed_issue(project)
    await project.amend(repos.bind, lobby)
    assert len(await stranger.read(ALL)) == 6
    await project.amend(repos.bind, project.channel)
    assert await stranger.read(ALL) == []
    await project.owner.publish(channels.delete(project.channel))
    assert (len(await project.owner.read(ALL)), await stranger.read(ALL)) == (6, [])

    deletion = await project.owner.publish(repos.withdraw(project.announcement))
    assert await project.owner.read(ALL) == []
    assert (await project.git(project.owner, "ls-remote", project.url)).code != 0
    in_the_open = repos.announce("app").replacing(deletion.created_at)
    assert "restore it in a channel" in await project.owner.refusal(in_the_open)
    await project.owner.publish(repos.announce("app", channel=lobby).replacing(deletion.created_at))
    assert "refs/heads/main" in await project.remote()


async def test_a_deleted_repository_comes_back_only_where_it_was(project):
    deletion = await project.owner.publish(repos.withdraw(project.announcement))
    for channel in (None, await project.owner.create("lobby")):
        again = repos.announce("app", channel=channel).replacing(deletion.created_at)
        assert "restore it in #code" in await project.owner.refusal(again)


async def test_what_i_did_is_not_unread_for_me(relay, tmp_path):
    ada = await relay.workspace("Ada")
    room = await ada.client.create_channel("code", private=False)
    await ada.load(room)
    bo = await relay.peer()
    await ada.client.http.publish(repos.announce("app", channel=room.id))
    await bo.publish(tickets.issue(RepoName(ada.me, "app"), "Broken", ""))
    (unread,) = await until(lambda: "Broken" in str(room.unread()) and room.unread())
    assert (unread.actor, len(ada.needs.all())) == (bo.key, 1)


async def test_announcements_that_are_refused(relay, project, monkeypatch):
    other = await relay.peer()
    assert "exists already" in await other.refusal(repos.announce("APP"))
    for channel in (project.channel, channels.new_id()):
        assert "not a channel member" in await other.refusal(repos.announce("x", channel=channel))
    bad_rule = repos.announce("x").with_tags(("buzz-protect", "refs/heads/v*", "no-delete"))
    assert "no ref pattern" in await other.refusal(bad_rule)
    assert "relay-only" in await other.refusal(repos.Refs("", {}).record("app", other.key))
    forged = tickets.issue(RepoName(other.key, "app"), "Hello", "")
    assert "not found" in await project.owner.refusal(forged)
    monkeypatch.setattr(limits, "REPOS", 1)
    assert "at most 1 repositories" in await project.owner.refusal(repos.announce("second"))


async def test_a_status_counts_only_from_the_author_or_a_maintainer(relay, project):
    author, member, admin, named = [await project.add(await relay.peer()) for _ in range(4)]
    await project.add(admin, Role.ADMIN)
    await project.amend(repos.set_maintainers, [named.key])
    issue = await author.publish(tickets.issue(project.name, "Broken", ""))
    for peer in (member, await relay.peer(agent_of(member.identity))):
        assert "only its author" in await peer.refusal(
            tickets.set_status(issue.id, TicketStatus.CLOSED)
        )

    repo_api = RepositoryApi(await relay.http_client(member.identity))
    for peer, status in (
        (author, TicketStatus.DRAFT),
        (named, TicketStatus.CLOSED),
        (await relay.peer(agent_of(admin.identity)), TicketStatus.OPEN),
        (admin, TicketStatus.DONE),
    ):
        await peer.publish(tickets.set_status(issue.id, status))
        assert [case.status for case in await repo_api.list_tickets(project.name)] == [status]
        counts = await repo_api.open_counts()
        assert counts[project.name]["issue"] == (status in (TicketStatus.DRAFT, TicketStatus.OPEN))
    await project.owner.publish(members.remove(project.channel, admin.key))
    assert (await repo_api.get_ticket(issue.id)).status_word == "resolved"


async def test_a_reader_chooses_the_statuses_where_the_relay_does_not(relay, project, monkeypatch):
    monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", ())
    monkeypatch.setitem(policy.RULES, Kind.TICKET_CLOSED, ())
    author, member = [await project.add(await relay.peer()) for _ in range(2)]
    issue = await author.publish(tickets.issue(project.name, "Broken", ""))
    repo_api = RepositoryApi(await relay.http_client(author.identity))
    await member.publish(tickets.set_status(issue.id, TicketStatus.CLOSED))
    assert (await repo_api.get_ticket(issue.id)).status is TicketStatus.OPEN
    await project.owner.publish(tickets.set_status(issue.id, TicketStatus.CLOSED))
    assert (await repo_api.get_ticket(issue.id)).status is TicketStatus.CLOSED


async def test_the_channel_is_told_in_one_thread_for_each_ticket(relay, project):
    author = await project.add(await relay.peer())
    body = "word " * 200 + "zebra"
    issue = await author.publish(tickets.issue(project.name, "**Bold** [x](y)", body))
    await project.owner.publish(tickets.comment(Ticket.parse(issue), "I will look"))
    await project.owner.publish(tickets.set_status(issue.id, TicketStatus.DONE))

    added, opened, commented, resolved = await said_in(project)
    assert RepoLink.first_in(added.text) == ("repo", project.name, "")
    assert RepoLink.first_in(opened.text) == ("issue", project.name, issue.id)
    assert r"opened an issue in app: **\*\*Bold\*\* \[x\](y)**" in opened.text
    assert (opened.mentions, commented.mentions) == ((project.owner.key,), (author.key,))
    assert commented.root == resolved.root == opened.id
    assert "marked the issue resolved" in resolved.text
    (found,) = await author.read(Filter(kinds=MESSAGE_KINDS, search="zebra"))
    assert found.id == opened.id

    await author.publish(messages.retract(issue.id))
    assert await said_in(project) == [added]
    await author.publish(Template(Kind.NOTE, "Too late", (("e", issue.id, "", "root"),)))
    assert await (await relay.peer()).read(ALL) == []


async def test_a_guest_only_reads(relay, project):
    guest, issue = await project.add(await relay.peer(), Role.GUEST), await discussed_issue(project)
    for attempt in (tickets.comment(Ticket.parse(issue), "Hi"), reactions.react(issue.id, "👀")):
        assert "only members can post" in await guest.refusal(attempt)


@pytest.mark.parametrize("sort", ["forum", "dm"])
async def test_a_patch_series_is_one_thread_in_any_sort_of_channel(relay, tmp_path, sort):
    owner, other = await relay.peer(), await relay.peer()
    if sort == "dm":
        channel = await owner.open_dm(other)
    else:
        channel = channels.new_id()
        await owner.publish(channels.Channel(channel, "talk", type="forum").create())
    project = await project_on(relay, tmp_path / "work", owner, channel)
    details, series = PatchDetails(root=True), []
    for number in range(3):
        text = f"Subject: [PATCH {number}/2] Step {number}\n\n"
        series.append(await other.publish(tickets.patch(project.name, text, details)))
        details = PatchDetails(reply_to=series[-1].id)
    _, first, *rest = await said_in(project)
    assert [each.root for each in rest] == [first.id] * 2

    await other.publish(messages.retract(series[1].id))
    await owner.publish(tickets.comment(Ticket.parse(series[2]), "Good"))
    assert (await said_in(project))[-1].root == first.id


async def test_odd_titles_and_labels(project):
    bare = Template(Kind.ISSUE, "", (("a", project.name.address), ("t", "root-cause")))
    ticket = Ticket.parse(await project.owner.publish(bare))
    assert (ticket.title, ticket.labels) == ("(no title)", ("root-cause",))


async def test_a_note_about_no_repository_is_for_everyone(relay, project):
    first = await project.owner.publish(Template(Kind.NOTE, "Hello"))
    stranger = await relay.peer()
    await stranger.publish(Template(Kind.NOTE, "Hi", (("e", first.id, "", "root"), ("a", "1:x"))))
    assert len(await stranger.read(Filter(kinds=[Kind.NOTE]))) == 2


async def test_an_agent_can_own_a_repository(relay, tmp_path):
    human = await relay.peer()
    agent, channel = await relay.peer(agent_of(human.identity)), await human.create(private=True)
    project = await project_on(relay, tmp_path / "work", agent, channel)
    assert (await project.push(human, "main:refs/notes/x")).code == 0
    alone = repos.announce("alone", channel=await agent.create("alone", private=True))
    assert "an agent's owner must be one" in await agent.refusal(alone)


async def test_a_ticket_cannot_put_its_own_link_before_the_relays(project):
    decoy = str(RepoLink("issue", project.name, "0" * 64))
    issue = await project.owner.publish(tickets.issue(project.name, decoy, decoy))
    assert RepoLink.first_in((await said_in(project))[-1].text).event == issue.id


@pytest.mark.sqlite_only
async def test_an_export_keeps_repositories_private(relay, project, tmp_path):
    await discussed_issue(project)
    await project.amend(repos.set_maintainers, [project.owner.key])
    gone = await project.owner.publish(repos.announce("gone"))
    await project.owner.publish(repos.withdraw(gone))
    dump = tmp_path / "dump.jsonl"
    for command, folder in (("export", "relay"), ("import", "moved")):
        done = await run("buzz-relay", command, f"--data-dir={tmp_path / folder}", str(dump))
        assert done.code == 0, done.err
    assert (await run("buzz-relay", "verify", f"--data-dir={tmp_path / 'moved'}")).code == 0
    async with running_relay(tmp_path / "moved") as moved:
        assert len(await (await moved.peer(project.owner.identity)).read(ALL)) == 6
        assert await (await moved.peer()).read(ALL) == []


async def test_what_a_pull_request_changes(relay, project, tmp_path):
    base = await project.commit({"old.txt": "kept\n" * 20})
    await project.push(project.owner, "main")
    (project.folder / "old.txt").rename(project.folder / "new.txt")
    hidden = await project.commit({"a b/é*.py": "x = 1\n", "logo.png": b"\0\1\2"})
    tip = await project.commit({"README.md": "# Better\n", "huge.txt": "line\n" * 50_000})
    await project.push(project.owner, "main:topic")
    proposal = Tip(tip, [project.url], merge_base=hidden)
    pull = await project.owner.publish(tickets.pull(project.name, "Improve", "", proposal))
    http = await relay.http_client(agent_of(project.owner.identity))

    async def changes():
        return await changes_of(
            await RepositoryApi(http).get_ticket(pull.id), http, tmp_path / "home"
        )

    files = {each.path: each for each in (await changes()).files}
    assert {path: (x.added, x.removed, x.is_binary) for path, x in files.items()} == {
        "README.md": (1, 1, False),
        "a b/é*.py": (1, 0, False),
        "huge.txt": (50_000, 0, False),
        "logo.png": (0, 0, True),
        "new.txt": (0, 0, False),
    }
    assert files["new.txt"].renamed_from == "old.txt"
    assert (await files["a b/é*.py"].diff(1000))[0].endswith("+x = 1\n")
    text, has_more = await files["huge.txt"].diff(1000)
    assert (len(text), has_more) == (1000, True)

    async def update(commit):
        tip = Tip(commit, [project.url], base)
        await project.owner.publish(tickets.pull_update(project.name, pull.id, pull.pubkey, tip))

    await update("1" * 40)
    with pytest.raises(NotFound, match="Ask its author to push it"):
        await changes()
    await update(hidden)
    await project.push(project.owner, ":topic")
    await project.push(project.owner, "main:topic/again")
    await project.push(project.owner, "main")
    merged = await changes()
    assert (len(merged.files), merged.remark) == (3, "It is in the default branch already.")


async def test_what_a_patch_changes(relay, project, tmp_path):
    files = {"README.md": "-- \n++ b/x\n", "é.py": "x = 1\n", "logo.png": b"\0\1"}
    await project.commit(files, "Grüße an alle")
    await project.commit({"second.txt": "2\n"})
    text = (await git(project.folder, "format-patch", "-2", "--stdout")).out
    patch = await project.owner.publish(tickets.patch(project.name, text))
    http = await relay.http_client(project.owner.identity)
    case = await RepositoryApi(http).get_ticket(patch.id)
    assert case.ticket.title == "Grüße an alle"
    changed = (await changes_of(case, http, tmp_path)).files
    assert [(x.path, x.added, x.removed, x.is_binary) for x in changed] == [
        ("README.md", 2, 1, False),
        ("logo.png", 0, 0, True),
        ("é.py", 1, 0, False),
        ("second.txt", 1, 0, False),
    ]
