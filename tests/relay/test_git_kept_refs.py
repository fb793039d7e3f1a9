"""Overwritten and deleted refs: keeping, restoring, dropping and expiry. And the size limit."""

import asyncio
import os
import random
from contextlib import asynccontextmanager

import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import BuzzError, Refused, StorageError, Unsupported
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.kept_refs import DropRequest, KeptRefQuery, RestoreRequest
from buzz_core.protocol.git.repos import Protection
from buzz_core.protocol.people.members import Role
from relay import limits
from relay.git import kept, maintenance, updates
from relay.git.repo_store import RepoStore
from relay.server.git.access import TransferLimiter
from relay.server.git.kept_refs import KeptRefRoutes
from tests.support.git import git, project_on
from tests.support.relay import agent_of, running_relay
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

MAIN = "refs/heads/main"


@pytest.fixture
async def project(relay, tmp_path):
    return await project_on(relay, tmp_path / "work")


@pytest.fixture
async def repo_api(relay, project):
    return RepositoryApi(await relay.http_client(project.owner.identity))


@pytest.fixture
def repo_store(tmp_path):
    return RepoStore(tmp_path / "relay" / "git")


@pytest.fixture
async def lost(project):
    """A commit that was pushed to main, and then forced away."""
    commit = await project.commit({"secret": "hunter2"})
    await project.push(project.owner, "main")
    assert (await project.push(project.owner, "+main~:main")).code == 0
    return commit


async def listed(repo_api, project, **query):
    return (await repo_api.kept_refs(project.name, KeptRefQuery(**query))).kept


async def holds(folder, object_id):
    return (await git(folder, "cat-file", "-e", object_id)).code == 0


async def test_a_forced_push_can_be_undone_and_so_can_that(project, repo_api, repo_store, lost):
    forced, me = (await project.remote())[MAIN], project.owner.key
    await git(repo_store.path(project.name), "gc", "--prune=now")
    (entry,) = await listed(repo_api, project)
    assert (entry.ref, entry.commit, entry.cause, entry.actor) == (MAIN, lost, "forced", me)
    assert entry.expires_at - entry.created_at == 30 * 86_400

    await repo_api.restore(project.name, RestoreRequest([entry.id]))
    assert (await repo_api.refs(project.name)).commits == {MAIN: lost}
    undo, _ = await listed(repo_api, project)
    await repo_api.restore(project.name, RestoreRequest([undo.id]))
    assert (await project.remote())[MAIN] == forced
    told = [type_ for type_, _, _ in await project.lines()]
    assert told == ["repo_pushed", "repo_force_pushed", "repo_refs_restored", "repo_refs_restored"]


async def test_the_channel_is_told_the_truth_of_each_ref(project, repo_api):
    await project.commit()
    names = ("heads/ahead", "heads/back", "heads/gone", "tags/v1", "notes/x")
    await project.push(project.owner, *(f"main:refs/{name}" for name in names))
    await project.commit()
    changes = ("+main:ahead", "+main~2:back", ":gone", "+main:v1", "+main:refs/notes/x", "main:new")
    assert (await project.push(project.owner, *changes)).code == 0

    assert {type_: refs for type_, _, refs in (await project.lines())[1:]} == {
        "repo_pushed": "ahead, new",
        "repo_force_pushed": "back, v1",
        "repo_refs_deleted": "gone",
    }
    assert {x.ref: x.cause for x in await listed(repo_api, project)} == {
        "refs/heads/back": "forced",
        "refs/tags/v1": "forced",
        "refs/heads/gone": "deleted",
    }
    first = await repo_api.kept_refs(project.name, KeptRefQuery(limit=2))
    assert first.kept + await listed(repo_api, project, cursor=first.cursor) == await listed(
        repo_api, project
    )


async def test_a_deleted_default_branch_comes_back_as_the_default(project, repo_api):
    await project.push(project.owner, "main:other")
    await project.push(project.owner, ":main")
    assert (await repo_api.refs(project.name)).head == "refs/heads/other"
    (entry,) = await listed(repo_api, project, ref="main")
    await repo_api.restore(project.name, RestoreRequest([entry.id]))
    assert (await repo_api.refs(project.name)).head == MAIN


