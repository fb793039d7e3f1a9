"""The settings and plugins of the owner's editors, which the owner's shell in a task may read.

Their folders also keep undo files, backups and histories, with the text of any file that the owner
has edited. So this names what is taken, and the task's code reads no more.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

_FILES = (".vimrc", ".exrc", ".nanorc", ".emacs", ".emacs.el", ".inputrc", ".terminfo")
_VIM = (
    r"vimrc|.*\.(vim|lua)|lazy-lock\.json|lazyvim\.json|after|autoload|bundle|colors|compiler|doc"
    r"|ftdetect|ftplugin|indent|keymap|lsp|lua|pack|plugged|plugin|queries|snippets|spell|syntax"
)
_EMACS = r".*\.elc?|(config|init)\.org|elpa|elpaca|straight|(site-)?lisp|modules|snippets|themes"
_NANO = r".*nanorc|syntax"
_IN_FOLDERS = {
    **dict.fromkeys((".vim", ".config/vim", ".config/nvim"), _VIM),
    ".local/share/nvim": r"site|lazy|plugged|mason",
    ".config/helix": r".*\.toml|themes|runtime",
    **dict.fromkeys((".nano", ".config/nano"), _NANO),
    **dict.fromkeys((".emacs.d", ".config/emacs"), _EMACS),
}
_PRIVATE = re.compile(r"(?i)secret|private|token|password|credential|auth|history|session|recent")


def names() -> list[str]:
    """Return their paths from the owner's home."""
    found = list(_FILES)
    for folder, wanted in _IN_FOLDERS.items():
        with suppress(OSError):
            listed = (path.name for path in (Path.home() / folder).iterdir())
            taken = (x for x in listed if re.fullmatch(wanted, x) and not _PRIVATE.search(x))
            found += (f"{folder}/{name}" for name in taken)
    return [name for name in found if os.path.lexists(Path.home() / name)]
