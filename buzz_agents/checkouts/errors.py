"""Errors are posted in a task's thread, so they name no path of this machine."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from buzz_core.errors import BuzzError, StorageError
from buzz_core.local.git import GitFailed


@contextmanager
def explaining(action: str, names: Mapping[Path, str]) -> Iterator[None]:
    """`names` has what to call each path."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space" if is_full else "Check the project and BUZZ_HOME"
        raise StorageError(f"Cannot {action}: {error.strerror}. {remedy}, and try again.") from None
    except BuzzError as error:
        text = f"Cannot {action}. {error}" if isinstance(error, GitFailed) else str(error)
        every = {**names, **({Path.home(): "~"} if Path.home().name else {})}
        for path in sorted(every, key=lambda x: -len(x.parts)):
            text = text.replace(str(path), every[path])
        error.args = (text,)
        raise
