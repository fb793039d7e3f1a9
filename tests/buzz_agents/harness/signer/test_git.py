"""Git reaches the relay through the signer, and a push waits for the owner."""

import asyncio
import gzip
import os

import pytest

from buzz_agents.harness.signer import Push, RefUpdate, checked_signer
from buzz_core.protocol.git import merges, repos
from tests.support.git import PLAIN_GIT, git, project_on
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

NOTHING = "0" * 40


@pytest.fixture
async def project(relay, owner, channel, tmp_path):
    return await project_on(relay, tmp_path / "theirs", owner, await channel("code", private=True))


@pytest.fixture
async def clone(sandbox, project, tmp_path):
    done = await sandbox.buzz(f"repos clone app {tmp_path}/clone", **PLAIN_GIT)
    assert done.code == 0, done.err
    return tmp_path / "clone"


async def commit(folder, size=10):
    (folder / "data").write_bytes(os.urandom(size))
    await git(folder, "add", "data")
    await git(folder, "commit", "-m", "Add data")
    return (await git(folder, "rev-parse", "HEAD")).out.strip()


@pytest.mark.parametrize("size", [10, 8 * 2**20])
async def test_an_allowed_push_arrives(sandbox, project, clone, size):
    old, new = (await project.remote())["HEAD"], await commit(clone, size)
    pushed = await sandbox.git(clone, "push", "origin", "main", "main:fix")
    assert pushed.code == 0, pushed.err
    assert (await project.remote())["refs/heads/fix"] == new
    updates = (RefUpdate("refs/heads/main", old, new), RefUpdate("refs/heads/fix", NOTHING, new))
    assert sandbox.asked == [(Push(project.name, updates),)]
    assert sandbox.link.token not in pushed.err


async def test_a_clone_keeps_the_true_url_and_no_token_or_command(sandbox, project, clone):
    await project.commit({"new": "text"})
    await project.push(project.owner, "main")
    assert (await sandbox.git(clone, "pull")).code == 0
    assert (clone / "new").read_text() == "text"
    config = (clone / ".git/config").read_text()
    assert project.url in config
    assert "helper" not in config
    assert str(sandbox.link.port) not in config
    stored = (each.read_bytes() for each in clone.rglob("*") if each.is_file())
    assert not any(sandbox.link.token.encode() in each for each in stored)


async def test_the_relays_other_name_is_rewritten_too(sandbox, project, clone):
    listed = await sandbox.git(clone, "ls-remote", project.url.replace("127.0.0.1", "localhost"))
    assert "refs/heads/main" in listed.out


@pytest.mark.parametrize("size", [10, 8 * 2**20])
async def test_a_refusal_is_shown_by_git(sandbox, project, clone, size):
    before = await project.remote()
    await commit(clone, size)
    sandbox.answer = "Your owner said no:\nopen a pull request."
    pushed = await sandbox.git(clone, "push")
    assert pushed.code == 1
    assert "main -> main (Your owner said no: open a pull request.)" in pushed.err
    assert await project.remote() == before


async def test_the_relays_own_refusal_is_shown(sandbox, project, clone):
    await project.amend(repos.protect, repos.Protection("refs/heads/main", (repos.REQUIRE_PATCH,)))
    await commit(clone)
    assert "takes no pushes" in (await sandbox.git(clone, "push")).err


@pytest.mark.parametrize("size", [10, 24 * 2**20])
async def test_git_outwaits_its_stall_timeout(sandbox, project, clone, size):
    new = await commit(clone, size)
    sandbox.decided.clear()
    impatient = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "2"}
    pushing = asyncio.create_task(sandbox.git(clone, "push", **impatient))
    await until(lambda: sandbox.asked)
    assert not (await asyncio.wait([pushing], timeout=9))[0]  # curl averages over five seconds.
    sandbox.decided.set()
    assert "remote: Waiting for the agent's owner" in (await pushing).err
    assert (await project.remote())["HEAD"] == new


async def test_a_lease_that_is_lost_while_the_owner_decides_stops_it(sandbox, clone, monkeypatch):
    monkeypatch.setattr(checked_signer, "_LEASE_SECONDS", 0.1)
    await commit(clone)
    sandbox.decided.clear()
    pushing = asyncio.create_task(sandbox.git(clone, "push"))
    await until(lambda: sandbox.asked)
    sandbox.term.lost.set()
    sandbox.decided.set()
    assert "(Nothing was sent" in (await pushing).err


