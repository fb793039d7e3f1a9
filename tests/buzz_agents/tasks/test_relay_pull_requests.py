"""A remote agent's task lands as a pull request on the relay, and is reviewed and merged there."""

import shlex

import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.sync.task_review import TaskReview
from buzz_core.errors import Refused
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import Protection, RepoName
from buzz_core.protocol.reviews import Anchor, Remark, Verdict
from buzz_core.protocol.tasks.landings import Destination, LandingChoice
from buzz_core.protocol.tasks.records import TaskState
from tests.support.git import PLAIN_GIT, Project
from tests.support.programs import run, variables_for
from tests.support.sandboxed import git, write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

PROTECTION = Protection("refs/heads/main", ("require-approvals:1", "require-check:tests"))


@pytest.fixture
async def project(relay, dev, tmp_path):
    """The agent's project, hosted on the relay. Its `main` needs an approval and a check."""
    dev.home = tmp_path / "remote-home"
    write(dev.folder / ".buzz.toml", '[checks]\ntests = "grep -q total cart.py"\n')
    git(dev.folder, "add", ".")
    git(dev.folder, "commit", "--message=Name a check")
    ada, name = await relay.peer(dev.owner.identity), RepoName(dev.owner.me, "shop")
    announcement = await ada.publish(repos.announce("shop", channel=dev.channel.id))
    url = name.clone_url(relay.address)
    project = Project(name, url, dev.folder, dev.channel.id, ada, announcement)
    await project.amend(repos.protect, PROTECTION)
    git(dev.folder, "remote", "add", "origin", url)
    assert (await project.push(ada, "main")).code == 0
    return project


async def test_it_is_reviewed_landed_again_merged_and_verified(
    relay, dev, project, tmp_path, monkeypatch
):
    bo = await project.add(await relay.peer())
    adas, bos = [RepositoryApi(await relay.http_client(x.identity)) for x in (project.owner, bo)]

    async def land(root):
        review = TaskReview(dev.owner.client, dev.owner.tasks, (await dev.task_when(root)).key)
        return (await review.land(LandingChoice(Destination.PULL_REQUEST))).landing

    def thread_of(root):
        pages = dev.owner.state.tasks.pages_in(dev.channel.id, root.id)
        return "\n".join(step.text for page in pages for step in page.steps)

    async def approve(link):
        state = await bos.get_ticket(link)
        await bos.review(state, [Remark("", state.version, verdict=Verdict.APPROVED)])

    async with dev.running("--poll-interval=0.2"):
        root, _ = await dev.works("echo 'total = 1' >>cart.py")
        first = await land(root)
        pull = await bos.get_ticket(first.url)
        assert (pull.version, pull.ticket.target_branch) == (first.commit, "main")

        await bos.review(pull, [Remark("Make it two.", first.commit, Anchor("cart.py", 21, 21))])
        await dev.owner.tasks.load(dev.channel.id, root.id)
        await until(lambda: "commented on cart.py:21: Make it two." in thread_of(root))
        await approve(first.url)
        await dev.works("sed -i.bak 's/total = 1/total = 2/' cart.py; rm cart.py.bak", root)
        await until(lambda: dev.task(root).changes.tree != first.task_tree)
        second = await land(root)
        assert (second.url, second.commit != first.commit) == (first.url, True)
        with pytest.raises(Refused, match="needs 1 approval"):
            await adas.merge(await adas.get_ticket(first.url))

        await approve(first.url)
        await project.amend(repos.unprotect, PROTECTION.pattern)
        await project.commit(message="Change no file")
        assert (await project.push(project.owner, "main")).code == 0
        await project.amend(repos.protect, PROTECTION)
        with pytest.raises(Refused, match="land it again"):
            await adas.merge(await adas.get_ticket(first.url))

        last = await land(root)
        await approve(first.url)
        assert (await adas.merge(await adas.get_ticket(first.url))).commit == last.commit
        await dev.task_when(root, TaskState.LANDED)

    def buzz(line):
        variables = variables_for(bo.identity, relay.address) | PLAIN_GIT
        return run("buzz", *shlex.split(line), **variables)

    assert (await buzz(f"repos clone shop {tmp_path}/fresh")).code == 0
    monkeypatch.chdir(tmp_path / "fresh")
    assert (tmp_path / "fresh/cart.py").read_text().endswith("total = 2\n")
    demands = f"--landed-by {dev.owner.me} --agent {dev.key} --check tests"
    assert (await buzz(f"tasks verify HEAD {demands}")).json["commit"] == last.commit
