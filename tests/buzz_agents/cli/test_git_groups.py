"""`buzz repos`, `issues`, `patches` and `pr`, with the real git."""

import base64
import json
import time

import pytest

from buzz_core.client.api import default_branch
from buzz_core.errors import NotFound
from buzz_core.nostr import Event, Template
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, profiles
from tests.support.git import PLAIN_GIT, git, project_on
from tests.support.relay import agent_of, person


@pytest.fixture
async def project(relay, ada, tmp_path, monkeypatch):
    for name, value in PLAIN_GIT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("EMAIL", raising=False)
    monkeypatch.chdir(tmp_path)
    await ada.publish(profiles.describe("Ada"))
    return await project_on(relay, tmp_path / "source", ada)


@pytest.fixture
async def bo(relay, project):
    bo = await project.add(await relay.peer())
    await bo.publish(profiles.describe("Bo"))
    return bo


async def test_protecting_a_ref_again_names_the_rules_that_it_drops(buzz, project):
    protect = "repos protect set --id app --ref refs/heads/main --no-delete"
    assert not (await buzz(f"{protect} --push admin")).err
    assert "no longer has: push:admin." in (await buzz(f"{protect} --no-force-push")).err


async def test_a_repositorys_settings_outlive_each_other(buzz, project, bo):
    await buzz("repos protect set --id app --ref refs/heads/main --push admin --no-delete")
    await buzz("repos maintainers add --id app --pubkey Bo")
    assert (await buzz("repos create --id app --name App")).json["link"] == project.name.link
    (event,) = (await buzz(f"repos get --id '{project.name.link}'", who=bo.identity)).json
    assert "sig" in event and sorted(event["tags"]) == [
        ["buzz-channel", project.channel],
        ["buzz-protect", "refs/heads/main", "push:admin", "no-delete"],
        ["d", "app"],
        ["maintainers", bo.key],
        ["name", "App"],
    ]
    assert (await buzz("repos protect list --id app")).json == {
        "repo_id": "app",
        "protections": [{"ref": "refs/heads/main", "rules": ["push:admin", "no-delete"]}],
        "unknown_rules": [],
        "validation_error": None,
    }
    assert (await buzz("repos list", who=bo.identity)).json == []
    table = (await buzz("--format table repos list --all", who=bo.identity)).out
    assert table.splitlines()[1].split() == ["app", "App", "Ada", "#code"]
    assert "Ask its owner, Ada" in (await buzz("repos delete --id app", who=bo.identity)).complaint
    assert (await buzz("repos delete --id app")).json["deleted"] == "app"


async def test_an_issue_from_its_report_to_its_end(buzz, ada, project, bo):
    link = (await buzz("issues create --repo-id app --title Broken --content It")).json["link"]
    await buzz("issues create --repo-id app --repo-owner Ada --title Slow --content ''")
    await buzz(f"issues comment --event '{link}' --content '@Bo yours?'")
    closing = f"issues status --issue '{link}' --status resolved"
    assert "its author or a maintainer" in (await buzz(closing, who=bo.identity)).complaint
    assert (await buzz(closing)).json["accepted"]
    table = (await buzz("--format table issues list --repo-id app --status resolved")).out
    ((status, title, *_, short_id),) = map(str.split, table.splitlines()[1:])
    assert (status, title) == ("resolved", "Broken")
    shown = (await buzz(f"issues show --event {short_id}")).json
    assert (shown["link"], [x["type"] for x in shown["history"]]) == (link, ["comment", "status"])
    (comment,) = await ada.read({"ids": [shown["history"][0]["id"]]})
    assert bo.key in comment.values("p")
    page = (await buzz(f"--format table issues show --event {short_id}")).out
    assert "Ada commented\n    @Bo yours?\n" in page and page.endswith("Ada marked it resolved\n")
    assert "Use `buzz issues`" in (await buzz(f"pr show --event '{link}'")).complaint
    assert "in quotes" in (await buzz(f"issues show --event {link.split('&')[0]}")).complaint


