"""The picture that Block's apps show for a workspace. A relay serves it in its NIP-11 document."""

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

_MAX_BYTES = {"https://": 2048, "http://": 2048, "data:image/": 98_304}


def set_to(icon: str) -> Template:
    """`icon` is a URL. An empty one clears it."""
    return tags.stamped(Kind.WORKSPACE_ICON, "", ("icon", _checked(icon)))


def asked_by(command: Event) -> str:
    return _checked(command.value("icon") or "")


def _checked(icon: str) -> str:
    if not icon:
        return icon
    limit = next((size for start, size in _MAX_BYTES.items() if icon.startswith(start)), None)
    if limit is None or not icon.isprintable() or " " in icon:
        raise InvalidInput("An icon is an http, https or data:image/ URL, with no spaces.")
    if len(icon.encode()) > limit:
        raise InvalidInput(f"That icon's URL is too long. Keep it to {limit:,} bytes.")
    return icon
