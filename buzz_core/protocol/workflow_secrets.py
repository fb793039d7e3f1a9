"""A workflow's secrets on the wire. The relay obeys these commands, and does not store them."""

import re

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Keys, Template, nip44
from buzz_core.nostr.event import HexId
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.workflows import Workflow

MAX_BYTES = 4096
MAX_SECRETS = 50

_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_MAX_ENCRYPTED_CHARACTERS = 4 * MAX_BYTES


class EncryptedSecret(msgspec.Struct, frozen=True):
    """A value encrypted with a one-time key, so that not even its author can decrypt it."""

    relay: HexId
    sender: HexId
    payload: str

    @classmethod
    def of(cls, value: str, name: str, workflow: Workflow, relay_key: str) -> "EncryptedSecret":
        once = Keys.generate()
        text = _prefix(name, workflow) + checked_value(value)
        payload = nip44.encrypt(text, nip44.conversation_key(once, relay_key))
        return cls(relay_key, once.public, payload)

    @classmethod
    def parse(cls, command: Event) -> "EncryptedSecret":
        try:
            if len(command.content) <= _MAX_ENCRYPTED_CHARACTERS:
                secret = msgspec.json.decode(command.content, type=cls)
                if nip44.looks_encrypted(secret.payload):
                    return secret
        except (msgspec.DecodeError, RecursionError):
            pass
        raise InvalidInput("a secret's value must be encrypted to the relay's key")

    def decrypt(self, name: str, workflow: Workflow, relay_keys: Keys) -> str:
        text = nip44.decrypt(self.payload, nip44.conversation_key(relay_keys, self.sender))
        if not text.startswith(prefix := _prefix(name, workflow)):
            raise InvalidInput("It was set for another workflow or name.")
        return checked_value(text.removeprefix(prefix))


class SecretInfo(msgspec.Struct, frozen=True):
    name: str
    usable: bool
    """False if it was encrypted to another relay's key."""


class _Answer(msgspec.Struct):
    secrets: list[SecretInfo]


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput("A secret's name is 1 to 64 letters, digits or underscores.")
    return name


def checked_value(value: str) -> str:
    if not value.strip():
        raise InvalidInput("The secret's value is empty. Give it one.")
    if len(value.encode(errors="replace")) > MAX_BYTES:
        raise InvalidInput(f"A secret is at most {MAX_BYTES:,} bytes.")
    if _CONTROLS.search(value) or value.encode(errors="replace").decode() != value:
        raise InvalidInput("The secret's value is not plain UTF-8 text. Copy it again.")
    return value


def put(id_: str, name: str, secret: EncryptedSecret) -> Template:
    content = msgspec.json.encode(secret).decode()
    return tags.stamped(Kind.WORKFLOW_SECRET, content, ("d", id_), ("set", checked_name(name)))


def delete(id_: str, name: str) -> Template:
    return tags.stamped(Kind.WORKFLOW_SECRET, "", ("d", id_), ("delete", checked_name(name)))


def replace_webhook(id_: str) -> Template:
    """The relay answers with the new `webhook_secret`, as it does to a webhook's first save."""
    return tags.stamped(Kind.WORKFLOW_SECRET, "", ("d", id_), ("replace", "webhook"))


def list_(id_: str) -> Template:
    return tags.stamped(Kind.WORKFLOW_SECRET, "", ("d", id_))


def listed_in(response: str) -> list[SecretInfo]:
    """The relay answers `put`, `delete` and `list_` with the secrets that the workflow now has."""
    try:
        return msgspec.json.decode(response.removeprefix("response:"), type=_Answer).secrets
    except (msgspec.DecodeError, RecursionError):
        raise InvalidInput("The relay's list of secrets cannot be read.") from None


def _prefix(name: str, workflow: Workflow) -> str:
    """Encrypted with the value, so that a copy from an export is of no use in another workflow."""
    return f"{workflow.author}:{workflow.id}:{name}:"
