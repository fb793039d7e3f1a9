"""The agents screen reads as a task's steps do: drawn Markdown, short paths, no nameless step."""

import json
from pathlib import Path

import pytest

from buzz_tui.screens.agents.short_paths import with_short_paths
from tests.buzz_tui.test_agents import make_scout
from tests.support.activity import call, command, result, say, update

pytestmark = pytest.mark.e2e


async def play(ada, folder, steps):
    (folder / "play.json").write_text(json.dumps([*steps, {"wait": "never"}]))
    await make_scout(ada, folder)
    await ada.say("@Scout play")
    await ada.press("f2")


async def test_markdown_is_drawn_and_paths_are_short(in_general, tmp_path):
    cart = f"{tmp_path}/shop/cart.py"
    change = {"type": "diff", "path": cart, "oldText": "a", "newText": "b"}
    steps = [
        update("plan", entries=[{"content": "Mend `total`", "status": "pending"}]),
        say(f"**Looking** at `{cart}`", "agent_thought_chunk"),
        call("a", "read", title=f"Read `{cart}`"),
        result("a", "```c++\n" + "line\n" * 1000 + "```"),
        call("b", "edit", title=f"Edit {cart}", content=[change]),
        *command("c", f"cd {tmp_path} && pytest {cart}", f"It said:\n```\n{cart}:3 failed\n```"),
        call("d", "think", title="Ask a helper"),
        result("d", "## Found\n**one** fault"),
        *command("e", "buzz messages send --content 'It is **mended**' --channel c"),
        *command("f", "buzz messages send --content - <<'EOF'\n## All\n`done`\nEOF"),
    ]
    async with in_general(size=(160, 70)) as ada:
        await play(ada, tmp_path, steps)
        await ada.sees("[ ] Mend total", "Looking at shop/cart.py", "✓ Read shop/cart.py")
        await ada.sees("+++ shop/cart.py", "$ cd . && pytest shop/cart.py", " shop/cart.py:3 fail")
        await ada.sees("one fault", "It is mended", "--content … --channel c", "done")
        activity = ada.text.partition("Mend total")[2]
        assert not [x for x in ("**", "`", "##", str(tmp_path)) if x in activity]


async def test_a_step_that_began_before_the_app_opened_has_a_name(in_general, tmp_path):
    steps = [
        *(call(id_, "execute", {"command": f"make {id_}"}) for id_ in "abc"),
        {"wait": "go"},
        result("a", status="failed"),
        result("b", locations=[{"path": f"{tmp_path}/cart.py"}]),
    ]
    async with in_general() as ada:
        await play(ada, tmp_path, steps)
        await ada.sees("$ make c")
    async with in_general() as ada:
        await ada.press("f2")
        await ada.sees("# general (working)")
        (tmp_path / "go").touch()
        await ada.sees("─ # general ─", "✗ A step that began earlier", "✓ cart.py")


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("/src/shop/a.py /src/shop /src/shop/", "a.py . ./"),
        (
            "/src/shop2/a /old/src/shop/a /src/shop.git",
            "/src/shop2/a /old/src/shop/a /src/shop.git",
        ),
        (f"{Path.home()}/notes.md", "~/notes.md"),
        ("'/data/buzz/tasks/0123456789abcdef/1a2b/work/a.py'", "'a.py'"),
    ],
)
def test_only_whole_folders_are_shortened(text, short):
    assert with_short_paths(text, "/src/shop") == short
