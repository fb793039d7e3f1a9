"""Merging a pull request on the relay, and the protections that require approvals and checks."""

import os
import shutil

import pytest
from msgspec.structs import replace

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import Conflict, Refused
from buzz_core.nostr import Template
from buzz_core.protocol.chat import messages
from buzz_core.protocol.git import merges, repos, reviews, tickets
from buzz_core.protocol.git.kept_refs import KeptRefQuery, RestoreRequest
from buzz_core.protocol.git.repos import Protection
from buzz_core.protocol.git.tickets import TicketStatus, Tip
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.reviews import Anchor, Remark, Verdict
from buzz_core.protocol.tasks.receipts import Receipt, WorkStatement
from relay.git.repo_store import RepoStore
from relay.server.git import merges as merge_routes
from tests.support.git import git, project_on
from tests.support.relay import agent_of

pytestmark = pytest.mark.e2e

MAIN = "refs/heads/main"
APPROVED, OBJECTED = Verdict.APPROVED, Verdict.CHANGES_REQUESTED


class Forge:
    def __init__(self, relay, project, stored):
        self.relay, self.project, self.owner, self.stored = relay, project, project.owner, stored

    async def api(self, peer=None):
        return RepositoryApi(await self.relay.http_client((peer or self.owner).identity))

    async def member(self, role=None):
        return await self.project.add(await self.relay.peer(), role)

    async def agent(self, owner):
        return await self.relay.peer(agent_of(owner.identity))

    async def git(self, *arguments):
        done = await git(self.project.folder, *arguments)
        assert done.code == 0, done.err
        return done.out.strip()

    async def push(self, branch, files, start="main"):
        await self.git("checkout", "--quiet", "-B", branch, start)
        commit = await self.project.commit(files)
        pushed = await self.project.push(self.owner, f"+{branch}")
        assert pushed.code == 0, pushed.err
        return commit

    async def open(self, commit, author=None, **fields):
        tip = Tip(commit, [self.project.url])
        opening = tickets.pull(self.project.name, "Fix it", "", tip, **fields)
        return (await (author or self.owner).publish(opening)).id

    async def state(self, pull):
        return await (await self.api()).get_ticket(pull)

    async def update(self, pull, commit, peer):
        state, tip = await self.state(pull), Tip(commit, [self.project.url])
        update = tickets.pull_update(self.project.name, pull, state.ticket.author, tip)
        await peer.publish(state.dated_after_history(update))

    async def judge(self, pull, peer, verdict):
        state = await self.state(pull)
        await (await self.api(peer)).review(state, [Remark("", state.version, verdict=verdict)])

    async def merge(self, pull, peer=None):
        return await (await self.api(peer)).merge(await self.state(pull))

    async def refuses(self, pull, why, peer=None, error=Refused):
        before = await self.project.remote()
        with pytest.raises(error, match=why):
            await self.merge(pull, peer)
        assert await self.project.remote() == before

    async def protect(self, *rules, pattern=MAIN):
        await self.project.amend(repos.protect, Protection(pattern, rules))

    async def landed(self, branch, owner, harness, checks, tree=None):
        """Push a commit with a receipt."""
        plain = await self.push(branch, {"a": branch})
        tree = tree or await self.git("rev-parse", "HEAD^{tree}")
        work = WorkStatement(owner.key, tree, tree, (), checks).sign(harness.identity.keys)
        header = Receipt.issue(owner.identity.keys, tree, "", work, ()).as_header()
        text = (await self.git("cat-file", "commit", plain)).encode()
        (file := self.project.folder.with_name("object")).write_bytes(
            text.replace(b"\n\n", b"\n" + header + b"\n", 1)
        )
        commit = await self.git("hash-object", "-w", "-t", "commit", file)
        await self.project.push(self.owner, f"+{commit}:refs/heads/{branch}")
        return commit


@pytest.fixture
async def forge(relay, tmp_path):
    project = await project_on(relay, tmp_path / "work")
    return Forge(relay, project, RepoStore(tmp_path / "relay" / "git").path(project.name))


