"""What a rule made from a call would permit, and how an edit is shown."""

import os

import pytest

from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.approvals import edits
from buzz_agents.harness.approvals.calls import hosts_of, permits_for
from buzz_agents.harness.approvals.rules import covers
from buzz_core import patch
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.agents.permits import Permit, PermitKind

TEXT = "".join(f"line {number}\n" for number in range(1, 31))
COMMIT = 'git commit -m "$(cat <<\'EOF\'\nMend `it`\n\nIt\'s "$5"; rm x (once)\nEOF\n)"'


def running(command, **arguments):
    return ToolCall("", "execute", {"command": command, **arguments})


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("pytest -k 'a; b' tests/*.py 2>&1 | tail -5", ["pytest"]),
        ("pytest |\n grep -v ok | head | wc -l", ["pytest"]),
        ("pytest || tail log; wc log", ["pytest", "tail", "wc"]),
        ("ls | ./head | tail ~/notes", ["ls", "./head", "tail"]),
        ("buzz channels list | head", ["head"]),
        (f"git add . && {COMMIT} && git status", ["git add", "git commit", "git status"]),
        ("git status && git diff --stat; git status", ["git status", "git diff"]),
        ("cd src && npm run test -- --watch=false >/dev/null", ["npm run test"]),
        ("uv run pytest -q\npython3 -m mypy .", ["uv run pytest", "python3 -m mypy"]),
        ("ls | buzz messages send --channel c --content -", ["ls"]),
        ("buzz channels add-member --channel c", ["buzz channels add-member"]),
        ("cd src && buzz channels list", []),
    ],
)
def test_a_plain_line_is_permitted_by_its_programs(tmp_path, line, programs):
    found = permits_for(running(line, description="Why"), tmp_path)
    assert found == tuple(Permit(PermitKind.PROGRAM, each) for each in programs)


@pytest.mark.parametrize(
    "line",
    [
        *("ls $(pwd)", "ls `pwd`", 'ls "$HOME"', "ls > out", "ls 2>out", "ls >/dev/null.txt"),
        *("cat < in", "ls &", "ls & ls", "(ls)", "A=b ls", "l?", "ls # x", "ls 'open", "l\\\ns"),
        *("sh -c ls", "/bin/bash x", "'env' ls", "ls | xargs cat", "sudo ls", "python -c 1"),
        *("rm x", "ls && rm x", "find . -delete", "uv run python x", "npm exec x", "npm run"),
        *("git", "git -c a=b status", "git config a b", "git fetch --upload-pack=x", "make"),
        *(COMMIT.replace("'EOF'", "EOF"), COMMIT.replace("git commit", "ls"), f"{COMMIT}$(ls)"),
        *(COMMIT.replace("\n\n", "\nEOF\nls\n"), COMMIT.replace("\n\n", "\nEOF)\n")),
        *("cd .. && ls", "cd / && ls", "cd && ls", "cd - && ls", "cd out && ls", "cd ~ && ls"),
    ],
)
def test_any_other_is_permitted_only_whole(tmp_path, line):
    (tmp_path / "out").symlink_to(tmp_path.parent)
    call = running(line, description="Why")
    assert permits_for(call, tmp_path) == (Permit(PermitKind.COMMAND, line),)


@pytest.mark.parametrize(
    ("line", "hosts"),
    [
        ("curl -sS 'https://Example.org/a?b' | head", ["example.org"]),
        ("wget http://localhost:8000/ && git clone https://a.org/b", ["localhost:8000", "a.org"]),
        ("git fetch https://a.org:8443/b", ["a.org:8443"]),
        ("curl -e https://a.org -H 'Link: https://b.org' https://c.org", ["c.org"]),
        ("echo https://a.org; ./curl https://a.org; git push https://a.org", []),
        ("curl https://a.org@b.org 'https://*.org' --referer=https://a.org", []),
        ("curl https://a.org/$(ls)", []),
    ],
)
def test_the_hosts_that_a_line_fetches_from(line, hosts):
    assert [each.target for each in hosts_of(running(line))] == hosts
    assert not hosts_of(running(line, env={"PATH": "/x"}))


def test_what_comes_with_a_command_is_part_of_its_permit(tmp_path):
    for call, target in (
        (running("ls", env={"PATH": "/x"}), 'ls\n"env": {"PATH": "/x"}'),
        (running("ls", workdir="/srv"), "cd /srv\nls"),
        (running("rm x", note="[in sub] (Why)"), 'rm x\n"note": "[in sub] (Why)"'),
        (running("rm x", note="[current working directory /w] (Why)"), "rm x"),
    ):
        assert permits_for(call, tmp_path) == (Permit(PermitKind.COMMAND, target),)


