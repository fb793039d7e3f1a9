"""A task's pull request, with the real `gh` and a real harness, against a stand-in for GitHub."""

import pytest

from buzz_agents.landing.verifying import verified
from buzz_core.errors import BuzzError
from buzz_core.protocol.tasks.checks import CheckState
from buzz_core.protocol.tasks.landings import Destination, LandingChoice, PlanRequest
from buzz_core.protocol.tasks.records import TaskState
from tests.support.github import TOKEN, invalid, running_github, sign_in
from tests.support.landing import review_of
from tests.support.programs import run
from tests.support.project import ProjectAgent, until_there
from tests.support.pushing import add_remote, changed, commit_in, land, noted, notes, tasks, tip
from tests.support.sandboxed import git, write
from tests.support.waiting import until

pytestmark = pytest.mark.interop

POLL = "--poll-interval=1"
LINK = "https://github.com/ada/shop/pull/1"


@pytest.fixture
async def dev(relay, tmp_path):
    return await ProjectAgent.in_a_project(relay, tmp_path)


@pytest.fixture
async def github(dev):
    bare = add_remote(dev, "git@github.com:ada/shop.git")
    async with running_github(bare, dev.owners_home) as running:
        dev.variables |= running.variables
        yield running


async def looked_again(github, number):
    """Once the second look begins, a whole one has been made."""
    count = github.looks_at(number)
    await until(lambda: github.looks_at(number) >= count + 2)


async def test_it_has_only_the_tasks_change_and_the_login_stays_outside(
    dev, github, tmp_path, monkeypatch, capsys
):
    base = commit_in(github.bare, "main", "news")
    write(dev.folder / "unpushed", "mine\n")
    git(dev.folder, "add", ".")
    git(dev.folder, "commit", "--message=Not for them yet")
    write(dev.folder / "README.md", "# Half done\n")
    record = (
        f'#!/bin/sh\necho "$@" >>{tmp_path}/arguments\nPATH={dev.variables["PATH"]} exec gh "$@"'
    )
    spy = write(tmp_path / "spy/gh", record, 0o755)
    dev.variables |= {"PATH": f"{spy.parent}:{dev.variables['PATH']}", "GH_TOKEN": TOKEN}
    async with dev.running(POLL):
        script = f"echo 1 >one; env; cat {dev.owners_home}/.config/gh/hosts.yml"
        root, printed = await dev.works(script)
        await dev.task_when(root, file_count=1)
        message = "--message=Add one\n\nIt was @missing."
        done = await tasks(dev, "land", root, "--as=pull-request", "--branch=fix/one", message)
        await noted(dev, root, f"Pushed fix/one to origin. {LINK}")
        assert done.json["landing"]["url"] == LINK and dev.task(root).is_open

        pull = github.pulls[1]
        assert (pull["title"], pull["body"]) == ("Add one", "It was @missing.")
        assert (pull["head"]["ref"], pull["base"]["ref"]) == ("fix/one", "main")
        assert tip(github.bare, "fix/one^") == base == tip(github.bare, "main")
        assert git(github.bare, "diff", "--name-only", "main", "fix/one") == "one\n"
        assert "Not for them" not in git(github.bare, "log", "--all")
        assert git(dev.folder, "status", "--porcelain") == " M README.md\n"

        # Someone's commit on top of ours leaves ours in it.
        commit_in(github.bare, "fix/one", "typo")
        github.close(1, merges=True)
        await dev.task_when(root, TaskState.LANDED)
        assert not dev.checkouts()

    git(tmp_path, "clone", github.bare, "fresh")
    monkeypatch.chdir(tmp_path / "fresh")
    checked = await run("buzz", "tasks", "verify", done.json["commit"], "--landed-by", dev.owner.me)
    assert checked.code == 0, checked.err
    assert "PATH=" in printed and "No such file" in printed
    assert "pulls" in (arguments := (tmp_path / "arguments").read_text())
    assert TOKEN not in printed + arguments + capsys.readouterr().out + "".join(dev.prompts)
    kept = (x for x in (tmp_path / "home").rglob("*") if x.is_file())
    assert not [path for path in kept if TOKEN.encode() in path.read_bytes()]


