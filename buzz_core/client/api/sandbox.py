"""Ask an agent's owner, from inside its sandbox, for something outside it."""

import os

from buzz_core.client import signer_link
from buzz_core.client.signer_link import AccessKind, AccessRequest
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput

NO_SANDBOX = "This is not running in an agent's sandbox, so there is nothing to ask for."


async def request_access(http: HttpClient, kind: AccessKind, target: str, why: str) -> str:
    """Wait for the owner, however long that takes, and return the answer in words."""
    if http.identity.signer is None:
        raise InvalidInput(NO_SANDBOX)
    if not target.strip():
        raise InvalidInput("Name the host, path or variable that you need.")
    if kind in (AccessKind.READ, AccessKind.WRITE) and not target.startswith("~"):
        target = os.path.abspath(target)  # noqa: PTH100 (a link in here says nothing of the host)
    body = signer_link.encoded(AccessRequest(kind, target, why))
    return await http.post(signer_link.ACCESS_PATH, body, str)