async def test_an_agent_cannot_choose_the_default_branch_by_a_restore(relay, project, repo_api):
    await project.push(project.owner, "main:other")
    await project.push(project.owner, ":main")
    agent = RepositoryApi(await relay.http_client(agent_of(project.owner.identity)))
    await agent.restore(project.name, RestoreRequest([x.id for x in await listed(agent, project)]))
    refs = await repo_api.refs(project.name)
    assert MAIN in refs.commits and refs.head == "refs/heads/other"


async def test_a_ref_is_kept_before_it_moves(project, repo_api, monkeypatch):
    tip, write = await project.commit(), updates._RefTransaction._write
    await project.push(project.owner, "main")

    def fail_at_main(self, moves, *, is_trial=False):
        if not is_trial and any(move.ref == MAIN for move in moves):
            raise StorageError("the disk is full")
        write(self, moves, is_trial=is_trial)

    monkeypatch.setattr(updates._RefTransaction, "_write", fail_at_main)
    assert (await project.push(project.owner, "+main~:main")).code != 0
    assert [x.commit for x in await listed(repo_api, project)] == [tip]


async def test_kept_refs_are_neither_cloned_nor_pushed_to(project, repo_store, lost):
    for version in ("0", "2"):
        clone = ("-c", f"protocol.version={version}", "clone", "--mirror", project.url)
        assert (await project.git(project.owner, *clone, f"../{version}")).code == 0
        assert not await holds(project.folder.parent / version, lost)
    before = kept.entries_in(repo_store.path(project.name))
    name = before[0].name
    for ref in (f"+main~:{name}", f":{name}", f"main:{name.replace('buzz', 'BUZZ')}"):
        assert "the relay's own" in (await project.push(project.owner, ref)).err
    assert (await project.push(project.owner, "--mirror")).code == 0
    assert kept.entries_in(repo_store.path(project.name)) == before


async def test_who_may_list_restore_and_drop(relay, project, repo_api, lost):
    await git(project.folder, "reset", "--hard", "HEAD~")
    await project.commit(message="Another way")
    await project.push(project.owner, "main")
    (entry,) = await listed(repo_api, project)
    people = [await project.add(await relay.peer(), role) for role in (Role.GUEST, Role.MEMBER)]
    identities = [*(x.identity for x in (await relay.peer(), *people))]
    stranger, guest, member, agent = [
        RepositoryApi(await relay.http_client(x))
        for x in (*identities, agent_of(project.owner.identity))
    ]
    for who, why in ((stranger, "no such repository"), (guest, "only those who can push")):
        with pytest.raises(Refused, match=why):
            await listed(who, project)
    for who, why in ((member, "role admin|only a maintainer"), (agent, "an agent cannot")):
        with pytest.raises(Refused, match=why):
            await who.restore(project.name, RestoreRequest([entry.id]))
        with pytest.raises(Refused, match=why):
            await who.drop(project.name, DropRequest([entry.id]))
    await project.amend(repos.protect, Protection.checked(MAIN, ["no-force-push"]))
    with pytest.raises(Refused, match="no-force-push"):
        await repo_api.restore(project.name, RestoreRequest([entry.id]))

    for branch, why in (("main", "exists already"), ("a b", "a b"), ("a\0b", "printable")):
        with pytest.raises(Refused, match=why):
            await member.restore(project.name, RestoreRequest([entry.id], branch))
    await member.restore(project.name, RestoreRequest([entry.id], "rescued"))
    assert (await project.remote())["refs/heads/rescued"] == lost


async def test_dropping_erases_the_objects_or_says_what_holds_them(
    project, repo_api, repo_store, lost
):
    blob = (await git(project.folder, "rev-parse", "HEAD:secret")).out.strip()
    await project.commit(message="On top of it")
    await project.push(project.owner, "main:topic")
    done = await repo_api.drop(project.name, DropRequest(ref="main"))
    assert done.still_in == ["refs/heads/topic"]

    await project.push(project.owner, ":topic")
    assert await holds(repo_store.path(project.name), blob)
    done = await repo_api.drop(project.name, DropRequest(everything=True))
    assert (done.still_in, done.erased, await listed(repo_api, project)) == ([], True, [])
    assert not await holds(repo_store.path(project.name), blob)
    assert (await git(repo_store.path(project.name), "fsck", "--full")).code == 0


