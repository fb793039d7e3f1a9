"""The team that a router chooses among."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.stores import Document
from buzz_core.personas.model import Persona
from buzz_core.personas.project import loader

_ROUTED_BY = (
    *("id", "name", "description", "role", "domain", "subdomain", "expertise", "intents", "topics"),
    *("path_globs", "excludes", "receives_from", "delegates_to", "engram_mode"),
)


class RoutingTeam(Document):
    team: list[Persona]

    @classmethod
    def of(cls, team: Iterable[Persona]) -> Self:
        """Only what routing reads is kept, so no prompt, secret or memory is copied."""
        return cls([Persona(**{name: getattr(x, name) for name in _ROUTED_BY}) for x in team])


def read(path: Path) -> list[Persona]:
    """`path` is a project's folder, or a saved `RoutingTeam`."""
    if loader.has_specs(path):
        found = loader.load(path)
        if found.problems:
            raise InvalidInput(str(found.problems[0]))
        return found.members()
    if path.is_dir() or (saved := RoutingTeam.load(path)) is None:
        raise NotFound(f"{path} holds no team. Give a folder that has .agent-teams/ in it.")
    return saved.team
