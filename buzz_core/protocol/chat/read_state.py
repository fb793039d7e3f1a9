"""How far someone has read, shared between their machines (NIP-RS)."""

from collections.abc import Mapping

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol.kinds import Kind

_LABEL = "read-state"
# About 50 bytes each, within NIP-44's 65,535.
_MAX_MARKS = 1000


class _Marks(msgspec.Struct):
    v: int
    client_id: str
    contexts: dict[str, object]


def record(keys: Keys, installation_id: str, marks: Mapping[str, int]) -> Template:
    """`installation_id` is random, so that two machines never overwrite each other."""
    newest = dict[str, object](sorted(marks.items(), key=lambda mark: -mark[1])[:_MAX_MARKS])
    content = nip44.encrypt_json(_Marks(1, installation_id, newest), keys, keys.public)
    return Template(Kind.APP_DATA, content, (("d", f"{_LABEL}:{installation_id}"), ("t", _LABEL)))


def parse(event: Event, keys: Keys) -> dict[str, int]:
    """Return the time read up to in each channel. A record that we cannot read holds none."""
    is_mine = event.pubkey == keys.public and event.value("t") == _LABEL
    marks = nip44.decrypt_json(event, keys, _Marks) if is_mine else None
    times = marks.contexts.items() if marks and marks.v == 1 else ()
    return {key: at for key, at in times if type(at) is int and 0 <= at < 2**32}


def is_from(event: Event, installation_id: str) -> bool:
    return event.value("d") == f"{_LABEL}:{installation_id}"


def of(key: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[key], tags={"t": [_LABEL]})