async def test_a_kept_ref_expires_with_its_objects(
    project, repo_api, repo_store, lost, monkeypatch, tmp_path
):
    path = repo_store.path(project.name)
    abandoned = path / "objects/buzz-incoming-crashed"
    abandoned.mkdir()
    os.utime(abandoned, (0, 0))
    await asyncio.to_thread(maintenance.sweep, path)
    (entry,) = await listed(repo_api, project)
    assert not abandoned.exists()

    monkeypatch.setattr(limits, "KEPT_REF_SECONDS", 0)
    assert await listed(repo_api, project) == []
    with pytest.raises(Refused, match="no kept ref has the id"):
        await repo_api.restore(project.name, RestoreRequest([entry.id]))
    copy = RepoStore(tmp_path / "restarted" / "git")
    repo_store.copy_to(copy)
    path = copy.path(project.name)
    async with running_relay(tmp_path / "restarted"):
        await until(lambda: not (kept.entries_in(path) or (path / "buzz-prune-due").exists()))
    assert not await holds(path, lost)


async def test_a_drop_that_was_cut_short_is_finished(project, repo_store, lost):
    path = repo_store.path(project.name)
    maintenance.drop(path, kept.entries_in(path))
    assert await holds(path, lost)
    await asyncio.to_thread(maintenance.sweep, path)
    assert not await holds(path, lost)


async def test_a_backup_holds_them(project, repo_store, lost, tmp_path):
    copy = RepoStore(tmp_path / "copy")
    repo_store.copy_to(copy)
    (entry,) = kept.entries_in(copy.path(project.name))
    assert [entry] == kept.entries_in(repo_store.path(project.name))
    assert await holds(copy.path(project.name), lost)


async def test_a_repository_deleted_during_the_wait_is_not_made_again(
    relay, project, repo_api, repo_store, monkeypatch
):
    @asynccontextmanager
    async def erased_meanwhile(*_):
        relay.community.directory.repos.clear()
        repo_store.erase(project.name)
        yield

    monkeypatch.setattr(TransferLimiter, "taken_by", erased_meanwhile)
    with pytest.raises(BuzzError, match="no such repository"):
        await listed(repo_api, project)
    assert not repo_store.path(project.name).exists()


async def test_a_relay_that_keeps_nothing_says_so(project, tmp_path, monkeypatch):
    monkeypatch.setattr(KeptRefRoutes, "routes", lambda _: [])
    async with running_relay(tmp_path / "older") as older:
        with pytest.raises(Unsupported, match="does not keep"):
            await listed(RepositoryApi(await older.http_client(project.owner.identity)), project)


async def test_a_full_repository_takes_no_objects_until_there_is_room(
    project, repo_api, repo_store, monkeypatch
):
    monkeypatch.setattr(limits, "REPO_BYTES", limits.MIB)
    data, path = random.Random(0).randbytes(700_000), repo_store.path(project.name)
    await project.commit({"big": data})
    assert (await project.push(project.owner, "main:big")).code == 0
    files = set(path.rglob("*"))
    # The first is small on the wire, and grows when git adds the file that it refers to.
    for content in (data + b"more", random.Random(1).randbytes(10 * limits.MIB)):
        await project.commit({"big": content})
        assert "holds at most 1 MiB" in (await project.push(project.owner, "main:big")).err
        assert set(path.rglob("*")) == files

    with monkeypatch.context() as patch:
        patch.setattr(limits, "REPO_BYTES", 1)
        assert (await project.push(project.owner, "+main~3:big")).code == 0
        assert (await project.push(project.owner, ":big")).code == 0
    await git(project.folder, "reset", "--hard", "main~3")
    await project.commit({"other": data[::-1]})
    assert "holds at most" in (await project.push(project.owner, "main")).err
    await repo_api.drop(project.name, DropRequest(ref="big"))
    assert (await project.push(project.owner, "main")).code == 0


async def test_an_erased_repository_starts_again_empty(project, repo_api, repo_store, lost):
    deletion = await project.owner.publish(repos.withdraw(project.announcement))
    repo_store.erase(project.name)
    again = repos.announce("app", channel=project.channel).replacing(deletion.created_at)
    await project.owner.publish(again)
    assert (await project.remote(), await listed(repo_api, project)) == ({}, [])
    assert (await repo_api.refs(project.name)).commits == {}
    assert (await project.push(project.owner, "main")).code == 0