async def test_a_fast_forward_is_recorded_as_a_push_is(forge):
    commit = await forge.push("fix", {"a": "1"})
    await forge.protect("require-patch")
    pull = await forge.open(commit)
    assert await forge.merge(pull) == merges.MergeResult(MAIN, commit)
    assert (await (await forge.api()).refs(forge.project.name)).commits[MAIN] == commit
    assert (await forge.project.lines())[-1] == ("repo_pushed", forge.owner.key, "main")
    assert (await forge.state(pull)).status is TicketStatus.DONE
    await forge.merge(pull)
    assert len((await forge.state(pull)).history) == 1


async def test_a_merge_commit_goes_to_the_target_and_a_retry_only_sets_the_status(forge, relay):
    await forge.owner.publish(profiles.describe("<Ada>"))
    commit, old = await forge.push("fix", {"a": "1"}), await forge.push("next", {"b": "2"})
    pull, main = (
        await forge.open(commit, target_branch="next"),
        await forge.git("rev-parse", "main"),
    )
    path, body = merges.path_of(forge.project.name), {"pull": pull, "commit": commit}
    _, first = await relay.http(forge.owner.identity, "POST", path, body)
    assert (await forge.state(pull)).is_open

    assert (await forge.merge(pull)).commit == first["commit"]
    assert (await forge.state(pull)).status is TicketStatus.DONE
    remote = await forge.project.remote()
    assert (remote[MAIN], remote["refs/heads/next"]) == (main, first["commit"])
    made = await git(forge.stored, "log", "-1", "--format=%P %an %s", "next")
    assert made.out.strip() == f"{old} {commit} Ada Merge: Fix it"
    files = await git(forge.stored, "ls-tree", "--name-only", "next")
    assert files.out.split() == ["README.md", "a", "b"]
    assert (await git(forge.stored, "fsck", "--strict")).code == 0


async def test_a_conflict_names_the_files_and_leaves_nothing(forge):
    names = ["a b.txt", *(f"folder/file-{number:02}" for number in range(30))]
    pull = await forge.open(await forge.push("fix", dict.fromkeys(names, "mine")))
    await forge.push("main", dict.fromkeys(names, "theirs"))
    before = set(forge.stored.glob("objects/**/*"))
    why = r"with main in a b\.txt, folder/file-00, .* and \d+ more; merge .* update it"
    await forge.refuses(pull, why, error=Conflict)
    assert set(forge.stored.glob("objects/**/*")) == before
    assert (await forge.state(pull)).is_open

    await forge.git("checkout", "--orphan", "apart")
    apart = await forge.open(await forge.push("other", {}, await forge.project.commit()))
    await forge.refuses(apart, "shares no history", error=Conflict)


