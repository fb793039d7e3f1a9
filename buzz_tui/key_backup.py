"""Backing up your secret key, and importing one."""

import os
from pathlib import Path

from buzz_agents.hosting.local_agents import stop_all_agents
from buzz_agents.hosting.own_relay import key_file_of, replace_own_keys
from buzz_core.errors import InvalidInput
from buzz_core.local.keyfile import ensure_keys, read_keys
from buzz_core.nostr import Keys
from buzz_tui import paths
from buzz_tui.context import keys_from_environment


def looks_secret(text: str) -> bool:
    text = text.strip().lower()
    return text.startswith("nsec") or (len(text) >= 8 and set(text) <= set("0123456789abcdef"))


def read_file(name: str) -> Keys:
    if looks_secret(name) and not os.path.lexists(name):  # A message would repeat it.
        raise InvalidInput("Give a file that holds the key, so that it stays out of your history.")
    return read_keys(paths.parse(name))


def back_up(keys: Keys, path: Path) -> str:
    if os.path.lexists(path):
        raise InvalidInput(f"{paths.display(path)} exists already. Give a new file's name.")
    ensure_keys(path, keys)
    return f"Your key is in {paths.display(path)}. Keep a copy off this machine."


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