async def test_a_shallow_clone_pushes(sandbox, project, tmp_path):
    await project.commit()
    await project.push(project.owner, "main")
    assert (await sandbox.git(tmp_path, "clone", "--depth=1", project.url, "shallow")).code == 0
    new = await commit(tmp_path / "shallow")
    assert (await sandbox.git(tmp_path / "shallow", "push")).code == 0
    assert [each.new for each in sandbox.asked[0][0].updates] == [new]


async def test_a_gzip_push_is_read_and_a_malformed_one_refused(sandbox, project):
    path = f"/git/{project.name.owner}/app.git/git-receive-pack"
    line = f"{'1' * 40} {NOTHING} refs/heads/old\0report-status".encode()
    body, packed = b"%04x%b0000" % (len(line) + 4, line), {"Content-Encoding": "gzip"}
    sandbox.answer = "No."
    _, report = await sandbox.request(path, gzip.compress(body), headers=packed)
    assert "ng refs/heads/old No." in report
    assert sandbox.asked.pop()[0].updates[0].deletes
    assert await sandbox.request(path, b"0000") == (200, "")
    for bad in (b"", b"zzzz", body[:-9], b"0009hello0000"):
        assert "not a plain push" in (await sandbox.request(path, bad))[1]
    assert sandbox.asked == []


async def test_a_question_is_withdrawn_when_git_goes(sandbox, project):
    line = f"{'1' * 40} {NOTHING} refs/heads/old".encode()
    path = f"/git/{project.name.owner}/app.git/git-receive-pack"
    sandbox.decided.clear()
    pushing = asyncio.create_task(sandbox.request(path, b"%04x%b0000" % (len(line) + 4, line)))
    await until(lambda: sandbox.asked)
    pushing.cancel()
    await until(sandbox.withdrawn.is_set)


async def test_restoring_a_kept_ref_asks_as_a_push_does(sandbox, project):
    await project.push(project.owner, "main:old")
    await project.push(project.owner, ":old")
    (kept,) = (await sandbox.buzz("repos kept list --id app")).json
    restore = f"repos kept restore --id app --kept {kept['id']}"
    sandbox.answer = "Not that one."
    assert "Not that one." in (await sandbox.buzz(restore)).complaint
    assert sandbox.asked[0][0].updates == (RefUpdate("refs/heads/old", NOTHING, kept["commit"]),)
    sandbox.answer = ""
    assert (await sandbox.buzz(restore)).code == 0
    assert "refs/heads/old" in await project.remote()


async def test_a_pull_request_is_opened_and_shown(sandbox, clone, monkeypatch):
    monkeypatch.chdir(clone)
    new = await commit(clone)
    await sandbox.git(clone, "push", "origin", "main:fix")
    opened = (await sandbox.buzz("pr open --repo-id app --subject Fix --commit HEAD")).json
    assert new in (await sandbox.buzz(f"pr show --event {opened['event_id']}")).out


async def test_connect_with_settings_that_cannot_be_written(sandbox, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    lock = project.folder / ".git/config.lock"
    lock.touch()  # Git then cannot replace the file, as when it is mounted read-only.
    refused = await sandbox.buzz("repos connect app", **PLAIN_GIT)
    assert f"git push {project.url} BRANCH" in refused.complaint
    lock.unlink()
    await git(project.folder, "remote", "add", "origin", project.url)
    lock.touch()
    assert (await sandbox.buzz("repos connect app", **PLAIN_GIT)).code == 0
    assert (await sandbox.git(project.folder, "fetch")).code == 0


async def test_an_agent_reviews_a_pull_request_and_cannot_merge_it(sandbox, project):
    before, tip = await project.remote(), await project.commit({"a.py": "one\n"})
    await project.push(project.owner, "main:fix")
    pull = (await sandbox.buzz(f"pr open --repo-id app --title Fix --commit {tip}")).json[
        "event_id"
    ]
    said = await sandbox.buzz(f"pr comment --pr {pull} --file a.py --line 1 --body Hm", **PLAIN_GIT)
    assert said.json["accepted"]
    assert "An agent cannot merge" in (await sandbox.buzz(f"pr merge --pr {pull}")).complaint
    status, _ = await sandbox.request(merges.path_of(project.name), {"pull": pull, "commit": tip})
    assert status != 200
    assert (await project.remote())["HEAD"] == before["HEAD"]
