"""The screens of tasks, with a stand-in for the agent so that they hold still."""

import time
from contextlib import asynccontextmanager

import pytest

from buzz_core.client.identity import Identity
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.agents.sessions import OptionKind, OptionValue, SessionOption, SessionState
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.tasks.activity import PlanItem, StepKind, StepStatus
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui import clock
from tests.buzz_tui.test_snapshots import ADA, SCOUT, matches_snapshot  # noqa: F401 - a fixture
from tests.support.relay import clients_of
from tests.support.tasks import TaskAgent, diff_of, step
from tests.support.waiting import until
from tests.support.window import window

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["80x24", "160x45"])
OLD = "    return round(net + tax, 2)"
NEW = "    net *= 1 - discount.rate(code)\n    tax = net * TAX_RATE\n    return round(net + tax, 2)"
RATES = 'RATES = {"SPRING": 0.1}\n\n\ndef rate(code):\n    return RATES.get(code, 0)'
DISCOUNTS = diff_of("shop/cart.py", OLD, NEW, 7) + diff_of("shop/discount.py", "", RATES)
LONG_PATH = "services/checkout/src/main/python/shop/payments/providers/test_retry_policy.py"
TRACEBACK = """\
============================= test session starts ==============================
collected 14 items

tests/test_cart.py .........F....                                        [100%]

=================================== FAILURES ===================================
_______________________________ test_empty_cart ________________________________

    def test_empty_cart():
>       assert total([], code="SPRING") == 0

shop/cart.py:8: in total
    share = discount / len(items)
\x1b[31mE   ZeroDivisionError: division by zero\x1b[0m
=========================== short test summary info ============================
FAILED tests/test_cart.py::test_empty_cart - ZeroDivisionError: division by zero
1 failed, 13 passed in 0.21s
"""


def edit(path, old, new):
    change = FileChange(path, diff_of(path, old, new, 7).split("\n", 3)[3])
    counts = {"added": len(new.splitlines()), "removed": len(old.splitlines())}
    return step(StepKind.EDIT, path, changes=(change,), **counts)


def plan(*statuses):
    texts = ["Find where totals are computed", "Apply the code before tax", "Run the tests"]
    return step(StepKind.PLAN, plan=tuple(map(PlanItem, texts, statuses)))


@asynccontextmanager
async def shop(home, size, monkeypatch):
    monkeypatch.setattr(clock, "since_label", lambda _: "0:42")
    async with window(home, size, name="Ada", channel="shop") as me:
        await me.sees("Message #shop")
        async with clients_of(me.workspace.relay) as relay:
            identity = Identity(SCOUT, Attestation.issue(ADA, SCOUT.public))
            room = me.workspace.state.named("shop")
            yield me, room, await TaskAgent.join(relay, me.workspace, room, identity=identity)


