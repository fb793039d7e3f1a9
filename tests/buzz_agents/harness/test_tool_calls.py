import pytest

from buzz_agents.harness.tool_calls import ToolCall

SEND = "buzz messages send --channel c"


def passes(command):
    return ToolCall("", "execute", {"command": command}).passes_unasked()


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
    assert not ToolCall("deploy", "other", {"command": "buzz channels list"}).passes_unasked()
    assert not ToolCall("mcp__buzz__send_message", "edit", {"content": "x"}).passes_unasked()
    assert not ToolCall("mcp__buzz__send_message", "other", {"path": "x"}).passes_unasked()
    assert not ToolCall("Approve MCP tool call", "other", {"server_name": "db"}).passes_unasked()
    assert not ToolCall("", "execute", None).passes_unasked()
