"""Keep secrets out of what is exported. They are known by their names, or their shape."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from buzz_core.errors import InvalidInput
from buzz_core.personas.model import McpServerSpec
from buzz_core.text import one_line

_SECRET = re.compile(
    r"key(?!word)|token(?!s)|secret|passw|passphrase|credential|auth(?!or(?!iz))|(?<!i)nsec|cookie"
    r"|bearer|mnemonic|(?<![a-z])(?:pat|pass)(?![a-z])",
    re.I,
)
_NAMES_A_VARIABLE = re.compile(r"env_?var|env_http_headers", re.I)
_REFERENCE = re.compile(r"\$\{|(?:^|\s)\$[A-Z_][A-Z0-9_]*$")
_TOKEN = re.compile(
    r"(?<![\w-])(?:(?:nsec1|sk-|gh[pousr]_|github_pat_|xox[abp]-|glpat-|[sr]k_live_)[\w-]{20,}"
    r"|(?:hf|npm)_[A-Za-z0-9]{34,}|AIza[\w-]{35}(?![\w-])|AKIA[A-Z2-7]{16}\b(?<!EXAMPLE))",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:(?!-----).){0,200}?[A-Za-z0-9+/]{60}",
    re.DOTALL,
)
# What follows @, # or sha256: pins a version, and is no secret.
_LONG_WORD = re.compile(r"(?<![\w@#{$-])(?<!sha256:)[\w-]{20,}", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z0-9+][A-Za-z0-9+/]{31,}={0,2}")
_HEX = re.compile(r"(?:[0-9a-f]-?){32,}", re.I)
_CLASS_CHANGE = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/@]+)(?=@)")
_PAIR = re.compile(r"(?<![\w-])([\w-]{1,80})=([^&\s]+)")
_FLAG = re.compile(r"(?<!\S)(--[\w-]+) +([^\s-]\S*)")
_HEADER = re.compile(r"""(^|["'])([\w-]+):(?!//)( *)([^"']+)""")
_NEVER_EXPORTED = re.compile(r"env(ironmentValues|_?vars)?$|relay_?url|.*command|.*args$", re.I)


def is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def find(text: str) -> str | None:
    """Say what secret of a known shape a text holds, and on which line, without quoting it."""
    # A placeholder, such as sk-your-key-goes-right-here, does not mix digits and letters.
    tokens = (x for x in _TOKEN.finditer(text) if x[0][:4] == "AKIA" or _class_changes(x[0]) >= 4)
    key = _PRIVATE_KEY.search(text)
    if not (found := key or next(tokens, None)):
        return None
    what = "a private key" if key else f"a token ({found[0][:4]}…)"
    line = text.count("\n", 0, found.start()) + 1
    return f"{what} on line {line}"


def check_none(where: str, data: Any) -> None:
    """Raise if any text in `data`, which may be nested, holds a secret of a known shape."""
    for place, text in _texts(where, data):
        if found := find(text):
            raise InvalidInput(
                f"{one_line(place, 200)} holds {found}. Take it out, or put a placeholder such "
                "as ${NAME} there."
            )


def _texts(where: str, data: Any) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, each in data.items():
            yield from _texts(f"{where}: {key}" if where else key, each)
    elif isinstance(data, list | tuple):
        for each in data:
            yield from _texts(where, each)
    elif isinstance(data, bytes):
        yield where, data.decode(errors="replace")
    elif isinstance(data, str) and not data.startswith("data:image/"):
        yield where, data


def _class_changes(word: str) -> int:
    return len(_CLASS_CHANGE.findall(word))


def _looks_random(word: str) -> bool:
    """Names, even in camel case, seldom go from letter to digit or to a capital this often."""
    return bool(_HEX.fullmatch(word)) or _class_changes(word) * 4 >= len(word)


def masked(server: McpServerSpec) -> tuple[McpServerSpec, list[str]]:
    """Put `${NAME}` for each secret value that is written out. Also return those names."""
    mask = _Mask()
    flags = [x if re.fullmatch(r"--[\w-]+", x) else "" for x in ("", *server.args)]
    hidden = replace(
        server,
        command=mask.within(server.command),
        args=[
            mask.value("" if x.startswith("-") else flag, x)
            for flag, x in zip(flags, server.args, strict=False)
        ],
        env={name: mask.value(name, value) for name, value in server.env.items()},
        url=mask.within(server.url),
        headers={name: mask.value(name, value) for name, value in server.headers.items()},
        extras={family: mask.nested("", keys) for family, keys in server.extras.items()},
    )
    return hidden, list(dict.fromkeys(mask.names))


def without_secrets(data: Any) -> Any:
    """For the unknown keys of a snapshot, among which some builds put a machine's settings."""
    if isinstance(data, dict):
        return {
            # A snapshot may name the variables that it needs, but not give their values.
            k: list(v) if k == "environment" and isinstance(v, dict) else without_secrets(v)
            for k, v in data.items()
            if not (is_secret(k) or _NEVER_EXPORTED.match(k))
        }
    if isinstance(data, list):
        return [without_secrets(each) for each in data]
    return _TOKEN.sub("", data) if isinstance(data, str) else data


class _Mask:
    def __init__(self) -> None:
        self.names: list[str] = []
        self._tokens: dict[str, str] = {}

    def value(self, name: str, value: str) -> str:
        is_word = _LONG_WORD.fullmatch(value) or _BASE64.fullmatch(value)
        is_token = _TOKEN.fullmatch(value) or (is_word and _looks_random(value))
        if is_secret(name) or (name and is_token):
            return self._hidden(name, value)
        return self._unnamed(value) if is_token else self.within(value)

    def within(self, text: str) -> str:
        text = _PAIR.sub(lambda x: f"{x[1]}={self._if_secret(x[1], x[2])}", text)
        text = _FLAG.sub(lambda x: f"{x[1]} {self._if_secret(x[1], x[2])}", text)
        text = _HEADER.sub(lambda x: f"{x[1]}{x[2]}:{x[3]}{self._if_secret(x[2], x[4])}", text)
        text = _URL_PASSWORD.sub(lambda x: x[1] + self._hidden("PASSWORD", x[2]), text)
        text = _TOKEN.sub(lambda x: self._unnamed(x[0]), text)
        return _LONG_WORD.sub(lambda x: self._unnamed(x[0]) if _looks_random(x[0]) else x[0], text)

    def nested(self, name: str, data: Any) -> Any:
        if _NAMES_A_VARIABLE.search(name):
            return data
        if isinstance(data, dict):
            return {key: self.nested(key, each) for key, each in data.items()}
        if isinstance(data, list):
            return [self.nested(name, each) for each in data]
        is_address = name.lower().endswith(("url", "uri"))
        return self.value("" if is_address else name, data) if isinstance(data, str) else data

    def _unnamed(self, value: str) -> str:
        """Two different values must not become one variable."""
        name = f"TOKEN_{len(self._tokens) + 1}" if self._tokens else "TOKEN"
        return self._hidden(self._tokens.setdefault(value, name), value)

    def _if_secret(self, name: str, value: str) -> str:
        return self._hidden(name, value) if is_secret(name) else value

    def _hidden(self, name: str, value: str) -> str:
        if not value or _REFERENCE.search(value):
            return value
        is_variable = re.fullmatch(r"\w+", name)
        self.names.append(name if is_variable else re.sub(r"\W+", "_", name).strip("_").upper())
        return f"${{{self.names[-1]}}}"
