"""Find cycles of delegation, and the line that closes each.

Only `delegates_to` counts. `receives_from` and `escalates_to` point the other way.
"""

import graphlib
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from buzz_core.personas.formats import spec
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem

_FIELD = "delegates_to"
_SHOWN_AT_EACH_END = 4


@dataclass(frozen=True)
class Handoffs:
    """The agents that one agent may delegate to, according to one file."""

    agent: str
    to: Sequence[str]
    reader: Callable[[], FieldReader]
    """Reads that file again, which is needed only to find the line of a cycle."""

    def problem(self, cycle: list[str]) -> FileProblem:
        """`cycle` starts with this agent."""
        reader, shown = self.reader(), [*cycle, cycle[0]]
        if len(shown) > 3 * _SHOWN_AT_EACH_END:
            shown[_SHOWN_AT_EACH_END:-_SHOWN_AT_EACH_END] = ["…"]
        reason = f"Delegation goes in a circle: {' → '.join(shown)}. Take one step out."
        for path in spec.PATHS[_FIELD].split():
            listed = [x.lower() for x in reader.take(path, spec.CONVERTERS[_FIELD]) or ()]
            if shown[1] in listed:
                line = reader.problem(f"{path}.{listed.index(shown[1])}", reason).line
                return FileProblem(reader.file, reason, line, reader.problem(path, reason).field)
        return FileProblem(reader.file, reason)


class DelegationGraph:
    """Of the handoffs that make a cycle, the last given is blamed."""

    def __init__(self, handoffs: Iterable[Handoffs]) -> None:
        self._handoffs = list(handoffs)
        self._steps: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for number, each in enumerate(self._handoffs):
            for id_ in each.to:
                self._steps[each.agent].setdefault(id_.lower(), number)

    def problems(self) -> Iterator[FileProblem]:
        """One for each cycle that shares no agent with an earlier one."""
        left = dict(self._steps)
        while True:
            try:
                graphlib.TopologicalSorter(left).prepare()
                return
            except graphlib.CycleError as error:
                cycle = error.args[1][:0:-1]  # It comes backwards, with one agent at both ends.
            yield self._problem_for(cycle)
            for id_ in cycle:
                del left[id_]

    def problem_of(self, agent: str) -> FileProblem | None:
        """The shortest cycle that leads from this agent back to it."""
        chains, seen = deque([[agent]]), set()
        while chains:
            chain = chains.popleft()
            for id_ in self._steps.get(chain[-1], ()):
                if id_ == agent:
                    return self._problem_for(chain)
                if id_ not in seen:
                    seen.add(id_)
                    chains.append([*chain, id_])
        return None

    def _problem_for(self, cycle: list[str]) -> FileProblem:
        sources = [self._steps[a][b] for a, b in itertools.pairwise([*cycle, cycle[0]])]
        last = max(sources)
        start = sources.index(last)
        return self._handoffs[last].problem(cycle[start:] + cycle[:start])
