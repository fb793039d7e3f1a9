"""A task is asked for, reviewed by two people, landed and verified. Only the model is scripted."""

import json
import os

import pytest

from buzz_core.protocol.tasks.records import TaskState
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.sandboxed import git, write
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e

CART = '''\
"""A shopping cart."""

TAX = 0.2


def net(lines):
    return sum(price * quantity for price, quantity in lines)


def total(lines):
    return round(net(lines) * (1 + TAX), 2)
'''
# What a model would do for the request, and then for the review.
WORK = r"""
printf 'CODES = {"WELCOME10": 0.1}\n\n\ndef rate(code):\n    return CODES[code]\n' >discounts.py
sed -i 's/^TAX/import discounts\n\nTAX/; s/def total(lines)/def total(lines, code=None)/' cart.py
sed -i 's/(1 + TAX), 2)/(1 + TAX), 2) * (1 - discounts.rate(code))/' cart.py
"""
FOLLOW_UP = r"""
sed -i 's/(1 + TAX), 2) \* (1 - discounts.rate(code))/(1 + TAX) * (1 - discounts.rate(code)), 2)/' \
    cart.py
sed -i 's/CODES\[code\]/CODES.get(code, 0)/' discounts.py
echo 'Comment 1: It now rounds last.'
echo 'Comment 2: An unknown code takes nothing off.'
"""
CHECK = "[checks]\ntests = \"python3 -c 'import cart; assert cart.total([(10, 1)]) == 12'\"\n"


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "shop"
    files = {"cart.py": CART, "work.sh": WORK, "follow-up.sh": FOLLOW_UP, ".buzz.toml": CHECK}
    for name, text in (files | {".gitignore": "__pycache__/\n", "NOTES": "To do\n"}).items():
        write(folder / name, text)
    (folder / "acp.jsonl").symlink_to(os.devnull)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Begin")
    return folder


async def comment_on_last_line(ada, place, text):
    await ada.press("G", "r")
    await ada.sees(f"Comment on {place}")
    await ada.say(text)
    await ada.sees(f"Ada {text}", "not sent yet")


@pytest.mark.parametrize("size", [(160, 45), (80, 24)], ids=["wide", "narrow"])
async def test_ask_comment_approve_land_and_verify(relay, homes, shop, tmp_path, size, monkeypatch):
    def window_of(name):
        return window(homes(name), size, relay=relay.address.websocket, name=name)

    async with window_of("Ada") as ada:
        await ada.sees("▌# general")
        await until(lambda: ada.panes.is_ready and ada.panes.current.is_current)
        agents, runtime = ada.app.context.agents, (*SCRIPTED_RUNTIME, "--loads", "--hardy")
        dev = await agents.create("Dev", "Work", runtime, shop, ada.panes.current)
        await agents.start(dev)
        await ada.sees("● Dev")
        await ada.say("@Dev work sh work.sh")
        await ada.sees("✓ Ready", "✗ tests failed")
        await ada.press("ctrl+t")
        await ada.sees("Check failed: tests", "KeyError")

        await ada.press("up", "d")
        await ada.sees("cart.py", "1 of 2", "import discounts")
        await comment_on_last_line(ada, "cart.py:13", "Round last")
        await ada.press("space")
        await ada.sees("2 of 2", "CODES[code]")
        await comment_on_last_line(ada, "discounts.py:5", "What of an unknown code?")
        await ada.press("S")
        await ada.sees("2 comments to send", "1 of 2 files ticked")
        await ada.press("enter")
        await ada.sees("Please address 2 review comments.", "Comment 2: An", "ready for review")
        await ada.sees("✓ checks")

        await ada.press("d")
        await ada.sees("New since your last look", "Dev It now rounds last.", "changed since")
        assert "import discounts" not in ada.text and "ticked" not in ada.text
        await ada.press("N", "x")
        await ada.sees("✓ Resolved · Ada: Round last")
        await ada.press("N")
        await ada.sees("Dev An unknown code takes nothing off.")
        await ada.press("x")
        await ada.sees("✓ Resolved · Ada: What of")
        await ada.press("escape")
        await ada.sees("Reply to Dev")

        async with window_of("Bo") as bo:
            await bo.sees("▌# general", "work.sh")
            await until(lambda: bo.workspace.me in ada.panes.current.members)
            await until(lambda: ada.workspace.state.people[bo.workspace.me].name == "Bo")
            await ada.press("S")
            await ada.pick("Share this task", "Bo")
            await until(bo.workspace.state.tasks.all)
            await bo.press("f5")
            await bo.sees("d review")
            await bo.press("d")
            await bo.sees("import discounts", "✓ checks", "Resolved · Ada: Round last")
            await bo.press("E")
            await bo.sees("def net(lines)")
            await bo.press("a")
            await bo.sees("● Approve")
            await bo.press("enter")
            await ada.sees("✓ approved by Bo", "I approved this.")

        write(shop / "NOTES", "To do\nShip\n")
        await ada.press("L")
        await ada.sees("● On main", "✓ approved by Bo", "work sh work.sh")
        await ada.press("ctrl+u")
        await ada.say("Add discount codes")
        await ada.sees("· landed", "Landed on main as")
        assert [task.state for task in ada.workspace.state.tasks.all()] == [TaskState.LANDED]

    assert git(shop, "log", "--format=%s") == "Add discount codes\nBegin\n"
    assert git(shop, "status", "--porcelain") == " M NOTES\n"
    assert "CODES.get(code, 0)" in (shop / "discounts.py").read_text()
    git(tmp_path, "clone", shop, "clone")
    monkeypatch.chdir(tmp_path / "clone")
    signers = (
        "--landed-by",
        ada.workspace.me,
        "--approved-by",
        bo.workspace.me,
        "--agent",
        dev.key,
    )
    verified = await run(
        "buzz",
        "tasks",
        "verify",
        "HEAD",
        *signers,
        "--check=tests",
    )
    assert (verified.code, json.loads(verified.out)["checks"]) == (0, {"tests": True})
    assert (
        await run(
            "buzz",
            "tasks",
            "verify",
            "HEAD~",
        )
    ).code == 4
