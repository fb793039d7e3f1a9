"""fetch_python.py FOLDER CACHE: install conda-forge's Python 3.13, for `fetch-python.sh`."""

import asyncio
import sys
from pathlib import Path

import rattler


async def fetch(folder: Path, cache: Path) -> None:
    packages = await rattler.solve(
        ["conda-forge"],
        ["python 3.13.*"],
        gateway=rattler.Gateway(cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, folder, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(*map(Path, sys.argv[1:])))
    except Exception as error:  # Rattler's errors have no common base.
        sys.exit(str(error))
