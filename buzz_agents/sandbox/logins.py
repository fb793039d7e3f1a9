"""Keep a runtime's login the same inside and outside, since a new token may void the old one."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buzz_agents.sandbox import agent_files
from buzz_agents.sandbox.agent_files import FileCopy
from buzz_core.local.files import replacing, write_private

_MAX_BYTES = 2**20
_RENEWED = re.compile(r"(?i)token|expir|refresh|access")

_Place = tuple[str, ...]


@dataclass(frozen=True)
class Login:
    owners: Path
    home: Path
    name: str
    """In `home`."""
    to_hand_in: Callable[[bytes], bytes]

    def exchange(self) -> None:
        outside, base = _read(self.owners), _read(self._base)
        inside = agent_files.read(self.home, self.name, _MAX_BYTES)
        if outside is None:
            agent_files.remove(self.home, self.name)
            self._base.unlink(missing_ok=True)
            return
        merged = _with_renewed_tokens(base, inside.data, outside) if base and inside else outside
        if merged != outside:
            with replacing(self.owners) as file:
                file.write(merged)
        if outside != base or inside is None:
            agent_files.write(
                self.home, self.name, FileCopy(self.to_hand_in(merged), time.time_ns())
            )
        if merged != base:
            write_private(self._base, merged)

    @property
    def _base(self) -> Path:
        """The owner's file as it was at the last exchange. The sandbox cannot reach it."""
        return self.home.with_name("logins") / self.name


def _with_renewed_tokens(base: bytes, inside: bytes, outside: bytes) -> bytes:
    """Other changes stay inside: a login file can name a server to fetch settings from."""
    with suppress(ValueError, RecursionError):
        result = json.loads(outside)
        old, new, owners = (dict(_leaves(json.loads(x))) for x in (base, inside, outside))
        renewed = [
            place
            for place, value in new.items()
            if place in owners and _RENEWED.search(place[-1]) and isinstance(value, str | int)
            if value and value != old.get(place) == owners[place]
        ]
        for *folders, name in renewed:
            holder: Any = result
            for folder in folders[1:]:
                holder = holder[folder]
            holder[name] = new[*folders, name]
        return json.dumps(result, indent=2).encode() if renewed else outside
    return outside


def _leaves(value: object, place: _Place = ("",)) -> Iterator[tuple[_Place, object]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, (*place, key))
    else:
        yield place, value


def _read(path: Path) -> bytes | None:
    """Raise unless it is read or absent, or a passing failure would sign the runtime out."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