def test_edits_and_tools_have_permits_and_the_rest_has_none(tmp_path):
    tool = (Permit(PermitKind.TOOL, "db__query"),)
    assert permits_for(ToolCall("", "edit", {"path": "a"}), tmp_path) == (Permit(PermitKind.EDIT),)
    assert permits_for(ToolCall("Any", "other", {}, name="db__query"), tmp_path) == tool
    for call in (
        ToolCall("", "edit", {"path": ".git/config"}, name="Write"),
        ToolCall("", "read", {"path": "/etc/hosts"}, name="Read"),
        ToolCall("db__query", "other", {}),
        ToolCall("", "switch_mode", {"plan": "Do it"}, name="ExitPlanMode"),
    ):
        assert permits_for(call, tmp_path) is None


@pytest.mark.parametrize(
    ("held", "wanted", "is_covered"),
    [
        ("program git", "program git status", True),
        ("program git", "program gitk", False),
        ("program git status", "command git status", False),
        ("write /srv/a", "read /srv/a/b", True),
        ("read /srv/a", "write /srv/a", False),
        ("read /srv/a", "read /srv/ab", False),
        ("read /srv/a", "read /srv/a/../b", False),
        ("host example.org", "host example.org:22", False),
        ("push ", "push buzz://repo", True),
    ],
)
def test_what_a_permit_covers(held, wanted, is_covered):
    def permit(text):
        kind, _, target = text.partition(" ")
        return Permit(PermitKind(kind), target)

    assert covers([permit(held)], [permit(wanted)]) == is_covered


def edit_of(folder, text, name="", **arguments):
    (folder / "a.txt").write_bytes(text.encode())
    return edits.shown(ToolCall("", "edit", {"path": "a.txt", **arguments}, name=name), folder)


def test_an_edit_has_the_files_line_numbers_and_keeps_what_it_cannot_express(tmp_path):
    hunk = "@@ -17,7 +17,7 @@\n line 17\n line 18\n line 19\n-line 20\n+twenty\n"
    expected = FileChange("a.txt", hunk + " line 21\n line 22\n line 23")
    for text in (TEXT, TEXT.replace("\n", "\r\n")):
        shown = edit_of(tmp_path, text, old_str="line 20\n", new_str="twenty\n", chmod=7, diff="x")
        assert shown == ((expected,), '"chmod": 7\n"diff": "x"')


@pytest.mark.parametrize(
    ("arguments", "after"),
    [
        ({"oldString": "e 2", "newString": "", "replaceAll": True}, TEXT.replace("e 2", "")),
        ({"content": "one\x0ctwo"}, "one\x0ctwo"),
        ({"before": "30\n", "after": "30"}, TEXT[:-1]),
        ({"name": "Edit", "old_string": "line 9", "new_string": ""}, TEXT.replace("line 9\n", "")),
        (
            {"edits": [{"old_string": x, "new_string": y} for x, y in (("25", "z"), ("z", "y"))]},
            TEXT.replace("25", "y"),
        ),
    ],
)
def test_the_hunks_give_what_would_be_written(tmp_path, arguments, after):
    (change,), rest = edit_of(tmp_path, TEXT, **arguments)
    assert (patch.apply(change.diff, TEXT), rest) == (after, "")


def test_a_change_of_line_ends_shows(tmp_path):
    (change,), _ = edit_of(tmp_path, "a\r\n", content="a\n")
    assert change.diff == "@@ -1 +1 @@\n-a\r\n+a"


def test_a_patch_shows_each_file_unless_it_moves_or_deletes_one(tmp_path):
    def patching(*diffs, also=()):
        places = [{"path": path} for path in (*(x["path"] for x in diffs), *also)]
        return edits.shown(ToolCall("", "edit", None, places, diffs), tmp_path)

    (tmp_path / "a.txt").write_text(TEXT)
    hunks = [{"path": "a.txt", "oldText": f"line {x}\n", "newText": "x\n"} for x in (4, 28)]
    new = {"path": str(tmp_path / "b.txt"), "oldText": None, "newText": "new\n"}
    (first, second), _ = patching(*hunks, new)
    assert "@@ -1,7 +1,7 @@" in first.diff and "@@ -25,6 +25,6 @@" in first.diff
    assert second == FileChange("b.txt", new_text="new\n")
    assert patching(new, also=["a.txt"]) is None
    assert patching(hunks[0] | {"_meta": {"kind": "delete"}}) is None


def test_in_doubt_there_are_no_hunks(tmp_path):
    (folder := tmp_path / "work").mkdir()
    for old in ("line 1", "absent", ""):
        assert edit_of(folder, TEXT, old_str=old, new_str="x") is None
    assert edit_of(folder, "a\r\nb\n", old_str="a", new_str="x\ny") is None
    assert edit_of(folder, TEXT, content="x", file_path="b.txt") is None
    assert edit_of(folder, TEXT, content="x", old_str="line 9", new_str="y") is None
    (tmp_path / "secret").write_text("hidden\n")
    (folder / "link").symlink_to(tmp_path / "secret")
    os.mkfifo(folder / "pipe")
    (folder / "big").write_text("x" * 3_000_000)
    (folder / "binary").write_bytes(b"\xff")
    for path in ("link", "../secret", "pipe", "big", "binary", ".", "a\0", "~/a", 7):
        assert edits.shown(ToolCall("", "edit", {"path": path, "content": "x"}), folder) is None
