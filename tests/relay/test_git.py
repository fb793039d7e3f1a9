import asyncio
import base64
import gzip
import json
import os
import random
import time
from contextlib import AsyncExitStack
from functools import partial

import aiohttp
import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.nostr import Template, nip98
from buzz_core.protocol import tags
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.packets import packet
from buzz_core.protocol.git.repos import Protection, Refs
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from relay import limits, refusal
from relay.folder import DataFolder
from relay.git.repo_store import RepoStore
from relay.server.app import RelayServer
from relay.write.writer import wait_for_result
from tests.support.git import git, login_headers, project_on
from tests.support.programs import run
from tests.support.relay import agent_of, person, running_relay
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

NOTHING = "0" * 40


@pytest.fixture
async def project(relay, tmp_path):
    return await project_on(relay, tmp_path / "work")


def stored(tmp_path, project):
    return tmp_path / "relay" / "git" / project.name.owner / "app.git"


def noise(size):
    return random.Random(size).randbytes(size)


async def request(project, method, path, headers=None, data=None):
    headers = login_headers(project.owner.identity, project.url) if headers is None else headers
    async with aiohttp.request(method, project.url + path, headers=headers, data=data) as answer:
        return answer.status, await answer.read(), answer.headers


@pytest.mark.parametrize("version", ["0", "2"])
async def test_what_is_pushed_can_be_cloned_and_is_published(relay, project, version):
    live, _ = await project.owner.subscribe(repos.refs_of("app", relay.key))
    tip = await project.commit({"big.bin": noise(3_000_000)})
    await git(project.folder, "tag", "v1")
    assert (await project.push(project.owner, "main", "v1")).code == 0

    (record,) = await project.owner.live(live)
    assert Refs.parse(record) == ("refs/heads/main", {"refs/heads/main": tip, "refs/tags/v1": tip})
    assert record.value("p") == project.owner.key
    arguments = ("-c", f"protocol.version={version}", "clone", project.url, "../copy")
    assert (await project.git(project.owner, *arguments)).code == 0
    assert (project.folder.parent / "copy/big.bin").read_bytes() == noise(3_000_000)


async def test_the_default_branch_is_one_that_exists(relay, project):
    other = await project.owner.publish(repos.announce("other"))
    project.url = repos.Repo.parse(other).name.clone_url(relay.address)
    await project.push(project.owner, "main:master", "main:alpha")
    refs = await RepositoryApi(await relay.http_client(person())).refs(repos.Repo.parse(other).name)
    assert refs.head == "refs/heads/master"


async def test_the_default_branch_can_be_renamed(project):
    await project.push(project.owner, "main:alpha", "main:trunk")
    assert (await project.push(project.owner, ":main")).code == 0
    listing = await project.git(project.owner, "ls-remote", "--symref", project.url, "HEAD")
    assert "ref: refs/heads/trunk" in listing.out


@pytest.mark.parametrize("flag", ["--depth=1", "--filter=blob:none"])
async def test_a_clone_with_part_of_the_history_can_push(relay, project, flag):
    await project.commit({"a": "1"})
    await project.push(project.owner, "main")
    assert (await project.git(project.owner, "clone", flag, project.url, "../part")).code == 0
    project.folder = project.folder.parent / "part"
    tip = await project.commit({"a": "2"})
    await project.push(await project.add(await relay.peer()), "main")
    assert (await project.remote())["HEAD"] == tip


async def test_an_old_history_with_flawed_authors_is_taken(project):
    tree = (await git(project.folder, "rev-parse", "HEAD^{tree}")).out.strip()
    text = f"tree {tree}\nauthor Ada<a@b> 1 +0000\ncommitter Ada 01 +0000\n\nOld\n"
    (project.folder / "old").write_text(text)
    made = await git(project.folder, "hash-object", "-w", "--literally", "-t", "commit", "old")
    pushed = await project.push(project.owner, f"{made.out.strip()}:refs/heads/old")
    assert pushed.code == 0, pushed.err


