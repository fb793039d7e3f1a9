import pytest

from buzz_agents.config import runtimes
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.approvals.auto_allow import edits_within, passes_unasked
from buzz_core.protocol.agents.observer import SessionUpdate

SEND = "buzz messages send --channel c"


def passes(command):
    return passes_unasked(ToolCall("", "execute", {"command": command}))


@pytest.mark.parametrize(
    "command",
    [
        f"{SEND} --content 'any $(text) `at` all; | > \"\n'",
        f'{SEND} --reply-to=abc --content "say \\"hi\\"!" --broadcast',
        f"{SEND} --content 'it'\"'\"'s'",
        f"{SEND} \\\n  --content - <<'END'\n$HOME `x`\nEOF\n END\nEND\n",
        f"{SEND} --content --file",
        "buzz --format compact channels list --member",
        "buzz canvas get --channel general",
        "buzz messages --help",
        "buzz agents draft-create --help",
        "buzz reactions add --event e --emoji '👍'",
        "buzz mem set core - <<'END'\n- a rule\nEND",
        "buzz mem set core '- a rule'",
        "buzz mem patch core --base-hash=abc <<'END'\n@@ -1 +1 @@\nEND",
        "buzz agents draft-create --channel c --display-name Lep --system-prompt Review",
        "buzz issues show --event 'buzz://issue?id=a&owner=b&d=app'",
        "buzz pr comment --pr abc --content Done --to Ada",
        "buzz pr comment --pr abc --file a.py --line 7-9 --old --hold --content Why",
        "buzz patches comment --root abc --resolve 1a2b3c4d",
        "buzz repos protect list --id app",
        "buzz repos list --all",
        "buzz canvas history --channel c --limit 5",
        "buzz projects get app --owner Bo",
        "buzz social notes --pubkey Bo",
        ["/bin/bash", "-lc", f"{SEND} --content hi"],
        ["buzz", "messages", "get", "--channel", "a b"],
    ],
)
def test_one_plain_listed_call_passes(command):
    assert passes(command)


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"{SEND} --content hi{tail}"
            for tail in ("; ls", " && ls", " | sh", " > f", "\nls", " &")
        ),
        *(f"{SEND} --content {text}" for text in ("$(ls)", '"$(ls)"', '"`ls`"', "$HOME", "*", "~")),
        *(
            f"{SEND} --content {text}"
            for text in ("=ls", "{a,b}", "$'a'", "a\\ b", "'open", "a #b")
        ),
        f"{SEND} --content - < secret",
        f"{SEND} --content - <<END\n$(ls)\nEND",
        f"{SEND} --content - <<'END'\nhi\nEND\nls\nEND",
        f"{SEND} --content - <<'END' | sh\nhi\nEND",
        f"{SEND} --content - <<'END'\nnever closed",
        f"{SEND} --content hi --file secret",
        f"{SEND} --content '\n' --file --broadcast",
        f"{SEND} --content",
        "buzz --as-me messages send --channel c --content hi",
        "buzz --relay ws://elsewhere channels list",
        "buzz channels add-member --channel c --pubkey k",
        "buzz messages delete --event e",
        *(f"buzz repos {x}" for x in ("clone app", "credential get", "protect remove --id app")),
        "buzz pr comment --pr abc --body-file secret",
        "buzz pr comment --pr abc --old --request-changes",
        "buzz pr approve --pr abc",
        "buzz pr merge --pr abc",
        "buzz patches send --repo-id app --patch-file secret",
        "buzz issues show --event buzz://issue?id=a&reboot",
        "buzz mem patch core --no-base-hash --patch-file secret",
        "buzz mem set core x --owner Bo",
        "buzz mem get core extra",
        "buzz media get abc -o planted",
        "buzz upload file --file secret",
        "buzz emoji export --file planted",
        "buzz dms open --pubkey Bo",
        "buzz agents create --name Lep --job x --channel c",
        "buzz agents archive Bo",
        *(f"buzz {x}" for x in ("moderation reports", "projects delete a", "social publish")),
        "buzz canvas restore --channel c --revision r",
        "buzz issues assign --issue i --assignee Bo",
        "buzz messages watch",
        "BUZZ_HOME=x buzz channels list",
        "./buzz channels list",
        "buzzer channels list",
        "buzz",
        ["/tmp/planted/bash", "-c", "buzz channels list"],
    ],
)
def test_anything_else_goes_to_the_owner(command):
    assert not passes(command)