async def test_a_name_in_an_issues_own_text_notifies(buzz, ada, project, bo):
    made = await buzz("issues create --repo-id app --title Slow --content '@Bo or @nobody?'")
    (issue,) = await ada.read({"ids": [made.json["event_id"]]})
    assert bo.key in issue.values("p")


async def test_a_patch_keeps_its_line_ends(buzz, project):
    await project.commit({"run.bat": b"echo\r\n"}, "Add a script")
    patch = (await git(project.folder, "format-patch", "-1", "--stdout")).out
    sent = await buzz("patches send --repo-id app --root --patch-file -", patch.encode("utf-8-sig"))
    id_ = sent.json["event_id"]
    assert "\r\n" in patch == (await buzz(f"patches show --event {id_} --content-only")).out
    await buzz(f"patches status --root {id_} --status merged --q {id_}:wss://a.example:1")
    (row,) = (await buzz("--format compact patches list --repo-id app")).json
    assert (row["title"], row["status"]) == ("Add a script", "merged")
    coloured = (await git(project.folder, "show", "--color")).out.encode()
    refused = await buzz("patches send --repo-id app --patch-file -", coloured)
    assert "--no-color" in refused.complaint


async def test_a_clone_signs_in_by_itself_and_no_login_is_kept(
    buzz, project, bo, tmp_path, monkeypatch
):
    (key := tmp_path / "bo's key").write_text(bo.identity.keys.nsec)
    (tmp_path / "config").write_text(f"[credential]\nhelper = store --file={tmp_path}/saved\n")
    storing = {"GIT_CONFIG_GLOBAL": str(tmp_path / "config")}
    cloned = await buzz(f'--private-key-file "{key.name}" repos clone app', **storing)
    clone = tmp_path / "app"
    assert cloned.json["folder"] == str(clone)
    assert "exists already" in (await buzz("repos clone app")).complaint
    assert "needs git" in (await buzz("repos clone app other", PATH=str(clone))).complaint
    assert (await git(clone, "config", "user.name")).out == "Bo\n"

    monkeypatch.chdir(clone)
    base = (await project.remote())["HEAD"]
    await project.commit()
    await project.push(project.owner, "main")
    await git(clone, "commit", "--allow-empty", "-m", "Fix")
    assert (await git(clone, "push", "origin", "HEAD:fix", **storing)).code == 0
    opening = "pr open --repo-id app --subject Fix --commit HEAD"
    link = (await buzz(opening, who=bo.identity)).json["link"]
    await git(clone, "commit", "--allow-empty", "-m", "More")
    update = await buzz(f"pr update --pr '{link}' --commit HEAD", who=bo.identity)
    assert json.loads(update.err)["notice"] == "unpushed"
    shown, tip = (await buzz(f"pr show --pr '{link}'")).json, await git(clone, "rev-parse", "HEAD")
    facts = [shown[x] for x in ("commit", "merge_base", "branch_name", "clone")]
    assert facts == [tip.out.strip(), base, "fix", [project.url]]
    assert not (tmp_path / "saved").exists()

    await project.owner.publish(members.remove(project.channel, bo.key))
    assert "not in its channel" in (await git(clone, "fetch")).err
    key.unlink()
    assert "buzz cannot sign git in. There is no key file" in (await git(clone, "fetch")).err


async def test_a_project_is_imported_beside_its_origin(buzz, ada, project):
    await git(project.folder, "remote", "add", "origin", "../elsewhere")
    await buzz("repos create --id new --channel code")
    assert "git init" in (await buzz("repos connect new")).complaint
    assert "as a flag" in (await buzz("repos connect new source --remote=--mirror")).complaint
    for _ in range(2):
        assert (await buzz("repos connect new source")).json["next"] == "git push buzz HEAD"
    key = ada.identity.keys.nsec
    assert (await git(project.folder, "push", "buzz", "HEAD", BUZZ_PRIVATE_KEY=key)).code == 0
    assert key not in (project.folder / ".git/config").read_text()