async def test_pushes_at_once_are_each_told_under_their_own_name(relay, project):
    people = [await project.add(await relay.peer()) for _ in range(4)]
    await asyncio.gather(*(project.push(each, f"main:by-{each.key}") for each in people))
    lines = await project.owner.read(tags.channel_filter(project.channel, [Kind.SYSTEM]))
    told = [json.loads(line.content) for line in lines if "by-" in line.content]
    assert {x["actor"]: x["refs"] for x in told} == {x.key: f"by-{x.key}" for x in people}
    (record,) = await project.owner.read(repos.refs_of("app", relay.key))
    assert len(Refs.parse(record).commits) == 5


async def test_only_the_channel_sees_a_private_repository(relay, project):
    guest, stranger = await project.add(await relay.peer(), Role.GUEST), await relay.peer()
    assert "refs/heads/main" in await project.remote(guest)
    assert "only members of the repository's channel" in (await project.push(guest, "main:x")).err
    hidden = await project.git(stranger, "ls-remote", project.url)
    project.url = project.url.replace("app.git", "none.git")
    absent = await project.git(stranger, "ls-remote", project.url)
    assert "no such repository, or you are not in its channel" in hidden.err
    assert hidden.err.replace("app.git", "none.git") == absent.err


async def test_an_unbound_repository_is_read_by_all_and_pushed_by_its_maintainers(relay, project):
    await project.amend(repos.bind, await project.owner.create("open"))
    await project.amend(lambda x: repos.announce("app").replacing(x.created_at))
    other = await relay.peer()
    assert "refs/heads/main" in await project.remote(other)
    assert "its owner and maintainers" in (await project.push(other, "main:x")).err
    await project.amend(repos.set_maintainers, [other.key])
    assert (await project.push(other, "main:x")).code == 0


async def test_what_each_role_may_push(relay, project):
    member, admin = await project.add(await relay.peer()), await relay.peer()
    await project.add(admin, Role.ADMIN)
    await project.commit()
    for allowed in ("main", "main:topic", "main:refs/tags/v1"):
        assert (await project.push(member, allowed)).code == 0
    before = await project.remote()
    drastic = ("+main~:topic", "+main~:refs/tags/v1", ":topic", "main:refs/notes/x")
    for ref in drastic:
        assert "rejected" in (await project.push(member, ref)).err
    assert await project.remote() == before
    for ref in drastic:
        assert (await project.push(admin, ref)).code == 0


@pytest.mark.parametrize(
    ("pattern", "rule", "ref", "why"),
    [
        ("refs/heads/main", "push:owner", "main", "needs the role owner"),
        ("refs/heads/*", "require-patch", "main:new", "require-patch"),
        ("refs/heads/main", "require-patch", "main:MAIN", "require-patch"),
        ("refs/**", "no-delete", ":release/1", "no-delete"),
        ("refs/heads/release/*", "no-force-push", "+main~2:release/1", "no-force-push"),
    ],
)
async def test_a_protection_binds_an_admin(relay, project, pattern, rule, ref, why):
    admin = await project.add(await relay.peer(), Role.ADMIN)
    await project.commit()
    await project.push(admin, "main:release/1")
    await project.commit()
    await project.amend(repos.protect, Protection.checked(pattern, [rule, "from-the-future"]))
    before = await project.remote()
    assert why in (await project.push(admin, ref)).err
    assert await project.remote() == before
    await project.amend(repos.unprotect, pattern)
    assert (await project.push(admin, ref)).code == 0


async def test_one_refused_ref_refuses_the_push(relay, project):
    member = await project.add(await relay.peer())
    await project.commit({"big.bin": noise(2_000_000)})
    pushed = await project.push(member, "main:fine", "main:refs/odd/name")
    assert "another ref in this push was refused" in pushed.err
    assert "refs/heads/fine" not in await project.remote()

    await project.push(member, "main")
    assert (
        "a forced update needs the role admin"
        in (await project.push(member, "main:refs/heads/fine", "+main~:main")).err
    )
    assert "refs/heads/fine" not in await project.remote()


