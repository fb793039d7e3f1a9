"""Code diffs posted as messages."""

import re
from dataclasses import dataclass

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Thread, thread_tags
from buzz_core.protocol.kinds import Kind

MAX_DIFF_BYTES = 61_440
_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")


@dataclass(frozen=True, kw_only=True)
class DiffSource:
    """Where a diff comes from."""

    repo: str
    commit: str
    file: str | None = None
    parent_commit: str | None = None
    source_branch: str | None = None
    target_branch: str | None = None
    pr: int | None = None
    lang: str | None = None
    description: str | None = None


def post(channel: str, diff: str, origin: DiffSource, thread: Thread | None = None) -> Template:
    """Build a diff message. One over the limit is cut at a line and marked as truncated."""
    if problem := _origin_problem(origin.repo, origin.commit):
        raise InvalidInput(f"The diff cannot be sent: {problem}.")
    if bool(origin.source_branch) != bool(origin.target_branch):
        raise InvalidInput("Name both the source and the target branch, or neither.")
    data = diff.encode(errors="replace")
    truncated = len(data) > MAX_DIFF_BYTES
    if truncated:
        end = data.rfind(b"\n", 0, MAX_DIFF_BYTES) + 1 or MAX_DIFF_BYTES
        diff = data[:end].decode(errors="ignore")
    details = tags.optional(
        repo=origin.repo,
        commit=origin.commit,
        file=origin.file,
        pr=str(origin.pr) if origin.pr else None,
        l=origin.lang,
        description=origin.description,
        truncated="true" if truncated else None,
        **{"parent-commit": origin.parent_commit},
    )
    if origin.source_branch and origin.target_branch:
        details.append(("branch", origin.source_branch, origin.target_branch))
    return tags.in_channel(Kind.DIFF, channel, diff, *details, *thread_tags(thread))


def problem_with(event: Event) -> str | None:
    if len(event.content.encode()) > MAX_DIFF_BYTES:
        return f"diff content exceeds {MAX_DIFF_BYTES} bytes"
    return _origin_problem(event.value("repo") or "", event.value("commit") or "")


def _origin_problem(repo: str, commit: str) -> str | None:
    if not repo.startswith(("http://", "https://")):
        return "repo must be an http or https URL"
    if not _COMMIT.fullmatch(commit):
        return "commit must be at least 7 hex digits"
    return None
