"""Evaluate all the filters of a channel at once, since each of its messages meets all of them.

Most messages look the same to the filters: none of their words, none of their authors, a length
between the same two limits. So a message is reduced to a signature, which holds all that the
filters can see of it, and the verdicts are remembered by signature.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from itertools import groupby
from typing import Any

from buzz_core.conditions import Condition
from buzz_core.conditions.expressions import (
    FUNCTIONS,
    And,
    CallExpression,
    Comparison,
    Constant,
    Expression,
    ExpressionError,
    Not,
    Or,
    Variable,
)
from buzz_core.errors import InvalidInput

Probe = Callable[[Mapping[str, str]], Hashable]
"""Gives one part of a message's signature."""

_MAX_SIGNATURES = 256


class Prefilter:
    def __init__(self, conditions: Sequence[Condition | None]) -> None:
        self._conditions = conditions
        self._blanks = {name: "" for each in conditions if each for name in each.variables}
        self._verdicts: dict[Hashable, Sequence[bool]] = {}
        tests = _Tests()
        for each in filter(None, conditions):
            tests.add(each.expression)
        self._probes = tests.probes()

    def might_hold(self, variables: Mapping[str, str]) -> Sequence[bool]:
        """A condition that fails counts as true, for the caller to report. An absent name is ""."""
        variables = {**self._blanks, **variables}
        signature = tuple([probe(variables) for probe in self._probes])
        verdicts = self._verdicts.get(signature)
        if verdicts is None:
            if len(self._verdicts) >= _MAX_SIGNATURES:
                self._verdicts.clear()
            verdicts = tuple(_might_hold(each, variables) for each in self._conditions)
            self._verdicts[signature] = verdicts
        return verdicts


def _might_hold(condition: Condition | None, variables: Mapping[str, str]) -> bool:
    try:
        return condition is None or condition.holds(variables)
    except InvalidInput:
        return True


class _Tests:
    """The tests that conditions join with &&, || and !, grouped so that one probe answers many."""

    def __init__(self) -> None:
        self._searches: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._limits: defaultdict[Expression, set[Any]] = defaultdict(set)
        self._others: dict[str, Expression] = {}

    def add(self, expression: Expression) -> None:
        match expression:
            case And() | Or() | Not():
                for operand in expression.operands:
                    self.add(operand)
            case CallExpression(function, operands=(Variable(name), Constant(str(part)))) if part:
                self._searches[name].add((function, part))
            case Comparison(("in" | "not in",), operands=(Constant(str(part)), Variable(name))) if (
                part
            ):
                self._searches[name].add(("str_contains", part))
            case Comparison(symbols, operands=operands) if {"in", "not in"}.isdisjoint(symbols):
                if not self._add_limits(operands):
                    self._add_other(expression)
            case _:
                self._add_other(expression)

    def probes(self) -> list[Probe]:
        return [
            *(_search_probe(name, searches) for name, searches in self._searches.items()),
            *(_position_probe(subject, sorted(each)) for subject, each in self._limits.items()),
            *map(_truth_probe, self._others.values()),
        ]

    def _add_limits(self, operands: Sequence[Expression]) -> bool:
        """Take a comparison of one variable with texts, or of its length with numbers."""
        limits = [each.value for each in operands if isinstance(each, Constant)]
        subjects = [each for each in operands if not isinstance(each, Constant)]
        match subjects:
            case [Variable()]:
                is_sortable = all(isinstance(each, str) for each in limits)
            case [CallExpression("str_len", operands=(Variable(),))]:
                is_sortable = not any(isinstance(each, str) for each in limits)
            case _:
                is_sortable = False
        if is_sortable:
            self._limits[subjects[0]].update(limits)
        return is_sortable

    def _add_other(self, expression: Expression) -> None:
        # By repr, since x / 2 and x / 2.0 are equal as trees.
        self._others[repr(expression)] = expression


def _search_probe(name: str, searches: Collection[tuple[str, str]]) -> Probe:
    """One regular expression rules out every search, in a text that has none of the parts."""
    tests = [(FUNCTIONS[function][1], part) for function, part in searches]
    # Grouped by first letter, or the search would try every part at every place.
    groups = (
        f"{re.escape(first)}(?:{'|'.join(re.escape(part[1:]) for part in group)})"
        for first, group in groupby(sorted({part for _, part in searches}), lambda part: part[0])
    )
    find_any = re.compile("|".join(groups)).search

    def probe(variables: Mapping[str, str]) -> Hashable:
        text = variables[name]
        if not find_any(text):
            return None
        return tuple([test for test in tests if test[1] in text and test[0](text, test[1])])

    return probe


def _position_probe(subject: Expression, limits: Sequence[Any]) -> Probe:
    """Values that are at the same limit, or between the same two, compare alike with all."""

    def probe(variables: Mapping[str, str]) -> Hashable:
        value = subject.evaluate(variables)
        return bisect_left(limits, value) + bisect_right(limits, value)

    return probe


def _truth_probe(expression: Expression) -> Probe:
    def probe(variables: Mapping[str, str]) -> Hashable:
        try:
            return bool(expression.evaluate(variables))
        except ExpressionError:
            return None

    return probe
