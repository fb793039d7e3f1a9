"""The team that a router chooses among."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.stores import Document
from buzz_core.personas.model import AGGREGATOR, ORCHESTRATOR, ROUTER, WORKER, Persona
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


def within_reach(team: Sequence[Persona], allowed: Collection[str]) -> list[Persona]:
    """Keep those whom a router may give jobs to, and the workers of an orchestrator among them.

    Such a worker is still scored, and its orchestrator gets the job.
    """
    direct = [x for x in team if not allowed or x.id in allowed or x.role in (ROUTER, AGGREGATOR)]
    leads = [x for x in direct if x.role == ORCHESTRATOR]
    found = []
    for each in team:
        if each in direct:
            found.append(each)
        elif each.role == WORKER and (above := [x.id for x in leads if _is_under(each, x)]):
            found.append(replace(each, receives_from=above, engram_mode="default"))
    return found


def _is_under(worker: Persona, lead: Persona) -> bool:
    if lead.delegates_to:
        return not {worker.id, WORKER}.isdisjoint(lead.delegates_to)
    return not {lead.id, ORCHESTRATOR}.isdisjoint(worker.receives_from)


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