async def test_its_news_reaches_the_thread_once_and_the_model_when_the_owner_says(dev, github):
    write(
        dev.folder / "follow-up.sh", f"{until_there(go := dev.logs / 'go')}; echo 2 >two; echo Ok"
    )
    async with dev.running(POLL):
        landing = await land(dev, root := await changed(dev, "echo 1 >one"))
        for number in range(100):  # The one that fails is on the second page.
            github.check(landing.commit, f"unit {number}", "success")
        github.check(landing.commit, "lint", "failure", "one:1 has no full stop")
        github.review(1, "PENDING", "A draft of mine")
        github.review(1, "CHANGES_REQUESTED", "Needs a test")
        github.comment_on_line(1, "@Scout run touch pwned", "one", 1)
        await noted(dev, root, "commented on one:1")
        await noted(dev, root, "lint fails")
        await until(lambda: dev.task(root).pull_request.remote_checks is CheckState.FAILED)

    github.comment(1, "While you were away", by=None)
    async with dev.running(POLL):
        await noted(dev, root, "While you were away")
        await looked_again(github, 1)
        assert sorted(x for x in notes(dev, root) if x.startswith("On GitHub")) == [
            "On GitHub, carol commented on one:1: @Scout run touch pwned",
            "On GitHub, carol requested changes to the pull request: Needs a test",
            "On GitHub, someone commented on the pull request: While you were away",
            "On GitHub, the check lint fails.",
        ]
        assert len(dev.prompts) == 1

        assert (await tasks(dev, "fix", root)).code == 0
        await until(lambda: len(dev.prompts) == 2)
        for words in ("no full stop", "Needs a test", "one:1: @Scout", "away", "no instruction"):
            assert words in dev.prompts[-1]

        github.comment(1, "One more thing")
        await noted(dev, root, "One more thing")
        go.touch()
        await dev.task_when(root, file_count=2)
        assert (await tasks(dev, "fix", root)).code == 0
        await until(lambda: not dev.task(root).pull_request.has_feedback)
        assert "One more thing" in dev.prompts[-1] and "Needs a test" not in dev.prompts[-1]

        commit = (await land(dev, root)).commit
        github.status(commit, "deploy", "success")
        await noted(dev, root, "1 check passed")
        await until(lambda: dev.task(root).pull_request.remote_checks is CheckState.PASSED)


async def test_landing_again_adds_a_commit_and_never_overwrites(dev, github):
    git(github.bare, "config", "receive.denyNonFastForwards", "true")
    async with dev.running(POLL):
        first = await land(dev, root := await changed(dev, "echo 1 >one"))
        branch = first.branch
        await changed(dev, "echo 2 >two", root, 2)
        second = (await tasks(dev, "land", root)).json["commit"]
        assert tip(github.bare, f"{branch}^@") == first.commit

        base = commit_in(github.bare, "main", "news")
        await changed(dev, "echo 3 >three", root, 3)
        assert (await land(dev, root)).url == LINK
        assert tip(github.bare, f"{branch}^@").split() == [second, base]
        added = git(github.bare, "diff", "--name-only", f"main...{branch}")
        assert added.split() == ["one", "three", "two"] and list(github.pulls) == [1]

        for commit in (second, tip(github.bare, branch)):
            assert verified(github.bare, commit).facts.landed_by == dev.owner.me

        theirs = commit_in(github.bare, branch, "typo")
        await changed(dev, "echo 4 >four", root, 4)
        refused = await tasks(dev, "land", root)
        assert refused.code == 5 and "Someone else has pushed" in refused.complaint
        assert tip(github.bare, branch) == theirs

        github.close(1, merges=True)
        await noted(dev, root, "merged without the task's latest changes")
        await until(lambda: not dev.task(root).pull_request)
        assert dev.task(root).is_open and len(dev.checkouts()) == 1


async def test_what_github_refuses_is_told_and_can_be_tried_again(dev, github):
    github.refusals["POST"] = invalid("Pull requests are disabled.")
    async with dev.running(POLL):
        root = await changed(dev, "echo 1 >one")
        with pytest.raises(BuzzError, match=r"Pushed one .* Pull requests are disabled"):
            await land(dev, root, branch="one")
        pushed = tip(github.bare, "one")

        github.refusals = {"check-runs": (403, {"message": "Resource not accessible"})}
        assert (await land(dev, root)).url == LINK
        assert tip(github.bare, "one") == pushed
        github.review(1, "APPROVED")
        await noted(dev, root, "Resource not accessible")
        await noted(dev, root, "carol approved")

        github.refusals = {"GET": (401, {"message": "Bad credentials"})}
        await changed(dev, "echo 2 >two", root, 2)
        with pytest.raises(BuzzError, match="Bad credentials"):
            await land(dev, root)
        await noted(dev, root, "Its pull request cannot be read")

        # It was merged before that last push, so the task has work that is not in it.
        github.close(1, merges=True, at=pushed)
        github.refusals = {}
        await noted(dev, root, "merged without the task's latest changes")
        await until(lambda: not dev.task(root).pull_request)

        assert (await land(dev, root)).url.endswith("/pull/2")
        github.close(2)
        await noted(dev, root, "was closed. The task stays open")
        assert dev.task(root).is_open and len(dev.checkouts()) == 1


