"""Recognise a shell command that is one harmless `buzz` call and nothing else.

The grammar is a small part of the shell's. Whatever falls outside it goes to the owner.
"""

import re
import shlex

_WORD = r"""(?:[A-Za-z0-9_@%+,./:-]|(?<=[a-z])=|'[^']*'|"(?:[^"\\$`]|\\["\\nt])*+")++"""
_CALL = re.compile(
    rf"""(?P<words>buzz(?:(?:[ ]++(?:\\\n[ ]*+)?)(?!<<){_WORD})++)
    (?:[ ]*<<[ ]*(?P<quote>['"])(?P<end>[A-Za-z_][A-Za-z0-9_]*)(?P=quote)[ ]*\n(?P<body>.*))?""",
    re.VERBOSE | re.DOTALL,
)

_SWITCHES = {
    *("--broadcast", "--member", "--exact", "--include-archived", "--help", "--json", "--latest"),
    *("--content-only", "--allow-empty", "--no-base-hash", "--dry-run", "--open", "--all"),
    *("--old", "--hold"),
}
_PAGE = "--limit --cursor"
_ON_LINES = "--file --line --old --reply-to --resolve --hold"
"""A verdict is left out, since others may act on one."""
# Each word that is no flag stands for one argument.
_UNASKED = {
    "messages send": "--channel --content --reply-to --mention --broadcast --kind",
    "messages get": f"--channel --before --since --kinds {_PAGE}",
    "messages thread": f"--channel --event --link --depth-limit {_PAGE}",
    "messages search": f"--query --author --since {_PAGE}",
    "channels list": f"--visibility --member {_PAGE}",
    "channels get": "--channel",
    "channels search": f"--query --exact --include-archived {_PAGE}",
    "channels members": "--channel",
    "canvas get": "--channel --revision",
    "canvas history": f"--channel {_PAGE}",
    "canvas set": "--channel --content",
    "reactions add": "--event --emoji",
    "reactions remove": "--event --emoji",
    "reactions get": "--event",
    "dms list": _PAGE,
    "users get": f"--pubkey --name --owner {_PAGE}",
    "users presence": "--pubkeys",
    "feed get": f"--since --types {_PAGE}",
    "emoji list": "",
    "notes get": "--naddr --name --author --latest --content-only",
    "notes ls": f"--author --tag {_PAGE}",
    "social event": "--event",
    "social notes": f"--pubkey --before --before-id {_PAGE}",
    "social contacts": "--pubkey",
    "social list": "--pubkey --kind --d-tag",
    "projects get": "SLUG --owner",
    "projects list": f"--owner {_PAGE}",
    "mem ls": "--json",
    "mem get": "SLUG",
    "mem hash": "SLUG",
    "mem set": "SLUG VALUE --base-hash --allow-empty",
    "mem patch": "SLUG --base-hash --no-base-hash --dry-run --allow-empty",
    "mem rm": "SLUG",
    "agents draft-create": "--channel --display-name --system-prompt",
    "agents draft-update": (
        "--channel --agent-name --display-name --system-prompt --runtime --provider --model "
        "--respond-to"
    ),
    "agents archived": "",
    "sandbox request": "--host --read --write --variable --why",
    "jobs create": "--to --content --channel --within --timeout",
    "jobs list": "--channel --open --limit",
    "jobs get": "JOB",
    "jobs complete": "JOB --content --file",
    **{f"jobs {verb}": "JOB --content" for verb in ("accept", "report", "fail", "cancel")},
    "repos get": "--id --owner",
    "repos list": f"--owner --all {_PAGE}",
    "repos default-branch get": "--id --owner",
    "repos protect list": "--id",
    "repos maintainers list": "--id",
    **{
        f"{group} {verb}": flags
        for group, event, review in (
            ("issues", "--event --issue", ""),
            ("patches", "--event --root", _ON_LINES),
            ("pr", "--event --pr", f"{_ON_LINES} --commit"),
        )
        for verb, flags in (
            ("get", event),
            ("show", f"{event} --content-only"),
            ("comment", f"{event} --content --body --to {review}"),
            ("list", f"--repo-id --repo-owner --author --label --status {_PAGE}"),
        )
    },
}


def is_harmless(command: str) -> bool:
    call = _CALL.fullmatch(command.strip(" \n"))
    if call is None or "\0" in command:
        return False
    if call["end"]:
        *text, last = call["body"].split("\n")
        if last != call["end"] or call["end"] in text:  # The shell would run what follows.
            return False
    # Word by word, because `shlex` does not know line continuations.
    words = [shlex.split(word)[0] for word in re.findall(_WORD, call["words"])]
    return _is_listed(words[1:])


def _is_listed(words: list[str]) -> bool:
    if words[:1] == ["--format"] and words[1:2] in (["json"], ["compact"], ["table"]):
        words = words[2:]
    if words[-1:] == ["--help"] and all(re.fullmatch("[a-z][a-z-]*", x) for x in words[:-1]):
        return True
    name = next((x for x in _UNASKED if words[: x.count(" ") + 1] == x.split()), None)
    if name is None:
        return False
    listed = _UNASKED[name]
    rest = iter(words[len(name.split()) :])
    arguments = sum(map(str.isupper, listed.split()))
    for word in rest:
        flag, has_value, _ = word.partition("=")
        if not word.startswith("-") or word == "-" or word.startswith("- "):
            arguments -= 1
            continue
        if flag not in (*listed.split(), "--help"):
            return False
        if not has_value and flag not in _SWITCHES and next(rest, None) is None:
            return False
    return arguments >= 0
