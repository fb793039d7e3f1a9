"""Rule out many conditions at once, since each message in a channel meets all of its filters."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from itertools import groupby

from buzz_core.conditions import FUNCTIONS, Condition

_MAX_NODES = 150  # So that no tree is too deep to copy.
_PLAIN = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.Name, ast.Load, ast.Constant),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)


class Prefilter:
    """The conditions become one function. It is a hint: `Condition.holds` has the last word."""

    def __init__(self, conditions: Sequence[Condition | None]) -> None:
        plain = [x.tree if x and _is_plain(x.tree) else ast.Constant(True) for x in conditions]
        verdicts = ast.Tuple([*map(deepcopy, plain)], ast.Load())
        names = {x.id for x in ast.walk(verdicts) if isinstance(x, ast.Name)} - {*FUNCTIONS}
        shared = _SharedWork()
        body = shared.visit(verdicts)
        inputs: dict[str, tuple[str, Callable[[str], object]]] = {
            **{name: (name, str) for name in names},
            **{f"_length_{name}": (name, FUNCTIONS["str_len"]) for name in shared.measured},
            **{f"_heard_{name}": (name, _finder(parts)) for name, parts in shared.sought.items()},
        }
        parameters = ast.arguments([], [*map(ast.arg, inputs)], None, [], [], None, [])
        function = ast.fix_missing_locations(ast.Expression(ast.Lambda(parameters, body)))
        self._test: Callable[..., Sequence[object]] = eval(
            compile(function, "<conditions>", "eval"), {"__builtins__": FUNCTIONS}
        )
        self._inputs = list(inputs.values())
        self._all = (True,) * len(conditions)

    def might_hold(self, names: Mapping[str, str]) -> Sequence[object]:
        """Return something true for each condition that may hold. An absent name is empty."""
        try:
            return self._test(*[derive(names.get(name, "")) for name, derive in self._inputs])
        except (TypeError, AttributeError):
            return self._all


class _SharedWork(ast.NodeTransformer):
    """Each text is measured once, and searched once for all the words that anyone looks for."""

    def __init__(self) -> None:
        self.measured: set[str] = set()
        self.sought: defaultdict[str, set[str]] = defaultdict(set)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("str_len"), [ast.Name(name)]):
                self.measured.add(name)
                return ast.Name(f"_length_{name}", ast.Load())
            case ast.Call(_, [ast.Name(name), ast.Constant(str(part))]) if part:
                self.sought[name].add(part)
                return ast.BoolOp(ast.And(), [ast.Name(f"_heard_{name}", ast.Load()), node])
        return node


def _finder(parts: Collection[str]) -> Callable[[str], bool]:
    """Grouped by first letter, or the search would try every part at every place."""
    groups = (
        f"{re.escape(first)}(?:{'|'.join(re.escape(part[1:]) for part in group)})"
        for first, group in groupby(sorted(parts), lambda part: part[0])
    )
    search = re.compile("|".join(groups)).search
    return lambda text: search(text) is not None


def _is_plain(tree: ast.expr) -> bool:
    """Only comparisons and our functions run unguarded: arithmetic could take any time or space."""
    nodes = list(ast.walk(tree))
    return len(nodes) <= _MAX_NODES and all(
        isinstance(x.func, ast.Name) and x.func.id in FUNCTIONS
        if isinstance(x, ast.Call)
        else isinstance(x, _PLAIN)
        for x in nodes
    )
