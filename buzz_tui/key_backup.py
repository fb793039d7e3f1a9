"""Backing up your secret key, and importing one."""

import os
import sys
from pathlib import Path

import click

from buzz_agents.hosting.local_agents import stop_all_agents
from buzz_agents.hosting.own_relay import key_file_of, replace_own_keys
from buzz_core.errors import InvalidInput
from buzz_core.local.files import write_private
from buzz_core.local.keyfile import read_keys, read_plain_or_encrypted
from buzz_core.nostr import Keys, nip49
from buzz_tui import paths
from buzz_tui.context import keys_from_environment


def looks_secret(text: str) -> bool:
    text = text.strip().lower()
    is_hex = len(text) >= 8 and set(text) <= set("0123456789abcdef")
    return is_hex or text.startswith("nsec") or nip49.is_encrypted(text)


def read_file(name: str) -> Keys:
    """For the command line: an encrypted file's passphrase is asked for there."""
    if looks_secret(name) and not os.path.lexists(name):  # A message would repeat it.
        raise InvalidInput("Give a file that holds the key, so that it stays out of your history.")
    found = read_plain_or_encrypted(paths.parse(name))
    return found if isinstance(found, Keys) else found.decrypt(_ask_for_passphrase())


def read_key_or_file(text: str) -> Keys | nip49.Encrypted:
    if looks_secret(text):
        return nip49.parse_any(text)
    return read_plain_or_encrypted(paths.parse(text))


def _ask_for_passphrase() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Passphrase", hide_input=True, err=True))
    if not (line := sys.stdin.buffer.readline()):
        raise InvalidInput(
            "That key is encrypted, and no passphrase came. Run this in a terminal, or give "
            "the passphrase on standard input."
        )
    try:
        return line.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InvalidInput("The passphrase is not UTF-8 text. Convert it, and try again.") from None


def back_up(keys: Keys, path: Path, passphrase: str) -> str:
    """With a passphrase this is slow. An empty one gives a plain file."""
    line = nip49.encrypt(keys, passphrase) if passphrase else keys.nsec
    if os.path.lexists(path):
        raise InvalidInput(f"{paths.display(path)} exists already. Give a new file's name.")
    write_private(path, f"{line}\n".encode(), overwrite=False)
    state = "under your passphrase" if passphrase else "not encrypted"
    return f"Your key is in {paths.display(path)}, {state}. Keep a copy off this machine."


def restore(home: Path, keys: Keys) -> str:
    if keys_from_environment():
        raise InvalidInput(
            "BUZZ_PRIVATE_KEY or BUZZ_PRIVATE_KEY_FILE would still decide who you are. Unset it."
        )
    if key_file_of(home).exists() and read_keys(key_file_of(home)).public == keys.public:
        raise InvalidInput("That is your key already.")
    stop_all_agents(home)
    former = replace_own_keys(home, keys)
    kept = f" Your former key and its workspace are in {paths.display(former)}." if former else ""
    return f"You are now {keys.npub}.{kept}"
