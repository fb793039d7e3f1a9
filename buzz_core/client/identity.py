"""Who a client is: a key and, for an agent, its owner's attestation."""

from dataclasses import dataclass
from typing import Self

from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import Event, Keys, Template
from buzz_core.nostr.nipoa import Attestation


@dataclass(frozen=True)
class Identity:
    keys: Keys
    attestation: Attestation | None = None

    @classmethod
    def with_auth_tag(cls, keys: Keys, auth_tag: str | None) -> Self:
        try:
            return cls(keys, Attestation.from_json(auth_tag, keys.public) if auth_tag else None)
        except InvalidInput as problem:
            raise InvalidKey(f"BUZZ_AUTH_TAG is not usable. {problem}") from None

    @property
    def key(self) -> str:
        return self.keys.public

    def refuse_own_secret(self, text: str) -> None:
        if self.keys.secret_is_in(text):
            raise InvalidInput("That text holds your secret key, so it was not sent. Take it out.")

    def sign(self, template: Template) -> Event:
        self.refuse_own_secret(" ".join([template.content, *map(" ".join, template.tags)]))
        if self.attestation:
            template = template.with_tags(self.attestation.tag)
        return template.sign(self.keys)
