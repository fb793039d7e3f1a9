"""Reviewing and merging with `buzz pr` and `buzz patches`."""

import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.api.review import changes_of
from buzz_core.protocol.git import tickets
from buzz_core.protocol.people import profiles
from tests.support.git import PLAIN_GIT, git, project_on

CART = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
async def project(relay, ada, tmp_path, monkeypatch):
    for name, value in PLAIN_GIT.items():
        monkeypatch.setenv(name, value)
    project = await project_on(relay, tmp_path / "source", ada)
    monkeypatch.chdir(project.folder)
    await pushed(project, "main", {"cart.py": CART})
    return project


@pytest.fixture
async def bo(relay, project):
    bo = await project.add(await relay.peer())
    await bo.publish(profiles.describe("Bo"))
    return bo


async def pushed(project, branch, files, start="main"):
    await git(project.folder, "checkout", "-B", branch, start)
    commit = await project.commit(files)
    assert (await project.push(project.owner, branch)).code == 0
    return commit


async def opened(buzz, flags=""):
    return (await buzz(f"pr open --repo-id app --title Fix --commit HEAD {flags}")).json["event_id"]


async def test_a_review_from_a_comment_on_lines_to_the_merge(buzz, ada, project, bo):
    await buzz("repos protect set --id app --ref refs/heads/main --require-approvals 1")
    first = await pushed(project, "fix", {"cart.py": CART.replace("line 2\n", "two\n")})
    pull = await opened(buzz)
    comment = f"pr comment --pr {pull}"
    held = f"{comment} --file ./cart.py --line 2 --old --hold --content Keep"
    kept = (await buzz(held, who=bo.identity)).json["event_id"]
    asking = f"{comment} --file cart.py --line 14-15 --request-changes --content 'Why?'"
    asked = (await buzz(asking, who=bo.identity)).json["event_id"]
    assert [x.id for x in await ada.read({"kinds": [1], "#p": [ada.key]})] == [asked]
    assert "requested changes" in (await buzz(f"pr merge --pr {pull}")).complaint

    reply = (await buzz(f"{comment} --reply-to {asked[:8]} --content Because")).json["event_id"]
    await buzz(f"{comment} --resolve {reply[:8]}", who=bo.identity)
    slip = (await buzz(f"{comment} --content hunter2", who=bo.identity)).json["event_id"]
    assert "0 comments of yours" in (await buzz(f"{comment} --delete {slip[:8]}")).complaint
    assert any("hunter2" in x.content for x in await ada.read({"kinds": [9]}))
    assert (await buzz(f"{comment} --delete {slip[:8]}", who=bo.identity)).code == 0
    assert not any("hunter2" in x.content for x in await ada.read({"kinds": [1, 9]}))
    second = await pushed(project, "fix", {"cart.py": CART + "more\n"}, "fix")
    await buzz(f"pr update --pr {pull} --commit HEAD")
    approving = f"pr approve --pr {pull} --commit"
    assert (await buzz(f"{approving} {first[:8]}", who=bo.identity)).code == 5
    assert (await buzz(f"{approving} {second[:8]}", who=bo.identity)).json["commit"] == second

    history = (await buzz(f"pr show --pr {pull}")).json["history"]
    for row in history:
        del row["id"], row["pubkey"], row["created_at"], row["content"]
    said, place = {"type": "comment", "commit": first}, {"file": "cart.py", "side": "new"}
    assert history == [
        said | place | {"line": 2, "last_line": 2, "side": "old"},
        said | place | {"line": 14, "last_line": 15, "verdict": "changes-requested"},
        said | {"reply_to": asked},
        said | {"reply_to": asked, "resolves": True},
        {"type": "update", "commit": second},
        {"type": "comment", "commit": second, "verdict": "approval"},
    ]
    page = (await buzz(f"--format table pr show --pr {pull}")).out
    earlier = f"of the earlier commit {first[:10]})"
    assert f"Bo commented on cart.py:2 (removed) (comment {kept[:8]}, {earlier}\n    Keep" in page
    assert f"Bo requested changes to cart.py:14-15 (comment {asked[:8]}, {earlier}" in page
    assert f"Bo resolved a comment (under {asked[:8]})" in page
    assert page.endswith(f"Bo approved {second[:10]}\n")

    assert (await buzz(f"pr merge --pr {pull} --commit {first}")).code == 5
    assert (await buzz(f"pr merge --pr {pull}")).json["commit"] == second
    assert (await project.remote())["refs/heads/main"] == second
    assert "review is over" in (await buzz(f"pr approve --pr {pull}")).complaint


