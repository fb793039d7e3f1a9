"""The scripts, and which of them a request's words choose. Each returns its answer."""

import re

from buzz_agents.runtime.scripted import edits
from buzz_agents.runtime.scripted.steps import Edit, ScriptActions, ScriptStopped

_TESTS = "python3 -m unittest"
_REPEAT_SECONDS = 40
_HOST = "example.org"
_QUESTION = re.compile(
    r"(?i)(?:what|why|how|who|where|when|which|hi|hello|hey|thanks|thank you)\b"
    r"|(?!(?:can|could|would|will) you\b).*[?？]$|$"
)
_SHORT_ANSWER = "I am a script, not a model, so this is my only answer. Ask for a change instead."


async def follow(steps: ScriptActions, request: str) -> str:
    words = request.casefold()
    if _QUESTION.match(request):
        return _SHORT_ANSWER
    if "discount" in words and not steps.is_made(edits.DISCOUNT_BEFORE_TAX):
        return await _add_discount_codes(steps)
    if "flaky" in words:
        return await _fix_flaky_test(steps)
    if "tax rate" in words and not steps.is_made(edits.TAX_RATES):
        return await _update_tax_rates(steps)
    return await _make_small_change(steps, request)


async def _add_discount_codes(steps: ScriptActions) -> str:
    await steps.read("shop/cart.py", "tests/test_cart.py")
    await steps.edit(
        edits.DISCOUNT_CODES,
        edits.DISCOUNT_IMPORT,
        edits.DISCOUNT_AFTER_TAX,
        edits.DISCOUNT_TEST,
    )
    if not (await steps.run(f"{_TESTS} tests.test_cart")).has_passed:
        await steps.say("Tax is charged on the full price. The code has to come off first.")
    await steps.edit(edits.DISCOUNT_BEFORE_TAX)
    await _check(steps, f"{_TESTS} tests.test_cart")
    return "Codes now apply before tax."


async def _fix_flaky_test(steps: ScriptActions) -> str:
    plan = ("Make it fail", "Fix the cause", "Repeat it until sure")
    await steps.plan(plan, 0)
    await steps.read("tests/test_receipt.py")
    if not (await steps.run("python3 repeat.py")).has_passed:
        await steps.plan(plan, 1)
        await steps.read("shop/receipt.py")
        await steps.say("The names come from a set, whose order changes from run to run.")
        await steps.edit(edits.RECEIPT_ORDER)
        await steps.plan(plan, 2)
        seconds = f" {_REPEAT_SECONDS}" if steps.has_pauses else ""
        await _check(steps, f"python3 repeat.py{seconds}")
    await steps.plan(plan, 3)
    return "A receipt now keeps the cart's order."


async def _update_tax_rates(steps: ScriptActions) -> str:
    """It only asks for the host. Whatever the answer, it never connects."""
    await steps.read("shop/tax.py")
    asked = await steps.run(f"buzz sandbox request --host {_HOST} --why 'To get the rates'")
    is_allowed = f"You may reach {_HOST}" in asked.output
    if not is_allowed and "no sandbox" not in asked.output:
        return f"I may not reach {_HOST}, so the rates stay."
    lead = "You allowed it" if is_allowed else "There is no sandbox to leave"
    await steps.say(f"{lead}, but the demo contacts no host. These rates are from my script.")
    await steps.edit(edits.TAX_RATES)
    await _check(steps, f"{_TESTS} tests.test_cart")
    return "Two rates changed, from my script."


async def _make_small_change(steps: ScriptActions, request: str) -> str:
    left = [each for each in edits.SMALL_CHANGES if not steps.is_made(each.test)]
    if not left:
        await steps.edit(Edit("TODO.md", "", f"- {request}\n"))
        return "My script has no more changes, so I noted this in `TODO.md`."
    asked_for = next((each for each in left if each.word in request.casefold()), None)
    change = asked_for or left[0]
    await steps.read(change.code.path)
    await steps.edit(change.code, change.test)
    await _check(steps, f"{_TESTS} {change.test.path}")
    if asked_for:
        return change.summary
    return f"I have no script for that, so I made another change. {change.summary}"


async def _check(steps: ScriptActions, command: str) -> None:
    if not (await steps.run(command)).has_passed:
        raise ScriptStopped("The tests fail, and my script has no fix for that.")
