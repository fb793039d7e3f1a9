"""The optional packages that sound and speech need, and their installation."""

import asyncio
import importlib.util
import re
import shutil
import sys
from importlib import metadata

from buzz_core.errors import BuzzError
from buzz_core.text import one_line

MISSING = "Huddles need the extra “speech”. Install it with: buzz huddles install"

_MARKER = re.compile(r"""\s*;\s*extra == ['"]speech['"]$""")
_NAME = re.compile(r"[\w.-]+")


def requirements() -> list[str]:
    return [_MARKER.sub("", x) for x in metadata.requires("buzz-tui") or () if _MARKER.search(x)]


def is_installed() -> bool:
    importlib.invalidate_caches()
    names = (_NAME.findall(each)[0] for each in requirements())
    return all(any(metadata.distributions(name=name)) for name in names)


async def install() -> None:
    """Add it to the environment that this program runs in. One that uv made has no pip."""
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-P", "-m", "pip", "install", "--disable-pip-version-check"]
    elif uv := shutil.which("uv"):
        command = [uv, "--no-config", "pip", "install", "--python", sys.executable]
    else:
        raise BuzzError("Neither pip nor uv is here. Install buzz-tui again, with [speech].")
    process = await asyncio.create_subprocess_exec(
        *(*command, "--quiet", *requirements()),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    _, printed = await process.communicate()
    if process.returncode:
        lines = printed.decode(errors="replace").splitlines()
        cause = next((x for x in lines if x.lower().startswith("error")), " ".join(lines))
        raise BuzzError(f"Speech could not be installed. The installer says: {one_line(cause)}")
