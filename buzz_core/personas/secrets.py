"""Keep secrets out of what is exported. They are known by their names."""

import re
from typing import Any

from msgspec.structs import replace

from buzz_core.personas.model import Server

_SECRET = re.compile(
    r"key(?!word)|token(?!s)|secret|passw|credential|auth(?!or(?!iz))|nsec|cookie", re.I
)
_NEVER_EXPORTED = re.compile(r"env(ironmentValues|_?vars)?$|relay_?url|.*command|.*args$", re.I)


def is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def masked(server: Server) -> tuple[Server, list[str]]:
    """Put `${NAME}` for each secret value that is written out. Also return those names."""
    names: list[str] = []

    def mask(name: str, value: str) -> str:
        if not is_secret(name) or not value or "${" in value:
            return value
        names.append(re.sub(r"\W+", "_", name).strip("_").upper() if "-" in name else name)
        return f"${{{names[-1]}}}"

    def mask_pairs(text: str) -> str:
        return re.sub(r"([\w-]{1,80})=([^&\s]+)", lambda x: f"{x[1]}={mask(x[1], x[2])}", text)

    flags = [x if re.fullmatch(r"--[\w-]+", x) else "" for x in ("", *server.args)]
    args = [
        x if x.startswith("-") else mask(flag, x)
        for flag, x in zip(flags, map(mask_pairs, server.args), strict=False)
    ]
    env, headers = (
        {k: mask(k, v) for k, v in each.items()} for each in (server.env, server.headers)
    )
    hidden = replace(
        server,
        command=mask_pairs(server.command),
        args=args,
        env=env,
        url=mask_pairs(server.url),
        headers=headers,
    )
    return hidden, names


def without_secrets(data: Any) -> Any:
    """For the unknown keys of a snapshot, among which some builds put a machine's settings."""
    if isinstance(data, dict):
        return {
            k: without_secrets(v)
            for k, v in data.items()
            if not (is_secret(k) or _NEVER_EXPORTED.match(k))
        }
    return [without_secrets(each) for each in data] if isinstance(data, list) else data
