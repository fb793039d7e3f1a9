"""Backing up my secret key, and importing one."""

import asyncio
from collections.abc import Awaitable, Callable

from textual import on
from textual.app import ComposeResult
from textual.widgets import Input, Static

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_tui import key_backup, paths
from buzz_tui.screens.common.form import Form, Result, field, focus_on_error, text_input

_BACKUP_NOTE = (
    "Whoever has this key is you, and nobody can replace a lost key or passphrase. "
    "With no passphrase, the file is not encrypted."
)
_RESTORE_NOTE = (
    "A key file's path, or the key itself. Your agents stop. Your present key and its "
    "workspace are kept in former-keys, and importing that key brings them back."
)


class _PassphraseForm(Form[Result]):
    def on_mount(self) -> None:
        self.query(".field > Label").set_styles(width=len("Passphrase") + 1)


class BackupForm(_PassphraseForm[str]):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, keys: Keys) -> None:
        super().__init__("Back up your secret key", "Save", "enter next  ctrl+s save  esc cancel")
        self._own_keys = keys
        self._file = text_input("", f"~/buzz-{keys.npub[:13]}.key")
        self._passphrase = _hidden_input("Leave it empty for a plain file")
        self._again = _hidden_input("")

    def fields(self) -> ComposeResult:
        yield field("File", self._file)
        yield field("Passphrase", self._passphrase)
        yield field("Again", self._again)
        yield Static(_BACKUP_NOTE, classes="note")

    @on(Input.Submitted)
    def _go_on_to_repeat(self, event: Input.Submitted) -> None:
        """Once a problem shows, enter would save from any field."""
        if event.input is self._passphrase:
            event.prevent_default()
            self._again.focus()

    async def submit(self) -> str:
        passphrase = self._passphrase.value
        if passphrase != self._again.value:
            self._passphrase.focus()
            raise InvalidInput("The two passphrases differ. Type them again.")
        with focus_on_error(self._file):
            path = paths.parse(self._file.value)
            return await asyncio.to_thread(key_backup.back_up, self._own_keys, path, passphrase)


class RestoreForm(_PassphraseForm[None]):
    def __init__(self, on_keys: Callable[[Keys], Awaitable[None]]) -> None:
        super().__init__("Import a secret key", "Import", "enter import  esc cancel")
        self._on_keys = on_keys
        self._source = text_input("")
        self._passphrase = _hidden_input("")
        self._passphrase_row = field("Passphrase", self._passphrase)
        self._passphrase_row.display = False

    def fields(self) -> ComposeResult:
        yield field("Key", self._source)
        yield self._passphrase_row
        yield Static(_RESTORE_NOTE, classes="note")

    def on_input_changed(self) -> None:
        self._source.password = key_backup.looks_secret(self._source.value)

    async def submit(self) -> None:
        with focus_on_error(self._source):
            found = key_backup.read_key_or_file(self._source.value)
        if not isinstance(found, Keys):
            with focus_on_error(self._passphrase):
                if not self._passphrase_row.display:
                    self._passphrase_row.display = True
                    raise InvalidInput("That key is encrypted. Type its passphrase.")
                passphrase, self._passphrase.value = self._passphrase.value, ""
                found = await asyncio.to_thread(found.decrypt, passphrase)
        await self._on_keys(found)


def _hidden_input(placeholder: str) -> Input:
    box = text_input(placeholder)
    box.password = True
    return box
