"""The programs that a command line runs, if their names say enough about what it does.

The grammar is a small part of the shell's. A line outside it can be permitted only as a whole.
"""

import os
import re
import shlex
import sys
from itertools import pairwise
from pathlib import Path, PurePath
from typing import NamedTuple

from buzz_agents.harness.approvals import buzz_calls
from buzz_agents.sandbox.hosts import Address

_WORD = r"""(?:[A-Za-z0-9_@%+,./:=*?~^-]|'[^']*'|"(?:[^"\\$`]|\\["\\nt])*+")++"""
_TOKEN = re.compile(
    rf"""[ \t]*+(?:
        (?P<dropped>(?:[12]?>&[12]|[12]?>[ ]?/dev/null)(?=[ \t\n;|]|&&|\Z)|(?<=[ ])\\\n)
        |(?P<joint>&&|\|\||[|;\n])
        |(?P<word>{_WORD})(?=[ \t\n;|&]|\Z)
    )""",
    re.VERBOSE,
)
_PROGRAM = re.compile(r"[\w./][\w./+-]*", re.ASCII)
_SUBCOMMAND = re.compile(r"[a-z][\w:.-]*", re.ASCII)
_PUSH = re.compile(r"(?:^|[;&|(\n])\s*git(?:[ ]+-[Cc][ ]+\S+|[ ]+--\S+)*[ ]+push(?![\w-])")
_MAX_PARTS = 20
_FILTERS = ("head", "tail", "grep", "wc")
_MESSAGE_FLAG = re.compile(r"-[aqs]*m|--message")
# With a quoted delimiter the text is inert. Bash may end it at any line that starts with that.
_MESSAGE = re.compile(
    r"""[ ]++"\$\(cat[ ]*+<<[ ]*+(?P<quote>['"])(?P<end>\w+)(?P=quote)\n
    (?P<text>(?:(?!(?P=end))[^\n]*+\n)*+)(?P=end)\n[ \t]*+\)"(?=[ \t\n;|&]|\Z)""",
    re.VERBOSE | re.ASCII,
)
_HAS_OLD_BASH = sys.platform == "darwin"
"""Bash 3 can end a substitution at a `)` in its here-document, and then expands what follows."""
_URL = re.compile(r"https?://[\w.:\[\]-]+(?:[/?#]\S*)?", re.ASCII)
# A URL after one of these is only sent or written, and not fetched.
_TAKES_TEXT = re.compile(
    r"-[A-Za-z]*[AbdeFHoUuw]"
    r"|--(?:data.*|form.*|(?:post|body)-data|json|header|referer|user-agent|cookie|url-query|base)"
)

# What these do is in their arguments: they run other programs, or are the shell's own, or delete.
_MISLEADING = re.compile(
    r"""(?:ba|da|z|k|c|tc|fi|a)?sh|pwsh|busybox|env|xargs|parallel|sudo|doas|su|runuser|pkexec
    |eval|exec|command|builtin|source|\.|trap|alias|export|set|unset|declare|typeset|local|readonly
    |read|printf|let|hash|enable|shopt|pushd|popd|cd|mapfile|readarray|coproc|function|noglob
    |if|then|elif|else|fi|for|while|until|do|done|case|esac|select|repeat
    |time|timeout|nice|ionice|nohup|setsid|stdbuf|watch|flock|chroot|unshare|nsenter|taskset
    |strace|ltrace|gdb|lldb|script|expect|ssh|tmux|screen|at|crontab|systemd-run|open|xdg-open
    |(?:python|pypy|ruby|perl|php|lua|tclsh)[\d.]*|node|nodejs|deno|tsx|ts-node|osascript|Rscript
    |java|julia|[gmn]?awk|g?sed|vim?|ex|ed|emacs|sqlite3|psql|mysql|npx|bunx|pnpx|uvx
    |rm|rmdir|unlink|shred|dd""",
    re.VERBOSE,
)
_RUNS_OR_DELETES = re.compile(
    r"-(?:exec|ok)(?:dir)?|-delete|-f(?:print.*|ls)"
    r"|--?(?:exec.*|toolexec|eval|pre|rsh|output|config|upload-pack|receive-pack|script-shell"
    r"|open-files-in-pager|checkpoint-action|[a-z-]*-(?:command|program))(?:=.*)?",
    re.DOTALL,
)
_WITH_SUBCOMMANDS = {
    *("git", "gh", "glab", "hg", "jj", "svn", "buzz", "make", "just", "task", "rake", "bazel"),
    *("npm", "pnpm", "yarn", "bun", "cargo", "rustup", "go", "dotnet", "swift", "mix", "zig"),
    *("pip", "pip3", "pipx", "uv", "poetry", "pdm", "hatch", "pipenv", "conda", "ruff", "gem"),
    *("bundle", "composer", "mvn", "gradle", "gradlew", "docker", "podman", "kubectl", "helm"),
    *("terraform", "aws", "gcloud", "az", "apt", "apt-get", "dnf", "brew", "systemctl"),
}
_WITH_TWO = re.compile(
    r"(?:npm|pnpm|yarn|bun) run(?:-script)?|uv (?:pip|tool)|(?:docker|podman) (?:compose|container)"
    r"|(?:gh|glab|buzz|aws|gcloud|az) .+"
)
_WRAPPING = re.compile(r"(?:uv|poetry|pdm|hatch|pipenv) run|bundle exec|python[\d.]* -m")
_MISLEADING_SUBCOMMAND = re.compile(
    r".* (?:exec|x|dlx|rm|eval)|(?:docker|podman|kubectl|pipx|conda|rustup|uv tool).* run"
    r"|git (?:config|clean|bisect|submodule|rebase|filter-branch|difftool|mergetool)"
)