async def test_a_target_branch_is_what_it_is_compared_with(buzz, relay, project, tmp_path):
    base = await pushed(project, "next", {"next.py": "1"})
    tip = tickets.Tip(await pushed(project, "fix", {"cart.py": "mine"}, "next"), [project.url])
    wrong = await buzz("pr open --repo-id app --title Fix --commit HEAD --target-branch nxt")
    assert "has no branch nxt" in wrong.complaint
    pull = await opened(buzz, "--target-branch next")
    shown = (await buzz(f"pr show --pr {pull}")).json
    assert (shown["target_branch"], shown["merge_base"]) == ("next", base)

    http = await relay.http_client(project.owner.identity)

    async def changes(id_):
        found = await changes_of(await RepositoryApi(http).get_ticket(id_), http, tmp_path)
        return [each.path for each in found.files], found.remark

    assert await changes(pull) == (["cart.py"], "")
    odd = await project.owner.publish(
        tickets.pull(project.name, "x", "", tip, target_branch="fix~")
    )
    files, remark = await changes(odd.id)
    assert files == ["cart.py", "next.py"] and "no branch fix~" in remark

    await pushed(project, "next", {"cart.py": "theirs"}, "next")
    refused = await buzz(f"pr merge --pr {pull}")
    assert refused.code == 5 and "conflicts with next in cart.py" in refused.complaint


async def test_a_patch_is_reviewed_too(buzz, project, bo):
    await project.commit({"cart.py": CART.replace("line 2\n", "two\n")})
    text = (await git(project.folder, "format-patch", "-1", "--stdout")).out.encode()
    patch = (await buzz("patches send --repo-id app --root --patch-file -", text)).json["event_id"]
    comment = f"patches comment --root {patch}"
    for flags, complaint in {
        "--file cart.py --line 15": "The diff of cart.py has no line 15",
        "--file cart.py --line 3-2": "a range such as",
        "--file other.py --line 1": "does not change other.py",
        "--old": "Give --file with --line",
        "--reply-to abcdef12": "0 comments",
    }.items():
        assert complaint in (await buzz(f"{comment} --content Hm {flags}")).complaint
    assert "empty" in (await buzz(comment)).complaint
    id_ = (await buzz(f"{comment} --file cart.py --line 2 --body '@Bo see'")).json["event_id"]
    assert [x.id for x in await bo.read({"kinds": [1], "#p": [bo.key]})] == [id_]
    await buzz(f"patches approve --root {patch}", who=bo.identity)
    said, approved = (await buzz(f"patches show --root {patch}")).json["history"]
    assert (said["file"], said["line"], approved["verdict"]) == ("cart.py", 2, "approval")


async def test_approvals_and_checks_are_required_only_where_they_hold(buzz, project, monkeypatch):
    protect = "repos protect set --id app --ref refs/heads/main"
    await buzz(f"{protect} --require-approvals 2 --require-check tests --require-check 'a b'")
    listed = (await buzz("repos protect list --id app")).json
    rules = ["require-approvals:2", "require-check:tests", "require-check:a b"]
    assert (listed["protections"][0]["rules"], listed["unknown_rules"]) == (rules, [])
    assert "No check can have" in (await buzz(f"{protect} --require-check ''")).complaint

    monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", ())
    assert "would ignore" in (await buzz(f"{protect} --require-approvals 1")).complaint
    assert (await buzz(f"{protect} --no-delete")).code == 0
    assert "Merge with git" in (await buzz(f"pr merge --pr {await opened(buzz)}")).complaint