async def test_agents_gain_and_lose_their_owners_rights_at_once(relay, project):
    maintainer = await relay.peer()
    outside, inside = [await relay.peer(agent_of(maintainer.identity)) for _ in range(2)]
    await project.add(inside, Role.BOT)
    assert (await project.push(outside, "main:a")).code != 0
    assert (await project.push(inside, "main:b")).code != 0

    await project.add(maintainer, Role.ADMIN)
    assert (await project.push(outside, "main:a")).code == 0
    assert (await project.push(inside, "main:b")).code == 0
    assert (await project.push(outside, ":b")).code == 0
    assert (await project.push(outside, "main:c", attested=False)).code != 0

    await project.owner.publish(members.remove(project.channel, maintainer.key))
    assert "no such repository" in (await project.push(outside, "main:d")).err
    for attested in (True, False):
        assert "cannot push" in (await project.push(inside, "main:d", attested=attested)).err


@pytest.mark.parametrize(
    ("conditions", "status"),
    [("", 200), ("kind=27235", 200), ("kind=9", 404), ("created_at<1000", 404)],
)
async def test_an_attestation_in_the_login_counts_within_its_conditions(
    project, conditions, status
):
    login = agent_of(project.owner.identity, conditions).sign(
        nip98.login_for_git(project.url, time.time())
    )
    headers = {"Authorization": nip98.header_for(login)}
    answer = await request(project, "GET", "/info/refs?service=git-receive-pack", headers)
    assert answer[0] == status


async def test_the_repositorys_own_owner_can_be_removed(relay, tmp_path):
    host, author = await relay.peer(), await relay.peer()
    channel = await host.create()
    await author.publish(members.join(channel))
    project = await project_on(relay, tmp_path / "work", author, channel)
    await host.publish(members.remove(channel, author.key))
    assert "cannot push" in (await project.push(author, "main:x")).err
    unbound = repos.announce("app").replacing(project.announcement.created_at)
    for attempt in (unbound, repos.withdraw(project.announcement)):
        assert "no longer yours" in await author.refusal(attempt)


async def test_an_archived_channel_takes_no_push(project):
    await project.owner.publish(ChannelChanges(archived=True).command(project.channel))
    assert "archived" in (await project.push(project.owner, "main:x")).err
    assert "refs/heads/main" in await project.remote()


async def test_logins(project):
    async def status(url=project.url, age=0, basic=False, long=True):
        login = nip98.login_for_git(url, time.time() - age)
        login = login if long else Template(login.kind, "", login.tags[:2], login.created_at)
        header = nip98.header_for(project.owner.identity.sign(login))
        if basic:
            header = "Basic " + base64.b64encode(f"nostr:{header[6:]}".encode()).decode()
        path = "/info/refs?service=git-upload-pack"
        return (await request(project, "GET", path, {"Authorization": header}))[0]

    assert [await status(), await status(basic=True), await status(age=300)] == [200] * 3
    assert await status(age=30, long=False) == 200
    assert await status(age=300, long=False) == await status(age=700) == 401
    assert await status(project.url.replace("app.git", "other.git")) == 401
    assert await status(project.url.replace("127.0.0.1", "example.com")) == 401
    for header in ({}, {"Authorization": "Basic é"}, {"Authorization": "Basic /w=="}):
        code, _, headers = await request(project, "GET", "/info/refs", header)
        assert (code, headers["WWW-Authenticate"]) == (401, 'Nostr realm="buzz", method="GET"')


@pytest.mark.parametrize("id_", ["../x", "..", ".git", "a/b", "a b", "a\nb", "", "x" * 65, "é"])
async def test_a_hostile_id_is_refused(relay, id_):
    announcement = Template(30617, tags=(("d", id_),))
    assert "cannot name a repository" in await (await relay.peer()).refusal(announcement)