async def test_an_old_git_only_fast_forwards(forge, tmp_path, monkeypatch):
    first, second = [await forge.open(await forge.push(x, {x: x})) for x in ("one", "two")]
    (old := tmp_path / "bin/git").parent.mkdir()
    old.write_text(
        '#!/bin/sh\ncase "$*" in *" version") echo git version 2.34.1;; '
        f'*) exec {shutil.which("git")} "$@";; esac\n'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{old.parent}{os.pathsep}{os.environ['PATH']}")
    await forge.merge(first)
    await forge.refuses(second, "needs git 2.38")


async def test_only_the_current_commit_of_an_open_one_is_merged(forge):
    pull, api = await forge.open(await forge.push("fix", {"a": "1"})), await forge.api()
    seen = await forge.state(pull)
    await forge.update(pull, await forge.push("fix", {"a": "2"}, "fix"), forge.owner)
    with pytest.raises(Conflict, match="read what is new"):
        await api.merge(seen)
    for status in (TicketStatus.DRAFT, TicketStatus.CLOSED, TicketStatus.DONE):
        await api.set_status(await forge.state(pull), status)
        await forge.refuses(pull, f"it is .*{status.word_for(0)}")
    lost = await forge.open(seen.version, target_branch="main~1")
    await forge.refuses(lost, "no branch main~1")


async def test_a_commit_that_no_branch_holds_is_not_merged(forge):
    commit = await forge.push("fix", {"secret": "hunter2"})
    await forge.project.push(forge.owner, ":fix")
    assert (await git(forge.stored, "cat-file", "-e", commit)).code == 0
    for id_ in (commit, "1" * 40, await forge.git("rev-parse", "main^{tree}")):
        await forge.refuses(await forge.open(id_), "no branch of this repository holds")


async def test_who_may_merge(forge, relay, tmp_path):
    bo, cy = await forge.member(), await forge.member()
    commit = await forge.push("fix", {"a": "1"})
    pull = await forge.open(commit, bo)
    await forge.refuses(pull, "its author or a maintainer", cy)
    await forge.protect("push:admin")
    await forge.refuses(pull, "needs the role admin", bo)
    await forge.protect("no-delete")
    await forge.project.add(bo, Role.GUEST)
    await forge.refuses(pull, "only members", bo)

    body, other = (
        {"pull": pull, "commit": commit},
        await project_on(relay, tmp_path / "x", cy, id_="x"),
    )
    _, answer = await relay.http(cy.identity, "POST", merges.path_of(other.name), body)
    assert "no such pull request" in answer["error"]
    stranger, path = await relay.peer(), merges.path_of(forge.project.name)
    assert (await relay.http(stranger.identity, "POST", path, body))[0] == 404
    await forge.project.add(bo, Role.MEMBER)
    assert (await forge.merge(pull, bo)).commit == commit


@pytest.mark.parametrize("rule", ["require-approvals:1", "require-check:tests"])
async def test_such_a_ref_takes_no_push_or_restore(forge, rule):
    project, api = forge.project, await forge.api()
    await forge.push("main", {"a": "1"})
    await project.push(forge.owner, "+main~:main")
    (kept,) = (await api.kept_refs(project.name, KeptRefQuery())).kept
    await forge.protect(rule, pattern="refs/heads/*")
    for refspec in ("main", ":main"):
        assert "only a merge changes it" in (await project.push(forge.owner, refspec)).err
    with pytest.raises(Refused, match="only a merge changes it"):
        await api.restore(project.name, RestoreRequest([kept.id]))
    assert "only a maintainer" in (await project.push(await forge.member(), "main:new")).err
    assert "an agent cannot" in (await project.push(await forge.agent(forge.owner), "main:new")).err
    assert (await project.push(forge.owner, "main:new")).code == 0


async def test_only_other_people_who_can_push_approve(forge):
    author, bo, leaver, demoted = [await forge.member() for _ in range(4)]
    pull = await forge.open(await forge.push("fix", {"a": "1"}), author)
    await forge.protect("require-approvals:1")
    bot = await forge.member(Role.BOT)
    for peer in (author, await forge.agent(bo), bot, leaver, demoted):
        await forge.judge(pull, peer, APPROVED)
    await forge.owner.publish(members.remove(forge.project.channel, leaver.key))
    await forge.project.add(demoted, Role.GUEST)
    await forge.refuses(pull, "needs 1 approval of .*, which has 0")

    await forge.update(pull, await forge.push("fix", {"a": "2"}, "fix"), forge.owner)
    await forge.judge(pull, forge.owner, APPROVED)
    await forge.refuses(pull, "which has 0")
    await forge.judge(pull, bot, OBJECTED)
    await forge.judge(pull, bo, APPROVED)
    await forge.merge(pull)


async def test_each_reviewers_latest_verdict_on_this_commit_counts(forge, monkeypatch):
    monkeypatch.setattr(merge_routes, "_PAGE", 2)
    bo, cy, di = [await forge.member() for _ in range(3)]
    pull = await forge.open(await forge.push("fix", {"a": "1"}))
    await forge.protect("require-approvals:1")
    await forge.judge(pull, cy, APPROVED)
    await forge.update(pull, await forge.push("fix", {"a": "2"}, "fix"), forge.owner)
    await forge.protect("require-approvals:2", pattern="refs/**")
    for _ in range(2):
        await forge.judge(pull, bo, APPROVED)
    await forge.refuses(pull, "needs 2 approvals of .*, which has 1")
    await forge.judge(pull, di, OBJECTED)
    for _ in range(3):
        await forge.judge(pull, cy, APPROVED)
    await forge.refuses(pull, "1 reviewer requested changes")
    await forge.judge(pull, di, APPROVED)
    await forge.merge(pull)


async def test_an_event_that_names_two_pull_requests_counts_for_one(forge):
    bo, cy = await forge.member(), await forge.member()
    commit, other = await forge.push("fix", {"a": "1"}), await forge.push("other", {"b": "1"})
    pull, bos = await forge.open(commit), await forge.open(commit, bo)
    await forge.protect("require-approvals:1")
    ticket = (await forge.state(bos)).ticket
    note = reviews.note(ticket, Remark("", commit, verdict=APPROVED), tells_author=False)
    await cy.publish(note.with_tags(("e", pull)))
    await cy.publish(Template(note.kind, note.content, (("e", pull), *note.tags)))
    await bo.publish(tickets.set_status(bos, TicketStatus.CLOSED).with_tags(("e", pull)))
    update = tickets.pull_update(ticket.repo, bos, bo.key, Tip(other, [forge.project.url]))
    await bo.publish(update.with_tags(("E", pull)))
    assert (await forge.state(pull)).history == []
    await forge.refuses(pull, f"needs 1 approval of {commit[:10]}, which has 0")


async def test_the_author_cannot_delete_a_request_for_changes(forge):
    author, bo = await forge.member(), await forge.member()
    pull = await forge.open(await forge.push("fix", {"a": "1"}), author)
    await forge.protect("require-approvals:1")
    await forge.judge(pull, bo, OBJECTED)
    await author.refusal(messages.retract((await forge.state(pull)).history[-1].id))
    await forge.refuses(pull, "requested changes", author)


async def test_a_required_check_needs_a_receipt_from_a_members_own_agent(forge, relay):
    bo, guest = await forge.member(), await forge.member(Role.GUEST)
    scout, passed = await forge.agent(bo), {"tests": True, "lint": True, "slow": False}
    await forge.protect("require-check:tests", "require-check:lint")
    await forge.refuses(await forge.open(await forge.push("plain", {"a": "1"})), "no receipt")
    cases = {
        "no receipt that holds": (bo, scout, passed, await forge.git("rev-parse", "main^{tree}")),
        "lint, which failed": (bo, scout, passed | {"lint": False}),
        "lint, which was not run": (bo, scout, {"tests": True}),
        "no agent here": (bo, await relay.peer(), passed),
        "no agent here of the person": (bo, await forge.agent(forge.owner), passed),
        "no person": (guest, await forge.agent(guest), passed),
        "no person who can push": (scout, await forge.agent(scout), passed),
    }
    for number, (why, case) in enumerate(cases.items()):
        await forge.refuses(await forge.open(await forge.landed(f"bad-{number}", *case)), why)
    first, second = [await forge.landed(name, bo, scout, passed) for name in ("one", "two")]
    assert (await forge.merge(await forge.open(first))).commit == first
    await forge.refuses(await forge.open(second), "main has moved.*land it again")


async def test_a_review_names_an_agent_that_owns_the_repository_once(relay, tmp_path):
    ada = await relay.peer()
    channel, scout = await ada.create("code"), await relay.peer(agent_of(ada.identity))
    await ada.publish(members.add(channel, scout.key, Role.BOT))
    forge = Forge(relay, await project_on(relay, tmp_path / "work", scout, channel), None)
    state, api = await forge.state(await forge.open("1" * 40)), await forge.api(ada)
    comment = Remark("Why?", state.version, Anchor("a", 1, 1))

    async def mentions():
        return len(await scout.read({"kinds": [9], "#h": [channel], "#p": [scout.key]}))

    await api.review(state, [comment, replace(comment, text="And this?")])
    assert await mentions() == 1
    resolving = Remark(reply_to=state.history[0].id, resolves=True)
    await api.review(state, [resolving])
    assert await mentions() == 1
    await api.review(state, [comment, resolving])
    assert await mentions() == 2
