"""The relay client with which an MCP server acts as its agent, from the harness's variables."""

import os

from buzz_core.client.identity import Identity, has_signer, through_signer
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotAdmitted
from buzz_core.local import pins
from buzz_core.local.files import home
from buzz_core.local.keyfile import given_keys


def http_client_from_environment() -> HttpClient:
    if has_signer():
        return HttpClient(*through_signer())
    keys = given_keys(None, os.environ.get("BUZZ_PRIVATE_KEY_FILE"))
    if keys is None:
        raise NotAdmitted("This server has no key for the relay. Set BUZZ_PRIVATE_KEY_FILE.")
    identity = Identity.with_auth_tag(keys, os.environ.get("BUZZ_AUTH_TAG"))
    relay = pins.resolve(os.environ.get("BUZZ_RELAY_URL", ""), home())
    return HttpClient(relay, identity)
