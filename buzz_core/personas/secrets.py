"""Keep secrets out of what is exported. They are known by their names, or their shape."""

import re
from typing import Any

from msgspec.structs import replace

from buzz_core.personas.model import Server

_SECRET = re.compile(
    r"key(?!word)|token(?!s)|secret|passw|passphrase|credential|auth(?!or(?!iz))|(?<!i)nsec|cookie"
    r"|bearer|mnemonic|(?<![a-z])(?:pat|pass)(?![a-z])",
    re.I,
)
_NAMES_A_VARIABLE = re.compile(r"env_?var|env_http_headers", re.I)
_REFERENCE = re.compile(r"\$\{|(?:^|\s)\$[A-Z_][A-Z0-9_]*$")
_TOKEN = re.compile(r"(?<![\w-])(?:nsec1|sk-|gh[pousr]_|github_pat_|xox[abp]-|glpat-)[\w-]{20,}")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/@]+)(?=@)")
_PAIR = re.compile(r"(?<![\w-])([\w-]{1,80})=([^&\s]+)")
_FLAG = re.compile(r"(?<!\S)(--[\w-]+) +([^\s-]\S*)")
_HEADER = re.compile(r"""(^|["'])([\w-]+):(?!//)( *)([^"']+)""")
_NEVER_EXPORTED = re.compile(r"env(ironmentValues|_?vars)?$|relay_?url|.*command|.*args$", re.I)


def is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def masked(server: Server) -> tuple[Server, list[str]]:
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

    def value(self, name: str, value: str) -> str:
        is_whole = is_secret(name) or (name and _TOKEN.fullmatch(value))
        return self._hidden(name, value) if is_whole else self.within(value)

    def within(self, text: str) -> str:
        text = _PAIR.sub(lambda x: f"{x[1]}={self._if_secret(x[1], x[2])}", text)
        text = _FLAG.sub(lambda x: f"{x[1]} {self._if_secret(x[1], x[2])}", text)
        text = _HEADER.sub(lambda x: f"{x[1]}{x[2]}:{x[3]}{self._if_secret(x[2], x[4])}", text)
        text = _URL_PASSWORD.sub(lambda x: x[1] + self._hidden("PASSWORD", x[2]), text)
        return _TOKEN.sub(lambda x: self._hidden("TOKEN", x[0]), text)

    def nested(self, name: str, data: Any) -> Any:
        if _NAMES_A_VARIABLE.search(name):
            return data
        if isinstance(data, dict):
            return {key: self.nested(key, each) for key, each in data.items()}
        if isinstance(data, list):
            return [self.nested(name, each) for each in data]
        is_address = name.lower().endswith(("url", "uri"))
        return self.value("" if is_address else name, data) if isinstance(data, str) else data

    def _if_secret(self, name: str, value: str) -> str:
        return self._hidden(name, value) if is_secret(name) else value

    def _hidden(self, name: str, value: str) -> str:
        if not value or _REFERENCE.search(value):
            return value
        is_variable = re.fullmatch(r"\w+", name)
        self.names.append(name if is_variable else re.sub(r"\W+", "_", name).strip("_").upper())
        return f"${{{self.names[-1]}}}"
