"""`buzz projects`, and the rules of a project's event."""

import json

import pytest

from buzz_core.nostr import Template
from buzz_core.protocol.agents import observer
from buzz_core.protocol.git import projects, repos
from buzz_core.protocol.kinds import Kind
from tests.support.relay import agent_of

OWNER = "ab" * 32
APP = f"30617:{OWNER}:app"


@pytest.mark.parametrize(
    ("tags", "rule"),
    [
        ([], "d-cardinality"),
        ([("d", "x"), ("d", "y")], "d-cardinality"),
        ([("d",)], "d-empty"),
        ([("d", "x"), *(("a", f"{APP}{n}") for n in range(65))], "member-cap"),
        ([("d", "x"), ("a", APP, "", "more")], "member-tag-arity"),
        ([("d", "x"), ("a", APP.upper())], "member-coordinate-malformed"),
        ([("d", "x"), ("a", f"30618:{OWNER}:app")], "member-coordinate-malformed"),
        ([("d", "x"), ("a", f"30617:{OWNER}:")], "member-coordinate-malformed"),
        ([("d", "x"), ("a", APP), ("a", APP, "wss://other")], "member-duplicate"),
        ([("d", "x"), ("name", "a"), ("name", "b")], "metadata-cardinality"),
        ([("d", "x"), ("name", "é" * 129)], "metadata-length"),
        ([("d", "x"), ("description", "a" * 2049)], "metadata-length"),
    ],
)
def test_a_faulty_project_is_refused_by_the_name_of_its_rule(tags, rule):
    assert projects.problem_with(Template(Kind.PROJECT, "", tuple(tags))).startswith(f"[{rule}]")


def test_a_project_at_every_limit_is_taken():
    members = [("a", f"{APP}:{n}", "wss://other") for n in range(64)]
    tags = (("d", "a: b"), ("name", "é" * 128), ("description", "a" * 2048), ("new",), *members)
    assert projects.problem_with(Template(Kind.PROJECT, "", tags)) is None


async def test_a_project_from_its_start_to_its_end(buzz, ada, relay):
    channel, own = await ada.create("shop"), f"30617:{ada.key}:api"
    assert "no repository" in (await buzz("projects create shop --repo api")).complaint
    await ada.publish(repos.announce("api", channel=channel))
    made = (await buzz(f"projects create shop --repo api --repo {APP} --name Shop")).json
    assert made["link"] == f"buzz://project?owner={ada.key}&d=shop"
    assert (await buzz("projects create shop --repo api")).code == 5
    assert (await buzz("projects add-repo shop --repo api")).code == 5
    assert "no repository" in (await buzz("projects add-repo shop --repo apo")).complaint
    await buzz(f"projects add-repo shop --repo api --repo 'buzz://repo?owner={OWNER}&d=web'")
    assert (await buzz(f"projects remove-repo shop --repo {APP}")).json["accepted"]
    assert (await buzz(f"projects remove-repo shop --repo {APP}")).code == 1
    await buzz("projects update shop --clear-name --channel shop --visibility unlisted")
    bo = (await relay.peer()).identity
    shown = (await buzz(f"projects get shop --owner {ada.key}", who=bo)).json
    assert shown.keys() == {"event_id", "pubkey", "created_at", "kind", "tags", "content"}
    assert shown["tags"] == [
        ["d", "shop"],
        ["a", own],
        ["a", f"30617:{OWNER}:web"],
        ["buzz-channel", channel],
        ["buzz-visibility", "unlisted"],
    ]
    assert [x["id"] for x in (await buzz("projects list")).json] == [shown["event_id"]]
    table = (await buzz("--format table projects list")).out
    assert table.splitlines()[1].split()[:3] == ["shop", "#shop", "unlisted"]
    assert "not_found" in (await buzz("projects delete shop", who=bo)).complaint
    assert (await buzz("projects delete shop")).json == {"deleted": "shop", "status": "ok"}
    assert (await buzz("projects list")).json == []


async def test_a_change_keeps_what_another_client_wrote(buzz, ada, relay):
    agent = await relay.peer(agent_of(ada.identity))
    tags = (("d", "shop"), ("a", APP, "wss://other"), ("colour", "red"))
    await agent.publish(Template(Kind.PROJECT, "Notes", tags))
    await buzz("projects update shop --name Shop", who=agent.identity)
    (event,) = await ada.read(projects.owned_by(agent.key))
    assert event.content == "Notes"
    assert event.tags == (*tags, ("name", "Shop"), agent.identity.attestation.tag)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("create shop", "Give --repo"),
        (f"create '' --repo {APP}", "slug of 1 to"),
        ("create shop --repo app --repo app", "named twice"),
        ("create shop --repo 30617:AB:app", "lowercase hex"),
        (f"create shop --channel shop --name {'x' * 257}", "256 bytes"),
        ("update shop", "--clear"),
        ("update shop --name A --clear-name", "not both"),
    ],
    ids=lambda value: value[:30],
)
async def test_bad_input_saves_nothing(buzz, ada, line, remedy):
    await ada.create("shop")
    done = await buzz(f"projects {line}")
    assert (done.code, remedy in done.complaint) == (1, True)
    assert await ada.read({"kinds": [Kind.PROJECT, Kind.REPO]}) == []


async def test_an_issue_finds_its_repository_by_the_channel(buzz, ada, relay):
    channel = await ada.create("shop")
    create = "issues create --subject Slow --content ''"
    assert "has no repository" in (await buzz(f"{create} --channel shop")).complaint
    assert "Give --repo-id" in (await buzz(create)).complaint
    await ada.publish(repos.announce("api", channel=channel))
    assert (await buzz(create, BUZZ_GIT_ORIGIN_CHANNEL_ID=channel)).json["link"].endswith("d=api")

    await ada.publish(repos.announce("web", channel=channel))
    stranger = (await relay.peer()).identity
    await buzz(f"projects create bait --channel shop --repo 30617:{ada.key}:web", who=stranger)
    assert "repositories: api, web" in (await buzz(f"{create} --channel shop")).complaint

    assert "link" not in (await buzz("projects create 'The shop!' --channel shop")).json
    assert (await buzz(f"{create} --channel shop")).json["link"].endswith("d=The-shop")
    await ada.create("other")
    assert (await buzz("projects create api --channel other")).code == 5


async def test_an_agent_asks_its_owner_for_a_channel(buzz, ada):
    channel = await ada.create("shop")
    line = "projects add-channel --home-channel shop --name ' Release ' --ttl 60"
    assert json.loads((await buzz(line)).complaint)["error"] == "auth_error"
    subscription, _ = await ada.subscribe(observer.frames_for(ada.key))
    sent = (await buzz(line, who=agent_of(ada.identity))).json
    assert (sent["action"], sent["saved"]) == ("add-channel", False)
    (frame,) = await ada.live(subscription)
    (request,) = observer.telemetry_in(frame, ada.identity.keys)
    assert (request.kind, request.channel_id) == ("project_channel_request", channel)
    assert request.payload == {
        "type": "project_channel_request",
        "action": "create",
        "requestId": sent["request_id"],
        "request": {
            "homeChannelId": channel,
            "name": "Release",
            "visibility": "open",
            "ttlSeconds": 60,
        },
    }
