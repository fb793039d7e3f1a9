"""Keep the SDKs from sending one provider's keys and headers to another's address."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from buzz_agents.config.providers import ANTHROPIC, OPENAI

# Each SDK's prefix, and the address that its variables are for unless PREFIX_BASE_URL is set.
_SDKS = {"OPENAI_": OPENAI.address, "ANTHROPIC_": ANTHROPIC.address}
_HEADER_VARIABLES = (
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "OPENAI_CUSTOM_HEADERS",
    "ANTHROPIC_CUSTOM_HEADERS",
)


@contextmanager
def environment_for(address: str) -> Iterator[None]:
    """Hide the SDKs' variables while a client is made, since it always reads them then."""
    hidden = {}
    for prefix, usual in _SDKS.items():
        is_meant = _base(os.environ.get(f"{prefix}BASE_URL", "").strip() or usual) == _base(address)
        for name in [each for each in os.environ if each.startswith(prefix)]:
            if not (is_meant and name in _HEADER_VARIABLES):
                hidden[name] = os.environ.pop(name)
    try:
        yield
    finally:
        os.environ.update(hidden)


def http_options(address: str) -> dict[str, Any]:
    """A redirect would carry the headers and the conversation to another host."""
    return {"follow_redirects": False, "trust_env": not _is_plain_loopback(address)}


def _base(address: str) -> str:
    return address.rstrip("/").removesuffix("/v1")


def _is_plain_loopback(address: str) -> bool:
    """HTTP_PROXY would be sent a local model's key and conversation, unencrypted."""
    parts = urlsplit(address)
    try:
        is_loopback = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        is_loopback = parts.hostname == "localhost"
    return is_loopback and parts.scheme == "http"