@SIZES
async def test_three_tasks(home, size, matches_snapshot, monkeypatch):  # noqa: F811
    async with shop(home, size, monkeypatch) as (me, room, dev):
        mine, done = me.workspace, StepStatus.DONE
        question = await mine.send(room, "@Dev where is tax added?")
        await dev.say(question, "In `cart.total`, after shipping.")
        codes = await mine.send(room, "@Dev add discount codes")
        used = {"context_used": 46_000, "context_size": 200_000, "spend": Spend(1, 52_000, 0.31)}
        await dev.begin(
            codes, "Add discount codes", TaskState.READY, DISCOUNTS, ports=(3000,), **used
        )
        await dev.did(
            codes,
            plan(done, done, done),
            step(StepKind.NARRATION, "I'll start with how `total` works today."),
            step(StepKind.SEARCH, "def total", summary="2 matches"),
            *(step(StepKind.READ, f"shop/{name}.py") for name in ("cart", "tax", "order", "api")),
            edit("shop/cart.py", OLD, NEW),
            edit("shop/discount.py", "", RATES),
            step(StepKind.COMMAND, "ruff check ."),
            step(StepKind.COMMAND, "pytest", summary="14 passed", milliseconds=12_400),
        )
        await dev.say(codes, "Codes now apply before tax.")
        flaky = await mine.send(room, "@Dev fix the flaky test")
        title = "Fix the flaky test of empty carts, which fails about one run in ten on CI"
        fix = diff_of("shop/cart.py", "    share = discount / len(items)", "    share = 0", 8)
        await dev.begin(flaky, title, diff=fix, doing="pytest -k cart", **used)
        failed = {"status": StepStatus.FAILED, "summary": "1 failed", "output": TRACEBACK}
        await dev.did(
            flaky,
            plan(done, StepStatus.RUNNING, StepStatus.PENDING),
            step(StepKind.READ, LONG_PATH),
            step(StepKind.COMMAND, "pytest tests/test_cart.py", **failed),
            step(StepKind.NARRATION, "An empty cart divides by zero."),
            edit("shop/cart.py", "    share = discount / len(items)", "    share = 0"),
            step(StepKind.COMMAND, "pytest -k cart", status=StepStatus.RUNNING),
        )
        bump = await mine.send(room, "@Dev bump pydantic")
        await dev.begin(
            bump, "Bump pydantic", TaskState.NEEDS_YOU, reason="Wants to reach example.org"
        )
        docs = await mine.send(room, "@Dev document the API")
        await dev.begin(docs, "Document the API", TaskState.QUEUED, reason="3 tasks are running")
        await matches_snapshot(me, "channel", "Queued", "4 tasks")

        await me.press("f5")
        await matches_snapshot(me, "list", "1 queued")
        await me.press("j", "x")
        await matches_snapshot(me, "discard", "go with it")
        await me.press("escape", "enter")
        await matches_snapshot(me, "ready", "ready for review", "14 passed")
        await me.click("Edit shop/cart.py")
        await matches_snapshot(me, "edit", "discount.rate(code)", "enter close")
        await me.press("ctrl+k")
        await me.pick("Jump to", "flaky")
        await matches_snapshot(me, "working", "ZeroDivisionError", "◐ 0:42")


@SIZES
async def test_a_comparison(home, size, matches_snapshot, monkeypatch):  # noqa: F811
    async with shop(home, size, monkeypatch) as (me, room, dev):
        models = tuple(OptionValue(name.lower(), name) for name in ("Large", "Small"))
        dev.session = SessionState({OptionKind.MODEL: SessionOption("large", models)})
        await me.say("/compare add discount codes")
        await me.sees("Large")
        await me.press("enter", "enter", "enter", "enter", "right")
        await matches_snapshot(me, "form", "Small")
        await me.press("enter")
        await until(lambda: len(room.roots_with_agents()) == 2)
        first, second = (room.timeline()[n].message for n in (-2, -1))
        other = diff_of("shop/cart.py", OLD, f"    net -= CODES[code]\n{OLD}", 7)
        for request, model, diff, cost in (
            (first, "Large", DISCOUNTS, 31),
            (second, "Small", other, 4),
        ):
            fields = {"model": model, "comparison": "c1", "spend": Spend(1, 9000, cost / 100)}
            await dev.begin(request, "Add discount codes", TaskState.READY, diff, **fields)
            at = int(time.time()) * 1000
            await dev.did(
                request, step(StepKind.COMMAND, "pytest", at=at, milliseconds=cost * 3000)
            )
        await me.sees("Large: Add", "Small: Add")
        await me.press("ctrl+t")
        await me.sees("/compare")
        await me.say("/compare")
        await matches_snapshot(me, "both", "took 1:33", "took 0:12", "CODES[code]")
        await me.press("left", "K")
        await matches_snapshot(me, "keep", "Keep Large's work")


@pytest.mark.usefixtures("matches_snapshot")  # It gives the window its key.
async def test_tasks_that_are_ready_do_not_push_one_at_work_out_of_the_sidebar(home, monkeypatch):
    async with shop(home, (80, 24), monkeypatch) as (me, room, dev):
        await dev.begin(await me.workspace.send(room, "first"), "At work")
        for number in range(5):
            request = await me.workspace.send(room, "another")
            await dev.begin(request, f"Ready {number}", TaskState.READY, DISCOUNTS)
        await me.sees("◐ At work", "3 more")
