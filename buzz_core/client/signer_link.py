"""The way from an agent's sandbox, which holds no key, to the signer in its harness."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Self, TypeVar

import msgspec

from buzz_core import errors, json_text
from buzz_core.errors import Busy, BuzzError, InvalidInput, Unreachable
from buzz_core.nostr import Event, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import HexId

T = TypeVar("T")

URL_VARIABLE = "BUZZ_SIGNER_URL"
AGENT_VARIABLE = "BUZZ_AGENT_NPUB"
"""The agent's public key. Codex can hide a variable that has KEY in its name."""

SIGN_PATH = "/signer/sign"
MEMORY_ADDRESS_PATH = "/signer/memory/address"
MEMORY_ENCRYPT_PATH = "/signer/memory/encrypt"
MEMORY_DECRYPT_PATH = "/signer/memory/decrypt"
DRAFT_PATH = "/signer/draft"
ACCESS_PATH = "/signer/access"
WITHIN_PATH = "/signer/within"

GONE = (
    "Cannot reach this agent's signer: its harness has stopped, or has closed this sandbox. "
    "Try again in a new turn."
)

_URL = re.compile(r"http://127\.0\.0\.1:([1-9]\d{0,4})/([\w-]{16,128})", re.ASCII)
_ANSWER_SECONDS = 60


class SignRequest(msgspec.Struct, frozen=True):
    template: Template
    attested: bool


class MemoryRequest(msgspec.Struct, frozen=True):
    agent: HexId
    owner: HexId
    slug: str = ""
    text: str | None = None
    event: Event | None = None


class AccessKind(StrEnum):
    HOST = "host"
    READ = "read"
    WRITE = "write"
    VARIABLE = "variable"


class AccessRequest(msgspec.Struct, frozen=True):
    kind: AccessKind
    target: Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]
    why: Annotated[str, msgspec.Meta(max_length=2000)] = ""


class SignerFailure(msgspec.Struct, frozen=True):
    """An error on its way out of the signer, to be raised again as the same class."""

    error: str
    classes: list[str]
    """Its class and those above it, by name."""
    retry_seconds: float = 0

    @classmethod
    def of(cls, error: BuzzError) -> Self:
        classes = [each.__name__ for each in type(error).__mro__ if issubclass(each, BuzzError)]
        return cls(str(error), classes, error.retry_seconds if isinstance(error, Busy) else 0)

    def as_error(self, *others: type[BuzzError]) -> BuzzError:
        """`others` are the classes to know besides those in `errors`."""
        usual = (each for each in vars(errors).values() if isinstance(each, type))
        known = {each.__name__: each for each in (*usual, *others)}
        class_: type[BuzzError] = next(filter(None, map(known.get, self.classes)), BuzzError)
        return Busy(self.error, self.retry_seconds) if class_ is Busy else class_(self.error)


@dataclass(frozen=True)
class SignerLink:
    port: int
    token: str = field(repr=False)
    """It travels only in a header, since git shows a URL in arguments, errors and commits."""

    @classmethod
    def parse(cls, url: str) -> Self:
        found = _URL.fullmatch(url)
        if not found or int(found[1]) >= 2**16:
            raise InvalidInput(f"{URL_VARIABLE} is malformed. Leave it as the harness set it.")
        return cls(int(found[1]), found[2])

    @property
    def address(self) -> RelayAddress:
        return RelayAddress("127.0.0.1", self.port)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.token}"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def git_settings(self, relay: RelayAddress) -> list[tuple[str, str]]:
        """Send git here, by whichever name a clone knows the relay. Never store these."""
        here = self.address.http
        hosts = ("127.0.0.1", "localhost", "::1") if relay.is_localhost else (relay.host,)
        names = [replace(relay, host=host) for host in hosts]
        # A clone may be from before the relay had TLS.
        names += [replace(name, secure=False) for name in names if name.secure]
        return [
            # The longest prefix wins, so these outrank the rewriting that a clone stores for a pin.
            *((f"url.{here}/git/.insteadOf", f"{name.http}/git/") for name in names),
            (f"http.{here}.extraHeader", ""),  # An empty value drops earlier ones.
            (f"http.{here}.extraHeader", f"Authorization: Bearer {self.token}"),
            (f"http.{here}.proxy", ""),
            (f"http.{here}.followRedirects", "false"),
            (f"http.{here}.lowSpeedLimit", "0"),  # A push waits for the owner.
            (f"credential.{here}.helper", ""),
        ]

    def call(self, path: str, request: object, shape: type[T]) -> T:
        """Make a short call. It blocks, since signing is not async anywhere."""
        import http.client  # Late: only a sandbox needs it.

        connection = http.client.HTTPConnection("127.0.0.1", self.port, _ANSWER_SECONDS)
        try:
            connection.request("POST", path, encoded(request), self.headers)
            response = connection.getresponse()
            answer = response.read()
            if response.status == 200:
                return msgspec.json.decode(answer, type=shape)
        except (OSError, http.client.HTTPException, *json_text.ERRORS):
            raise Unreachable(GONE) from None
        finally:
            connection.close()
        failure = json_text.decode_or_none(answer, SignerFailure)
        raise failure.as_error() if failure else Unreachable(GONE)


def encoded(request: object) -> bytes:
    try:
        return msgspec.json.encode(request)
    except UnicodeEncodeError:
        raise InvalidInput("The text is not valid UTF-8. Convert it and try again.") from None