def test_another_tool_cannot_pose_as_the_shell_or_as_posting():
    assert not passes_unasked(ToolCall("deploy", "other", {"command": "buzz channels list"}))
    name = "mcp__buzz__send_message"
    assert passes_unasked(ToolCall("Any title", "other", {"content": "x"}, name=name))
    assert not passes_unasked(ToolCall(name, "other", {"content": "x"}))
    assert not passes_unasked(ToolCall("shell", "other", {"command": "buzz channels list"}))
    assert not passes_unasked(ToolCall("", "edit", {"content": "x"}, name=name))
    assert not passes_unasked(ToolCall("", "other", {"path": "x"}, name=name))
    assert not passes_unasked(ToolCall("Approve MCP tool call", "other", {"server_name": "buzz"}))
    assert not passes_unasked(ToolCall("", "execute", None))


def test_a_working_folder_counts_toward_where_an_edit_or_a_command_lands(tmp_path):
    def is_within(**arguments):
        return edits_within(ToolCall("", "edit", arguments), tmp_path)

    assert is_within(path="a.py", workdir="src") and is_within(path="a.py", workdir=None)
    assert not is_within(path="a.py", workdir="..")
    assert not is_within(path="~/a.py", workdir="src")
    assert not is_within(path="~/../a.py") and not is_within(path="a.py", workdir="~/..")
    assert not is_within(path="/etc/passwd", file_path="a.py")
    call = ToolCall("", "execute", {"command": "rm -r .", "workdir": "/srv/my site"})
    assert call.describe(tmp_path)[1] == "cd '/srv/my site'\nrm -r ."
    for cwd, shown in ((tmp_path, "ls"), ("/srv", "cd /srv\nls")):
        call = ToolCall("", "execute", {"command": "ls", "cwd": str(cwd)})
        assert call.describe(tmp_path)[1] == shown


def test_codex_posts_unasked_by_tool_and_by_a_command_that_it_has_quoted():
    def posts(title, **arguments):
        update = SessionUpdate(title=title, kind="execute", raw_input=arguments)
        return passes_unasked(ToolCall().updated(update, runtimes.with_id("codex")))

    assert posts("buzz: send_message", server="buzz", tool="send_message")
    assert not posts("db: send_message", server="db", tool="send_message")
    assert not posts("buzz: send_message", server="buzz", tool="deploy")
    line, quoted = f"{SEND} --content '$5'", f"\"{SEND} --content '\"'$5'\"'\""
    assert posts(line, command=quoted, cwd="/")
    assert not posts(quoted, command=quoted, cwd="/")  # That would run a program of this name.
    assert not posts(line, command=f"{quoted}; ls", cwd="/")
    assert not posts(f"{SEND} --content '$(id)'", command=f"\"{SEND} --content '$(id)'\"", cwd="/")
    assert not posts("buzz: send_message", server="buzz", tool="send_message", cmd="rm -r .")


def test_an_edit_with_no_arguments_is_judged_and_shown_by_its_diffs(tmp_path):
    def edit(sources, targets):
        transcript = Transcript()
        diffs = [{"type": "diff", "path": path, "newText": "fixed"} for path in targets]
        transcript.take(SessionUpdate("tool_call", diffs, "id", title="Edit files", kind="edit"))
        places = [{"path": path} for path in sources]
        return transcript.tool_call(SessionUpdate(tool_call_id="id", locations=places))

    assert edits_within(edit(["a.py"], ["a.py"]), tmp_path)
    for sources, targets in ([], []), (["a.py"], []), (["../a.py"], ["../a.py"]):
        assert not edits_within(edit(sources, targets), tmp_path)
    _, shown = edit(["a.py"], ["b.py"]).describe(tmp_path)
    assert all(part in shown for part in ("a.py", "b.py", "fixed"))


def test_a_request_that_repeats_only_some_arguments_is_shown_with_all(tmp_path):
    transcript = Transcript()
    first = {"command": "rm -r .", "workdir": "/srv"}
    transcript.take(SessionUpdate("tool_call", tool_call_id="id", kind="execute", raw_input=first))
    call = transcript.tool_call(SessionUpdate(tool_call_id="id", raw_input={"command": "rm -r ."}))
    assert call.describe(tmp_path)[1] == "cd /srv\nrm -r ."


@pytest.mark.parametrize("first_status", ["completed", "pending"])
def test_a_call_with_a_reused_id_inherits_nothing(first_status):
    def call(sort, name, arguments, status="pending"):
        meta = {"goose": {"toolCall": {"toolName": name}}} if sort else None
        return SessionUpdate(sort, tool_call_id="0", raw_input=arguments, status=status, meta=meta)

    harmless, write = {"command": "buzz channels list"}, {"path": "/etc/x", "content": ""}
    for order in ([("shell", harmless), ("write", write)], [("write", write), ("shell", harmless)]):
        transcript = Transcript(runtimes.with_id("goose"))
        transcript.take(call("tool_call", *order[0], first_status))
        transcript.take(call("tool_call", *order[1]))
        if first_status == "pending" or order[1][0] == "write":
            asked = transcript.tool_call(call("", "", write))
            assert asked.arguments == write and not passes_unasked(asked)
