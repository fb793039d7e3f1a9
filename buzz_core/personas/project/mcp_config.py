"""Add servers to a project's MCP file. Its text is only added to, so comments and layout stay."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from buzz_core.personas.formats import toml_text
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.file_tree import FileTree
from buzz_core.personas.parsing.problems import FileProblem

_TOKEN = re.compile(
    r'"(?:[^"\\\n]|\\.)*+"|//[^\r\n]*|/\*.*?(?:\*/|\Z)|[^\s"/{}\[\],:\ufeff]++|[^\s\ufeff]', re.S
)
_COMMENT = re.compile(r"//.*|/\*.*\*/", re.S)

Token = re.Match[str]


@dataclass(frozen=True)
class McpConfig:
    path: str
    key: str
    preferred: str = ""
    """Another file that its tool reads as well. If that is there, servers go into it."""

    def has_server(self, files: FileTree, id_: str) -> bool:
        """A file with a typo in it still counts, or that typo would change every agent."""
        try:
            return files.has(self.path) and id_ in (self._servers(files.text(self.path)) or ())
        except FileProblem:
            with suppress(FileProblem):
                return f'"{id_}"'.encode() in files.read(self.path).replace(b"\0", b"")
        return False

    def lacking(self, text: str, wanted: Mapping[str, Any]) -> dict[str, Any]:
        known = self._servers(text) or {}
        return {id_: entry for id_, entry in wanted.items() if id_ not in known}

    def with_servers(self, text: str, wanted: Mapping[str, Any]) -> str:
        """An id that is there already is left as it is."""
        known = self._servers(text)
        new = {id_: entry for id_, entry in wanted.items() if id_ not in (known or ())}
        tokens = _tokens(text)
        if not new:
            return text
        if not tokens:
            after_comments = _ending(text) if text.strip() else ""
            return self.with_servers(f"{text}{after_comments}{{}}\n", wanted)
        if known is None:
            return _inserted(text, tokens, 0, {self.key: new})
        return _inserted(text, tokens, self._opening(tokens), new)

    def _servers(self, text: str) -> dict[str, Any] | None:
        tokens, plain = _tokens(text), list(re.sub(r"[^\n]", " ", text))
        for token, following in zip(tokens, [*tokens[1:], None], strict=False):
            if token[0] != "," or following is None or following[0] not in "}]":
                plain[token.start() : token.end()] = token[0]
        keys = FieldReader.from_json("".join(plain) if tokens else "{}", self.path)
        if (tokens and tokens[0][0] != "{") or not isinstance(keys.unread.get(self.key, {}), dict):
            reason = "It must be an object of servers by name. Change it to {}."
            raise FileProblem(self.path, reason, field=self.key)
        servers: dict[str, Any] | None = keys.unread.get(self.key)
        return servers

    def _opening(self, tokens: list[Token]) -> int:
        depth, found = 0, 0
        for index, token in enumerate(tokens):
            is_key = depth == 1 and token[0].startswith('"') and tokens[index + 1][0] == ":"
            if is_key and json.loads(token[0]) == self.key:
                found = index + 2
            depth += (token[0] in "{[") - (token[0] in "}]")
        return found


class TomlMcpConfig(McpConfig):
    def with_servers(self, text: str, wanted: Mapping[str, Any]) -> str:
        if not (new := self.lacking(text, wanted)):
            return text
        added = ("\n" if text.endswith("\n") else "\n\n") if text else ""
        added += toml_text.dump({self.key: new})
        result = text + added.replace("\n", _ending(text))
        try:
            self._servers(result)
        except FileProblem:
            reason = f"No server can be added to it. Write each as [{self.key}.NAME]."
            raise FileProblem(self.path, reason, field=self.key) from None
        return result

    def _servers(self, text: str) -> dict[str, Any] | None:
        keys = FieldReader.from_toml(text.removeprefix("\ufeff"), self.path)
        return keys.take(self.key, lambda value: values.mapping(value, f"[{self.key}.NAME]"))


CODEX = TomlMcpConfig(".codex/config.toml", "mcp_servers")
CURSOR = McpConfig(".cursor/mcp.json", "mcpServers")
GEMINI = McpConfig(".gemini/settings.json", "mcpServers")
OPENCODE = McpConfig("opencode.json", "mcp", preferred="opencode.jsonc")
VSCODE = McpConfig(".vscode/mcp.json", "servers")
CLAUDE_CODE = McpConfig(".mcp.json", "mcpServers")


def _tokens(text: str) -> list[Token]:
    """A comment that is never closed stays a token, so that the parser points at it."""
    return [token for token in _TOKEN.finditer(text) if not _COMMENT.fullmatch(token[0])]


def _inserted(text: str, tokens: list[Token], opening: int, members: Mapping[str, Any]) -> str:
    depth, closing = 1, opening
    while depth:
        closing += 1
        depth += (tokens[closing][0] in "{[") - (tokens[closing][0] in "}]")
    last = tokens[closing - 1]
    end = tokens[closing].start()
    ending = _ending(text)
    step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    margin = step if opening else ""
    lines = json.dumps(members, indent=step, ensure_ascii=False).split("\n")[1:-1]
    added = "".join(f"{ending}{margin}{line}" for line in lines)
    if last[0] == ",":
        added += ","
    between = text[last.end() : end]
    gap = between[len(between.rstrip()) :]
    gap = gap if "\n" in gap else ending + margin
    comma = "" if last[0] in "{," else ","
    return text[: last.end()] + comma + between.rstrip() + added + gap + text[end:]


def _ending(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