async def test_an_id_that_looks_like_an_option_is_only_a_name(relay, tmp_path):
    project = await project_on(relay, tmp_path / "work", id_="--help")
    assert "refs/heads/main" in await project.remote()


@pytest.mark.parametrize(
    "ref",
    [
        b"--force",
        b"refs/heads/-x",
        b"refs/../../../x",
        b"HEAD",
        b"refs/heads/\xff",
        b"refs/\x1b[2J",
        b"refs/heads/" + b"x" * 300,
    ],
    ids=range(7),
)
async def test_a_hostile_ref_changes_nothing(project, tmp_path, ref):
    before, files = await project.remote(), set(tmp_path.rglob("*"))
    command = f"{NOTHING} {before['HEAD']} ".encode() + ref + b"\0report-status"
    empty_pack = bytes.fromhex("5041434b0000000200000000029d08823bd8a8eab510ad6ac75c823cfd3ed31e")
    body = packet(command) + b"0000" + empty_pack
    _, report, _ = await request(project, "POST", "/git-receive-pack", data=body)
    assert b"ng " + ref in report
    assert (await project.remote(), set(tmp_path.rglob("*"))) == (before, files)


@pytest.mark.parametrize("body", [b"", b"zzzz", b"0003", b"0010short", packet(b"push-cert\0")])
async def test_what_is_no_push_is_refused(project, body):
    assert (await request(project, "POST", "/git-receive-pack", data=body))[0] == 400


async def test_a_small_request_cannot_unpack_into_a_huge_one(project):
    headers = login_headers(project.owner.identity, project.url) | {"Content-Encoding": "gzip"}
    bomb = gzip.compress(bytes(2 * limits.GIT_REQUEST_BYTES))
    assert (await request(project, "POST", "/git-upload-pack", headers, bomb))[0] == 413


async def test_a_fetch_of_many_branches_arrives_packed(project):
    for number in range(40):
        await project.commit(message=str(number))
        await git(project.folder, "branch", f"topic-{number}")
    await project.push(project.owner, "--all")
    cloned = await project.git(project.owner, "clone", "--mirror", project.url, "../copy")
    assert cloned.code == 0, cloned.err


@pytest.mark.parametrize(("size", "why"), [(3, "a push is at most 2 MiB"), (20, "HTTP 413")])
async def test_a_push_past_the_limit_leaves_it_whole(project, tmp_path, monkeypatch, size, why):
    monkeypatch.setattr(limits, "PUSH_BYTES", 2 * limits.MIB)
    before, files = await project.remote(), set(stored(tmp_path, project).rglob("*"))
    await project.commit({"big.bin": noise(size * limits.MIB)})
    assert why in (await project.push(project.owner, "main")).err
    assert (await project.remote(), set(stored(tmp_path, project).rglob("*"))) == (before, files)


@pytest.mark.parametrize("ending", ["cut off", "removed"])
async def test_a_push_that_ends_midway_leaves_it_whole(relay, project, tmp_path, ending):
    member, folder = await project.add(await relay.peer()), stored(tmp_path, project)
    before, files = await project.remote(), set(folder.rglob("*"))
    tip = await project.commit({"big.bin": noise(1_000_000)})
    await git(project.folder, "gc")
    pack = next(project.folder.glob(".git/objects/pack/*.pack")).read_bytes()

    async def body():
        yield packet(f"{NOTHING} {tip} refs/heads/x\0report-status".encode()) + b"0000"
        yield pack[:500_000]
        await until(lambda: list(folder.glob("objects/*incoming*")))
        if ending == "cut off":
            raise ConnectionResetError
        await project.owner.publish(members.remove(project.channel, member.key))
        yield pack[500_000:]

    headers = login_headers(member.identity, project.url)
    sending = request(project, "POST", "/git-receive-pack", headers, body())
    (answer,) = await asyncio.gather(sending, return_exceptions=True)
    assert isinstance(answer, aiohttp.ClientError) if ending == "cut off" else answer[0] == 404
    await until(lambda: not list(folder.glob("objects/*incoming*")))
    assert (await project.remote(), set(folder.rglob("*"))) == (before, files)
    assert (await project.push(project.owner, "main")).code == 0