async def test_the_helper_signs_only_for_a_repository_of_its_relay(relay, buzz, ada):
    agent, path = agent_of(ada.identity), f"git/{ada.key}/app.git"
    request = f"protocol=http\nhost={relay.address.authority}\npath={path}\n"

    async def answer(text):
        done = await buzz("repos credential get", text.encode(), who=agent)
        return dict(line.split("=", 1) for line in done.out.splitlines())

    new = await answer(f"capability[]=authtype\n{request}")
    login = Event.from_json(base64.b64decode(new.pop("credential")))
    assert new == {"capability[]": "authtype", "authtype": "Nostr", "ephemeral": "1"}
    assert login.value("u") == f"{relay.address.http}/{path}" and login.value("auth") == ada.key
    assert await answer(request.replace("127.0.0.1", "relay.example")) == {}
    assert await answer(request.replace(path, "query")) == {}


async def test_an_issue_is_assigned_by_its_author_or_by_the_assignee(buzz, ada, project, bo):
    link = (await buzz("issues create --repo-id app --title Broken --content It")).json["link"]

    async def assignees_after(line, who):
        assert (await buzz(f"issues {line} --issue '{link}'", who=who.identity)).json["accepted"]
        return (await buzz(f"issues show --event '{link}'")).json["assignees"]

    both = await assignees_after("assign --assignee Bo --assignee me --repo-id app", ada)
    assert both == sorted([ada.key, bo.key])
    assert await assignees_after("unassign --assignee me", bo) == [ada.key]
    refused = await buzz(f"issues unassign --issue '{link}' --assignee Ada", who=bo.identity)
    assert "name only yourself" in refused.complaint
    assert await assignees_after("assign --assignee me --label Bobby", bo) == [ada.key, bo.key]
    assert await assignees_after("unassign --assignee Bo", ada) == [ada.key]
    page = (await buzz(f"--format table issues show --event '{link}'")).out
    assert "\nAssigned to Ada\n" in page and "    Assigned to Bobby\n" in page


async def test_an_assignment_without_the_right_counts_for_nothing(buzz, ada, project, bo):
    id_ = (await buzz("issues create --repo-id app --title Broken --content It")).json["event_id"]
    await buzz(f"issues assign --issue {id_} --assignee Bo")
    issue = (("e", id_, "", "root"), ("a", project.name.address))
    for claim in (
        (("t", "assignment"), ("p", ada.key)),
        (("t", "unassignment"), ("p", bo.key)),
        (("t", "unassignment"), ("p", bo.key), ("prior", id_)),
    ):
        await bo.publish(Template(Kind.NOTE, "Changed", issue + claim, int(time.time()) + 300))
    assert (await buzz(f"issues show --event {id_}")).json["assignees"] == [bo.key]


async def test_a_maintainer_chooses_the_default_branch(buzz, relay, ada, project, bo):
    before = (await buzz("repos default-branch get --id app", who=bo.identity)).json
    assert before == {"branch": "main", "head": "refs/heads/main", "manifest": before["manifest"]}
    change = "repos default-branch set --id app --branch release/v1"
    assert (await buzz(change)).code == 1
    await project.push(ada, "main:release/v1")
    assert (await buzz(f"{change} --expected-manifest {before['manifest']}")).code == 5
    for who, why in ((bo.identity, "a maintainer"), (agent_of(ada.identity), "an agent cannot")):
        refused = await buzz(change, who=who)
        assert (refused.code, why in refused.complaint) == (3, True)

    after = (await buzz(change)).json
    assert (after["head"], after["changed"]) == ("refs/heads/release/v1", True)
    again = await buzz(f"{change} --expected-manifest {after['manifest']}")
    assert again.json == after | {"changed": False}
    advertised = await project.git(bo, "ls-remote", "--symref", project.url, "HEAD")
    assert advertised.out.startswith("ref: refs/heads/release/v1\t")
    (record,) = await bo.read({"kinds": [Kind.REPO_REFS], "#d": ["app"]})
    assert record.value("HEAD") == "ref: refs/heads/release/v1"

    stranger = await relay.http_client(person())
    with pytest.raises(NotFound):
        await default_branch.read(stranger, project.name)
    await buzz("repos create --id empty")
    assert "no branch yet" in (await buzz("repos default-branch get --id empty")).complaint