class _Part(NamedTuple):
    words: list[str]
    is_after_pipe: bool = False


def programs_in(line: str, folder: Path, start: Path) -> list[str] | None:
    """Return the first words of each part that needs a rule, or `None` if those would mislead."""
    parts = _parts(line.strip())
    if not parts or len(parts) > _MAX_PARTS or not _is_inside(start, folder):
        return None
    found: list[str] = []
    filters: list[str] = []
    places = {start}
    for part, is_after_pipe in parts:
        if part[0] == "cd":
            if len(part) != 2 or not _PROGRAM.fullmatch(part[1]) or ".." in part[1]:
                return None
            places |= {place / part[1] for place in places}  # An earlier one may have failed.
            if len(places) > _MAX_PARTS or not all(_is_inside(x, folder) for x in places):
                return None
        elif not (part[0] == "buzz" and _is_harmless(part)):
            if (program := _first_words(part)) is None:
                return None
            (filters if is_after_pipe and _only_filters(part) else found).append(program)
    return list(dict.fromkeys(found or filters))


def hosts_in(line: str) -> list[Address]:
    """Return the hosts that a plain line plainly fetches from."""
    found = []
    for words, _ in _parts(line.strip()) or ():
        if words[0] in ("curl", "wget") or words[:2] in (["git", "clone"], ["git", "fetch"]):
            for before, word in pairwise(words):
                if _URL.fullmatch(word) and not _TAKES_TEXT.fullmatch(before):
                    found.append(Address.parse(word))
    return list(dict.fromkeys(filter(None, found)))


def pushes_in(line: str) -> int:
    return len(_PUSH.findall(line))


def _parts(line: str) -> list[_Part] | None:
    parts = [_Part([])]
    at = 0
    while at < len(line):
        words = parts[-1].words
        if (end := _end_of_message(words, line, at)) is not None:
            words.append("MESSAGE")
            at = end
            continue
        if "\0" in line or (token := _TOKEN.match(line, at)) is None:
            return None
        if token["joint"]:
            if words or token["joint"] != "\n":  # A pipe goes on over a line's end.
                parts.append(_Part([], is_after_pipe=token["joint"] == "|"))
        elif token["word"]:
            words.append(shlex.split(token["word"])[0])
        at = token.end()
    return [part for part in parts if part.words]


def _end_of_message(words: list[str], line: str, at: int) -> int | None:
    """Claude Code gives a commit its message as `"$(cat <<'EOF' ... EOF)"`."""
    is_due = words[:2] == ["git", "commit"] and _MESSAGE_FLAG.fullmatch(words[-1])
    if not is_due or (message := _MESSAGE.match(line, at)) is None:
        return None
    may_expand = _HAS_OLD_BASH and set(message["text"].partition(")")[2]) & set('"$`')
    return None if may_expand else message.end()


def _only_filters(words: list[str]) -> bool:
    """Not if it names a file elsewhere, which it would read in place of the pipe."""
    is_elsewhere = any(x.startswith(("/", "~")) or ".." in x.split("/") for x in words)
    return words[0] in _FILTERS and not is_elsewhere


def _is_harmless(part: list[str]) -> bool:
    """A pattern could become the names of files, and so flags."""
    return not any("*" in x or "?" in x for x in part) and buzz_calls.is_harmless(shlex.join(part))


def _first_words(words: list[str]) -> str | None:
    if not words or not _PROGRAM.fullmatch(words[0]):
        return None
    name = PurePath(words[0]).name or words[0]
    if _WRAPPING.fullmatch(" ".join([name, *words[1:2]])):
        inner = _first_words(words[2:])
        return inner and " ".join([*words[:2], inner])
    if _MISLEADING.fullmatch(name) or any(map(_RUNS_OR_DELETES.fullmatch, words[1:])):
        return None
    if name not in _WITH_SUBCOMMANDS:
        return words[0]
    count = 2 if _WITH_TWO.fullmatch(" ".join([name, *words[1:2]])) else 1
    subcommands = words[1 : 1 + count]
    if len(subcommands) < count or not all(map(_SUBCOMMAND.fullmatch, subcommands)):
        return None
    if _MISLEADING_SUBCOMMAND.fullmatch(" ".join([name, *subcommands])):
        return None
    return " ".join(words[: 1 + count])


def _is_inside(path: Path, folder: Path) -> bool:
    is_plain = "\0" not in str(path) and "~" not in str(path).removeprefix(str(folder))
    return is_plain and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