async def stall_a_push(project, peer, stack):
    async def body():
        yield packet(f"{NOTHING} {'1' * 40} refs/heads/x\0report-status".encode()) + b"0000"
        yield b"PACK\0\0\0\2\0\0\0\1"
        await asyncio.Event().wait()

    headers = login_headers(peer.identity, project.url)
    sending = asyncio.create_task(request(project, "POST", "/git-receive-pack", headers, body()))
    stack.push_async_callback(asyncio.gather, sending, return_exceptions=True)
    stack.callback(sending.cancel)
    return sending


async def test_stalled_transfers_hold_up_only_their_own_key(relay, project, tmp_path, monkeypatch):
    member, folder = await project.add(await relay.peer()), stored(tmp_path, project)
    monkeypatch.setattr(limits, "GIT_WAIT_SECONDS", 0.2)
    async with AsyncExitStack() as stack:
        for _ in range(limits.GIT_TRANSFERS):
            await stall_a_push(project, member, stack)
        await until(lambda: len([*folder.glob("objects/*incoming*")]) == 4)
        assert "refs/heads/main" in await project.remote()
        assert "Too many transfers" in (await project.push(member, "main:x")).err
    await until(lambda: not [*folder.glob("objects/*incoming*")])


async def test_a_damaged_repository_says_so_and_can_be_pushed_anew(project, tmp_path, caplog):
    folder = stored(tmp_path, project)
    await git(tmp_path, "clone", "--bare", folder, f"{folder}.git")  # Of the id “app.git”.
    (folder / "HEAD").unlink()
    for arguments in (("ls-remote", project.url), ("push", project.url, "main")):
        assert "folder is damaged" in (await project.git(project.owner, *arguments)).err
    assert "does not appear to be a git repository" in caplog.text
    caplog.clear()
    (failure,) = RepoStore(folder.parent.parent).copy_to(RepoStore(tmp_path / "copy"))
    assert failure.startswith(f"Cannot copy {folder}:")

    folder.rename(tmp_path / "damaged")
    assert await project.remote() == {}
    assert (await project.push(project.owner, "main")).code == 0


async def test_without_git_the_relay_runs_and_says_why(relay, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.devnull)
        await project.owner.publish(repos.announce("second"))
        status, text, _ = await request(project, "GET", "/info/refs?service=git-upload-pack")
    assert (status, text[:20]) == (501, b"git is not installed")


@pytest.mark.sqlite_only
async def test_a_backup_holds_the_repositories(relay, project, tmp_path):
    before = await project.remote()
    backup = await run("buzz-relay", "backup", f"--data-dir={tmp_path}/relay", f"{tmp_path}/copy")
    assert backup.code == 0, backup.err
    async with running_relay(tmp_path / "copy") as restored:
        project.url = project.name.clone_url(restored.address)
        assert await project.remote() == before
        await project.commit()
        assert (await project.push(project.owner, "main")).code == 0
        assert (await project.git(await restored.peer(), "ls-remote", project.url)).code != 0


@pytest.mark.sqlite_only
async def test_a_damaged_repository_is_named_and_the_rest_is_backed_up(relay, project, tmp_path):
    before = await project.remote()
    (damaged := tmp_path / "relay/git" / project.name.owner / "damaged.git").mkdir()
    backup = await run("buzz-relay", "backup", f"--data-dir={tmp_path}/relay", f"{tmp_path}/copy")
    assert backup.code != 0 and f"Cannot copy {damaged}" in backup.err
    async with running_relay(tmp_path / "copy") as restored:
        project.url = project.name.clone_url(restored.address)
        assert await project.remote() == before


