"""Hand a command to the `preloaded` process of the sandbox that it runs in.

Every `buzz` in a sandbox waits for this module, so it imports only what Python has built in.
"""

import _socket
import os
import sys
from _blake2 import blake2s

WILL_RUN, GO = b"+", b"g"

_SIGNER = "BUZZ_SIGNER_URL"
_VARIABLES = (_SIGNER, "BUZZ_AGENT_NPUB", "BUZZ_RELAY_URL", "BUZZ_AUTH_TAG", "TZ")
"""All that the commands of that process read."""
_ANSWER_SECONDS = 5
_ENDED = (
    '{"error":"error","message":"Something ended this command, and it may have taken effect. '
    'Look before you repeat it.","retryable":false}'
)


def address() -> bytes:
    """It is no file, and exists only in one network namespace. Nobody outside can guess it."""
    return b"\0buzz-" + _digest(b"address")


def password() -> bytes:
    return _digest(b"password")


def _digest(purpose: bytes) -> bytes:
    """The same only for two processes of one install, with one signer and the same settings."""
    settings = [__file__, sys.getfilesystemencoding(), sys.stderr.encoding]
    settings += [os.environ.get(name, "") for name in _VARIABLES]
    return blake2s(os.fsencode("\0".join(settings)), person=purpose).hexdigest().encode()


def run(arguments: list[str]) -> int | None:
    """Return the exit code, or `None` if nothing was done and the caller must run the command."""
    if not (os.environ.get(_SIGNER) and sys.stdin and sys.stdout and sys.stderr):
        return None
    link = _socket.socket(_socket.AF_UNIX)
    try:
        if not _is_taken(link, arguments):
            return None
        try:
            code = link.recv(1)
        except OSError:
            code = b""
        if not code:
            print(_ENDED, file=sys.stderr)
        return code[0] if code else 4
    except KeyboardInterrupt:
        return 130
    finally:
        link.close()  # This ends the command, if it still runs.


def _is_taken(link: _socket.socket, arguments: list[str]) -> bool:
    request = b"\0".join([password(), *map(os.fsencode, arguments)])
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    try:
        link.settimeout(_ANSWER_SECONDS)
        link.connect(address())
        link.sendmsg(
            [len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)]
        )
        link.sendall(request)
        if link.recv(1) != WILL_RUN:
            return False
        link.settimeout(None)
        link.send(GO)  # Or one that answered too late would run it as well.
    except OSError:
        return False
    return True
