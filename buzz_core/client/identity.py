"""Who a client is: a key and, for an agent, its owner's attestation."""

import os
from dataclasses import dataclass, replace
from typing import Self

from buzz_core.client import signer_link
from buzz_core.client.signer_link import SignerLink, SignRequest
from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import Event, Keys, Template, parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.nipoa import Attestation

_NO_SECRET = "This needs the agent's secret key, which stays outside its sandbox. Ask its owner."


class _PublicOnly(Keys):
    """Keys whose secret is with another process."""

    def __init__(self, public: str) -> None:
        self.public = public

    @property
    def nsec(self) -> str:
        raise InvalidKey(_NO_SECRET)

    def secret_is_in(self, text: str) -> bool:
        return False  # The signer looks.

    def sign(self, digest: bytes) -> str:
        raise InvalidKey(_NO_SECRET)

    def shared_secret(self, public_key: str) -> bytes:
        raise InvalidKey(_NO_SECRET)


@dataclass(frozen=True)
class Identity:
    keys: Keys
    attestation: Attestation | None = None
    signer: SignerLink | None = None
    """In a sandbox: what signs, and carries every request to the relay."""

    @classmethod
    def with_auth_tag(cls, keys: Keys, auth_tag: str | None) -> Self:
        try:
            return cls(keys, Attestation.from_json(auth_tag, keys.public) if auth_tag else None)
        except InvalidInput as problem:
            raise InvalidKey(f"BUZZ_AUTH_TAG is not usable. {problem}") from None

    @classmethod
    def without_secret(cls, key: str) -> Self:
        return cls(_PublicOnly(key))

    @property
    def key(self) -> str:
        return self.keys.public

    def refuse_own_secret(self, text: str) -> None:
        if self.keys.secret_is_in(text):
            raise InvalidInput("That text holds your secret key, so it was not sent. Take it out.")

    def sign(self, template: Template, *, attested: bool = True) -> Event:
        if self.signer:
            return self.signer.call(signer_link.SIGN_PATH, SignRequest(template, attested), Event)
        self.refuse_own_secret(" ".join([template.content, *map(" ".join, template.tags)]))
        if attested and self.attestation:
            template = template.with_tags(self.attestation.tag)
        return template.sign(self.keys)


def has_signer() -> bool:
    return bool(os.environ.get(signer_link.URL_VARIABLE))


def through_signer() -> tuple[RelayAddress, Identity]:
    """Return the relay and the agent that a harness has named in its sandbox's variables."""
    signer = SignerLink.parse(os.environ.get(signer_link.URL_VARIABLE, ""))
    try:
        keys = _PublicOnly(parse_public_key(os.environ.get(signer_link.AGENT_VARIABLE, "")))
    except InvalidKey:
        raise InvalidKey(
            f"{signer_link.AGENT_VARIABLE} names no agent. Leave it as the harness set it."
        ) from None
    identity = Identity.with_auth_tag(keys, os.environ.get("BUZZ_AUTH_TAG"))
    relay = RelayAddress.parse(os.environ.get("BUZZ_RELAY_URL", ""))
    return relay, replace(identity, signer=signer)