async def test_a_repository_keeps_an_idle_relay_up(tmp_path):
    async with DataFolder(tmp_path).community() as community:
        server, owner = RelayServer(community, DataFolder(tmp_path), ["127.0.0.1"]), person()

        async def publish(template):
            event = owner.sign(template)
            await wait_for_result(partial(community.submit, event, owner.key, 0))
            return event

        announcement = await publish(repos.announce("app"))
        waiting = asyncio.create_task(server.until_idle(0.001))
        await publish(Template(1, "Time passes"))
        assert not waiting.done()
        await publish(repos.withdraw(announcement))
        await waiting


async def test_refs_that_could_not_be_recorded_are_at_the_next_visit(relay, project, monkeypatch):
    def refuse(*_):
        raise refusal.error("database error")

    repo_api, tip = (
        RepositoryApi(await relay.http_client(project.owner.identity)),
        await project.commit(),
    )
    with monkeypatch.context() as patch:
        patch.setattr("relay.effects.repos.record_refs", refuse)
        assert (await project.push(project.owner, "main")).code == 0
    assert (await repo_api.refs(project.name)).commits["refs/heads/main"] != tip
    await project.remote()
    assert (await repo_api.refs(project.name)).commits["refs/heads/main"] == tip


async def test_a_branch_can_give_way_to_one_below_its_name(project):
    await project.push(project.owner, "main:fix")
    assert "'refs/heads/fix' exists" in (await project.push(project.owner, "main:fix/a")).err
    assert (await project.push(project.owner, ":fix", "main:fix/a")).code == 0
    assert set(await project.remote()) == {"HEAD", "refs/heads/main", "refs/heads/fix/a"}


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        (NOTHING, NOTHING, b"changed it meanwhile"),
        ("1" * 40, NOTHING, b"changed it meanwhile"),
        (None, "1" * 40, b"bad object"),
    ],
)
async def test_a_push_that_names_the_wrong_commit_changes_nothing(project, old, new, why):
    before = await project.remote()
    command = f"{old or before['HEAD']} {new} refs/heads/main\0report-status".encode()
    empty_pack = bytes.fromhex("5041434b0000000200000000029d08823bd8a8eab510ad6ac75c823cfd3ed31e")
    body = packet(command) + b"0000" + empty_pack
    assert why in (await request(project, "POST", "/git-receive-pack", data=body))[1]
    assert await project.remote() == before


async def test_a_malformed_object_is_refused(project, tmp_path):
    files = set(stored(tmp_path, project).rglob("*"))
    blob = (await git(project.folder, "rev-parse", "HEAD:README.md")).out.strip()
    (project.folder / "tree").write_bytes(b"100644 .git\0" + bytes.fromhex(blob))
    tree = await git(project.folder, "hash-object", "-w", "--literally", "-t", "tree", "tree")
    commit = await git(project.folder, "commit-tree", "-m", "Odd", tree.out.strip())
    pushed = await project.push(project.owner, f"{commit.out.strip()}:refs/heads/odd")
    assert "hasDotgit" in pushed.err
    assert set(stored(tmp_path, project).rglob("*")) == files


async def test_a_disk_that_ignores_case_takes_no_second_spelling_of_a_ref(project, tmp_path):
    (stored(tmp_path, project) / "head").touch()  # On such a disk, this finds HEAD.
    assert "differs only in case" in (await project.push(project.owner, "main:MAIN")).err


async def test_a_shallow_clone_cannot_push_what_lacks_its_history(project):
    await project.commit({"a": "1"})
    await project.commit({"a": "2"})
    await git(project.folder, "clone", "--depth=1", project.folder.as_uri(), "../part")
    project.folder = project.folder.parent / "part"
    assert "git fetch --unshallow" in (await project.push(project.owner, "main:part")).err
    assert "refs/heads/part" not in await project.remote()
