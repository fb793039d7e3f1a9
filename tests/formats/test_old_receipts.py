"""A receipt stays in a project's history, so every format of it must still verify."""

from pathlib import Path

import pytest

from buzz_core.protocol.tasks import receipts


@pytest.mark.parametrize("number", range(1, receipts.FORMAT + 1))
def test_a_stored_receipt_verifies(number):
    commit = Path(__file__).with_name(f"receipt-{number}.commit").read_bytes()
    receipt = receipts.Receipt.in_commit(commit)
    facts = receipt.facts_for("7" * 40)
    (part,) = facts.work.contributions
    assert (receipt.format, facts.landing.onto) == (number, "c" * 40)
    assert (part.agent, part.asked_by) == (facts.harness, (facts.landed_by,))
    assert (part.models, part.granted) == (("a-model",), {"host": 2})
    assert facts.work.checks == {"tests": True, "lint": False, "docs": None}
    assert [each.change for each in facts.approvals.values()] == ["d" * 64]
