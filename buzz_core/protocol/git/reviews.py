"""Remarks on a patch or a pull request, as the labelled notes that Block's desktop client writes.

It reads `file`, `side`, `line`, `c` and the labels. To it, our other tags leave a plain comment.
"""

import re
from collections.abc import Sequence

import msgspec

from buzz_core import json_text
from buzz_core.nostr import Event, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import check_size
from buzz_core.protocol.git.repos import ADDRESS
from buzz_core.protocol.git.tickets import CommonTags, Ticket
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.reviews import MAX_PATH_CHARACTERS, Anchor, PostedRemark, Remark, Verdict
from buzz_core.text import one_line

_INLINE, _RESOLVED, _REOPENED = "inline-comment", "resolved", "reopened"
_ANCHOR, _REPLY_TO = "anchor", "reply-to"
_LINE = re.compile(r"[1-9][0-9]{0,8}")
_USUAL_TEXTS = {
    Verdict.APPROVED: "Approved these changes",
    Verdict.CHANGES_REQUESTED: "Requested changes",
    _RESOLVED: "Resolved a comment",
    _REOPENED: "Reopened a comment",
}


def note(ticket: Ticket, remark: Remark, *, tells_author: bool, to: Sequence[str] = ()) -> Template:
    """Only the last of a batch should tell the author and the owner: either may be an agent."""
    labels = [str(remark.verdict)] if remark.verdict else []
    labels += [] if remark.resolves is None else [_RESOLVED if remark.resolves else _REOPENED]
    fields: list[Tag] = [(tags.TARGET, ticket.id, "", "root")]
    if tells_author:
        fields += CommonTags([ticket.author, *to]).tags(ticket.repo)
    else:
        fields += [(ADDRESS, ticket.repo.address), *CommonTags(to).tags(None)]
    fields += tags.optional(c=remark.version or None, **{_REPLY_TO: remark.reply_to or None})
    if anchor := remark.anchor:
        labels.append(_INLINE)
        side = "old" if anchor.is_old else "new"
        fields += tags.optional(file=anchor.path, side=side, line=str(anchor.last_line))
        fields.append((_ANCHOR, json_text.encode(anchor)))
    text = remark.text or next((_USUAL_TEXTS[x] for x in labels if x in _USUAL_TEXTS), "")
    fields += (("t", label) for label in labels)
    return tags.stamped(Kind.NOTE, check_size(text, "comment"), *fields)


def remark_in(event: Event) -> PostedRemark:
    labels = {label.lower() for label in event.values("t")}
    verdicts = [each for each in Verdict if each in labels]
    remark = Remark(
        text="" if event.content in _USUAL_TEXTS.values() else event.content,
        version=(event.value("c") or "").lower(),
        anchor=None if Verdict.APPROVED in verdicts else _anchor_in(event),
        reply_to=event.value(_REPLY_TO) or "",
        resolves=True if _RESOLVED in labels else False if _REOPENED in labels else None,
        verdict=verdicts[0] if len(verdicts) == 1 else None,
    )
    return PostedRemark(event.id, event.pubkey, tags.order_of(event), remark)


def action_of(remark: Remark) -> str:
    """Say what it does, as a phrase. A plain comment has none."""
    if remark.verdict:
        verb = "approved" if remark.verdict is Verdict.APPROVED else "requested changes to"
        return f"{verb} {one_line(str(remark.anchor or remark.version[:10] or 'it'))}"
    if remark.anchor:
        return f"commented on {one_line(str(remark.anchor))}"
    if remark.resolves is not None:
        return f"{_RESOLVED if remark.resolves else _REOPENED} a comment"
    return "replied to a comment" if remark.reply_to else ""


def _anchor_in(event: Event) -> Anchor | None:
    path, side, line = (event.value(name) or "" for name in ("file", "side", "line"))
    if not (0 < len(path) <= MAX_PATH_CHARACTERS and side in ("old", "new")):
        return None
    if not _LINE.fullmatch(line):
        return None
    plain = Anchor(path, int(line), int(line), side == "old")
    ours = json_text.decode_or_none(event.value(_ANCHOR) or "", Anchor)
    if ours is None or ours.line > plain.line:
        return plain
    return msgspec.structs.replace(ours, path=path, last_line=plain.line, is_old=plain.is_old)
