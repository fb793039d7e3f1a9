"""An owner with no window reads and answers requests, and keeps rules."""

import pytest

from buzz_core.client.api.permit_targets import permit_from
from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.approvals import FileChange, Scope
from buzz_core.protocol.agents.decisions import Decision
from buzz_core.protocol.agents.permits import Permit, PermitKind
from tests.support.asking import Asker
from tests.support.programs import run, variables_for


@pytest.fixture
async def scout(relay):
    ada = await relay.workspace("Ada")
    lab = await ada.client.create_channel("lab", private=False)
    scout = await Asker.join(relay, ada, lab)
    scout.root = await ada.send(lab, "tidy up")
    variables = variables_for(ada.identity, relay.address)
    scout.buzz = lambda *words: run("buzz", "--format=table", "agents", *words, **variables)
    return scout


async def test_requests_are_read_and_answered(scout):
    change = FileChange("cart.py", "@@ -7 +7 @@\n-old\n+new\x1b\n")
    edits = (Permit(PermitKind.EDIT),)
    edit = await scout.asks(scout.root, "cart.py", changes=(change,), permits=edits, asked_at=1)
    command = await scout.asks(scout.root, "rm -r build", is_command=True)
    shown = (await scout.buzz("approvals")).out
    assert (
        "Scout wants to edit cart.py" in shown and "   7      - old\n        7 + new⟦ESC⟧" in shown
    )
    assert shown.index(edit.id) < shown.index("rm -r build")

    assert "Read the request before" in (await scout.buzz("allow", edit.public_id)).err
    assert "No rule can be made" in (await scout.buzz("allow", command.id, "--always")).err
    assert "may edit files in its folder" in (await scout.buzz("allow", edit.id, "--thread")).out
    await scout.buzz("deny", command.public_id, "--reason", "Keep it")
    assert "No request waits" in (await scout.buzz("deny", command.id)).err
    assert sorted(await scout.answers(), key=lambda x: x.allows) == [
        Decision(scout.key, command.id, False, reason="Keep it"),
        Decision(scout.key, edit.id, True, Scope.THREAD),
    ]
    assert "in #lab, thread" in (await scout.buzz("rules", "Scout")).out


async def test_rules_are_made_once_listed_and_revoked(scout):
    assert "No rules yet" in (await scout.buzz("rules")).out
    assert "Say what to permit" in (await scout.buzz("permit", "Scout")).err
    assert "no agent of yours" in (await scout.buzz("permit", "Ada", "--host", "a.test")).err
    await scout.buzz("permit", "Scout", "--host", "A.test", "--read", "~/notes/", "--push")
    rule = (await scout.buzz("permit", "Scout", "--host", "a.test:443")).out.split()[0]
    listed = (await scout.buzz("rules")).out
    assert listed.count("reach a.test") == 1
    assert "read ~/notes\n" in listed and "push to any repository" in listed
    assert "Revoked: Scout may reach a.test" in (await scout.buzz("revoke", rule)).out
    assert "No rule has the id" in (await scout.buzz("revoke", rule)).err


@pytest.mark.parametrize(
    ("kind", "typed", "target"),
    [
        ("host", "*.Example.org", "*.example.org"),
        ("host", "localhost:05432", "localhost:5432"),
        ("host", "[0::1]:8080", "[::1]:8080"),
        ("host", "example.org/x", None),
        ("host", "example.org:70000", None),
        ("host", "*", None),
        ("read", "notes", None),
        ("write", "/srv/../etc", None),
        ("variable", "TOKEN=1", None),
        ("program", " git   status", "git status"),
        ("program", "make && make install", None),
        ("push", "app", None),
    ],
)
def test_a_target_has_one_spelling(kind, typed, target):
    if target is None:
        with pytest.raises(InvalidInput):
            permit_from(PermitKind(kind), typed, is_here=False)
    else:
        assert permit_from(PermitKind(kind), typed, is_here=False).target == target


def test_a_path_here_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    permit = permit_from(PermitKind.READ, "a/../notes", is_here=True)
    assert permit.target == str(tmp_path.resolve() / "notes")
