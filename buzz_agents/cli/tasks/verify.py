"""`buzz tasks verify`, which needs no key and no relay."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import local
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.nostr import to_npub
from buzz_core.nostr.keys import parse_public_key
from buzz_core.protocol.tasks.receipts import InvalidReceipt
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_agents.landing.verifying import VerifiedCommit

_ANY_OF = "With several, any one will do."
_OUTCOMES = {True: "passed", False: "failed", None: "not run"}


@click.command()
@click.argument("commit")
@click.option("--landed-by", multiple=True, metavar="KEY", help=_ANY_OF)
@click.option(
    "--agent", "agents", multiple=True, metavar="KEY", help=f"Who ran the checks. {_ANY_OF}"
)
@click.option("--approved-by", multiple=True, metavar="KEY", help="Each must have approved it.")
@click.option("--approvals", type=click.IntRange(1), help="So many of --approved-by are enough.")
@click.option("--check", "checks", multiple=True, metavar="NAME", help="It must have passed.")
@local
async def verify(
    commit: str,
    landed_by: Sequence[str],
    agents: Sequence[str],
    approved_by: Sequence[str],
    approvals: int | None,
    checks: Sequence[str],
) -> object:
    """Check a commit's receipt, in any clone. It exits with 0 only if that holds for its files.

    Anyone can make keys, so name those that you trust. KEY is hex or an npub.
    """
    from buzz_agents.landing.verifying import verified  # Late: few commands run git.

    owners, harnesses, reviewers = map(_keys, (landed_by, agents, approved_by))
    if (approvals or 0) > len(reviewers):
        raise InvalidInput("--approvals counts among --approved-by. Give at least as many keys.")
    try:
        found = verified(Path(), commit)
        facts = found.facts
        if owners and facts.landed_by not in owners:
            raise InvalidReceipt(f"Someone else landed it: {to_npub(facts.landed_by)}.")
        if harnesses and facts.harness not in harnesses:
            raise InvalidReceipt(f"Another agent signed for its work: {to_npub(facts.harness)}.")
        _demand_approvals(found, reviewers, approvals or len(reviewers))
        for name in checks:
            if not (has_passed := facts.work.checks.get(name)):
                outcome = "failed" if has_passed is False else "was not run"
                raise InvalidReceipt(f"The check {one_line(name, 60)} {outcome} on its files.")
    except InvalidReceipt as error:
        raise InvalidReceipt(f"{one_line(commit, 70)} is not verified. {error}") from None
    if output.is_table():
        return "\n".join(
            f"{label:<10}{one_line(text, 1000)}" for label, text in _lines(found) if text
        )
    return {
        "commit": found.commit,
        "tree": facts.landing.tree,
        "landed_by": facts.landed_by,
        "landed_at": facts.landed_at,
        "agent": facts.harness,
        "contributions": facts.work.contributions,
        "checks": facts.work.checks,
        "approved_by": found.approvers,
        "unconfirmed_approvals": [x for x in facts.approvals if x not in found.approvers],
    }


def _keys(given: Sequence[str]) -> set[str]:
    try:
        return set(map(parse_public_key, given))
    except BuzzError:
        # The value is not repeated, since it could be a secret key.
        raise InvalidInput(
            "--landed-by, --agent and --approved-by take a public key, as 64 hex digits or an "
            "npub, and no name. `buzz --as-me users get --name NAME` prints a member's key."
        ) from None


def _demand_approvals(found: "VerifiedCommit", reviewers: Collection[str], least: int) -> None:
    if len(set(reviewers) & set(found.approvers)) >= least:
        return
    missing = sorted(set(reviewers) - set(found.approvers))
    if signed := [key for key in missing if key in found.facts.approvals]:
        raise InvalidReceipt(
            "This clone lacks the commit that it was put on. Run: git fetch --deepen=100"
            if found.change is None
            else f"{to_npub(signed[0])} approved a change that differs, or had other lines near it."
        )
    raise InvalidReceipt(f"It has no approval by {', '.join(map(to_npub, missing))}.")


def _lines(found: "VerifiedCommit") -> Iterator[tuple[str, str]]:
    facts = found.facts
    yield "verified", found.commit
    yield "tree", facts.landing.tree
    for part in facts.work.contributions:
        yield from (("asked", to_npub(key)) for key in part.asked_by)
        yield "agent", to_npub(part.agent)
        yield "model", ", ".join((*part.runtimes, *part.models))
        yield "sandbox", ", ".join(part.sandboxes)
        yield "granted", ", ".join(f"{x} ({n})" for x, n in part.granted.items()) or "nothing"
    checks = (f"{name} {_OUTCOMES[has_passed]}" for name, has_passed in facts.work.checks.items())
    yield "checks", ", ".join(checks) or "none"
    for key in facts.approvals:
        doubt = "" if key in found.approvers else " (not confirmed for these lines)"
        yield "approved", to_npub(key) + doubt
    when = datetime.fromtimestamp(min(facts.landed_at, 2**35), UTC)
    yield "landed", f"{to_npub(facts.landed_by)}, {when:%Y-%m-%d %H:%M} UTC"