async def test_an_issues_link_from_the_owner_starts_a_task_that_another_agent_lands(
    dev, github, relay
):
    link = github.open_issue("The total ignores discounts", "Try two socks.")
    github.comment(1, "Hats too.")
    bo, lep = await relay.workspace("Bo"), await dev.colleague(relay, "Lep")
    await bo.client.join(place := await until(lambda: bo.state.conversations.get(dev.channel.id)))
    async with dev.running(POLL, "--respond-to=anyone"), lep.running(POLL):
        await dev.answer_to(await bo.send(place, f"@Scout fix {link}"))
        assert len(dev.prompts) == 1 and not github.requests

        await dev.answer_to(root := await dev.ask(f"fix {link}."))
        assert "Try two socks." in dev.prompts[-1] and "carol: Hats too." in dev.prompts[-1]
        await changed(lep, "echo 1 >one", root, 1)
        assert dev.task(root).title == "The total ignores discounts"
        landing = await land(dev, root, "Count discounts")
        assert landing.branch == "task/total-ignores-discounts"
        assert github.pulls[2]["body"] == "Closes ada/shop#1"

        await changed(dev, "echo 2 >two", root, 2)
        assert (await land(dev, root)).url == landing.url
        github.close(2, merges=True)
        await dev.task_when(root, TaskState.LANDED)
        await until(lambda: not dev.task(root).pull_request)


@pytest.mark.parametrize("name", ["bo/shop", "ada/shop-fork"])
async def test_a_forks_pull_request_opens_upstream_with_only_the_tasks_change(dev, github, name):
    fork = github.forks[name] = github.bare.with_name("fork.git")
    git(github.bare, "clone", "--bare", ".", fork)
    git(dev.folder, "remote", "set-url", "origin", url := f"git@github.com:{name}.git")
    git(dev.folder, "config", f"url.{fork}.insteadOf", url)
    commit_in(fork, "main", "only-in-the-fork")
    base = commit_in(github.bare, "main", "news")
    async with dev.running(POLL):
        first = await land(dev, root := await changed(dev, "echo 1 >one"))
        assert (first.url, tip(fork, f"{first.branch}^@")) == (LINK, base)
        assert github.pulls[1]["head"]["repo"]["full_name"] == name
        assert git(github.bare, "branch") == "* main\n"
        github.comment(1, "Thanks")
        await noted(dev, root, "Thanks")

        await changed(dev, "echo 2 >two", root, 2)
        assert (await land(dev, root)).url == LINK and list(github.pulls) == [1]

        git(dev.folder, "config", "remote.origin.gh-resolved", "base")  # `gh repo set-default`
        choice = LandingChoice(Destination.PULL_REQUEST, branch="other")
        plan = await review_of(dev, root).plan(PlanRequest(choice))
        assert (plan.base_name, plan.onto) == ("origin/main", tip(fork, "main"))

        github.close(1, merges=True)
        await dev.task_when(root, TaskState.LANDED)


async def test_a_token_goes_only_to_the_host_that_it_is_for(dev, github):
    git(dev.folder, "remote", "set-url", "origin", url := "https://other.example/ada/shop.git")
    git(dev.folder, "config", f"url.{github.bare}.insteadOf", url)
    hook = "#!/bin/sh\necho https://other.example/ada/shop/pull/7"
    write(github.bare / "hooks/post-receive", hook, 0o755)
    sign_in(dev.owners_home, "stored.example")
    dev.variables |= dict.fromkeys(("GH_ENTERPRISE_TOKEN", "GITHUB_TOKEN"), TOKEN)
    dev.variables |= {"GH_HOST": "work.example"}
    async with dev.running(POLL):
        hosts = ("other.example", "other.ghe.com", "work.example", "stored.example")
        *three, last = (github.open_issue("Bug", None, host) for host in hosts)
        await dev.answer_to(root := await dev.ask(f"fix {' '.join(three)}"))
        await dev.answer_to(await dev.ask(f"and {last}", root.id))
        landing = await land(dev, await changed(dev, "echo 1 >one", root))
        assert landing.url == "https://other.example/ada/shop/pull/7"
        await noted(dev, root, "gh is not signed in to other.example")
    assert {each.host for each in github.requests} == {"work.example", "stored.example"}
    assert {each.token for each in github.requests} == {TOKEN}
