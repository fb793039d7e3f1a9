"""Finish the watch over host files that a killed harness left, at the next start."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

import msgspec

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.sandbox.host_files import FilesAtStart, HostFiles
from buzz_agents.sandbox.layout import Access, Layout

log = logging.getLogger(__name__)

_FILE = "at-work.json"


class RenamedFile(NamedTuple):
    path: Path
    new: Path


class HostFilesRecord:
    """It is on disk only while a sandbox may have made a file that no check has seen."""

    def __init__(self, run_folder: Path, watched: list[HostFiles]) -> None:
        self._path, self._watched = run_folder / _FILE, watched
        self._is_on_disk = False

    def keep(self, is_needed: bool) -> None:
        if not self._watched or is_needed == self._is_on_disk:
            return
        self._is_on_disk = is_needed
        try:
            if is_needed:
                # Unlike msgspec, `json` can hold a file name that is not UTF-8.
                fields = [msgspec.structs.asdict(each.at_start) for each in self._watched]
                self._path.write_text(json.dumps(fields))
            else:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("Could not write %s: %s", self._path, error.strerror)


def finish(config: HarnessConfig) -> list[RenamedFile]:
    """Call once the earlier run's processes have ended, and before its run folder is removed."""
    renamed = []
    for start in _left_in(config.run_folder):
        layout, folder = Layout(), Path(start.folder)
        if config.sandbox is None or not layout.allow(folder, Access.WRITE):
            continue
        files = HostFiles(folder, layout, config.sandbox, [*map(Path, start.granted)], start)
        for path in files.unprotected(is_thorough=False):
            try:
                renamed.append(RenamedFile(path, files.set_aside(path)))
                log.warning("Renamed %s, which came after its last run had begun a turn.", path)
            except OSError as error:
                log.error("Could not rename %s, which your machine may run: %s", path, error)
    return renamed


def _left_in(run_folder: Path) -> list[FilesAtStart]:
    found = []
    for record in run_folder.glob(f"*/{_FILE}"):
        try:
            found += [FilesAtStart(**each) for each in json.loads(record.read_bytes())]
        except (OSError, ValueError, TypeError):
            log.warning("Cannot tell which files its last run made, since %s is damaged.", record)
    return found
