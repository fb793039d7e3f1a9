"""The tree of a parsed condition, and how each node is evaluated.

Arithmetic is evalexpr's. Comparisons and logic accept more than evalexpr does, because stored
workflows rely on it: see "Conditions" in docs/workflows.md.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

Variables = Mapping[str, Any]

_INTEGERS = range(-(2**63), 2**63)
_MAX_JOINED_CHARACTERS = 2**20

# By name, how many texts each takes, and its code.
FUNCTIONS: dict[str, tuple[int, Callable[..., object]]] = {
    "str_contains": (2, str.__contains__),
    "str_starts_with": (2, str.startswith),
    "str_ends_with": (2, str.endswith),
    "str_len": (1, lambda text: len(str.encode(text, errors="surrogatepass"))),
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda part, text: part in text,
    "not in": lambda part, text: part not in text,
}


class ExpressionError(Exception):
    """Its message completes the sentence "The condition cannot be used: …"."""


class Expression(msgspec.Struct, frozen=True, kw_only=True):
    operands: tuple["Expression", ...] = ()

    def evaluate(self, variables: Variables) -> Any:
        raise NotImplementedError


class Constant(Expression, frozen=True):
    value: str | int | float | bool

    def evaluate(self, variables: Variables) -> Any:
        return self.value


class Variable(Expression, frozen=True):
    name: str

    def evaluate(self, variables: Variables) -> Any:
        return variables[self.name]


class CallExpression(Expression, frozen=True):
    name: str

    def evaluate(self, variables: Variables) -> Any:
        arguments = [each.evaluate(variables) for each in self.operands]
        try:
            return FUNCTIONS[self.name][1](*arguments)
        except TypeError:
            raise ExpressionError(f"{self.name} takes text") from None


class Not(Expression, frozen=True):
    def evaluate(self, variables: Variables) -> Any:
        return not self.operands[0].evaluate(variables)


class And(Expression, frozen=True):
    def evaluate(self, variables: Variables) -> Any:
        for each in self.operands:
            if not (value := each.evaluate(variables)):
                break
        return value


class Or(Expression, frozen=True):
    def evaluate(self, variables: Variables) -> Any:
        for each in self.operands:
            if value := each.evaluate(variables):
                break
        return value


class Comparison(Expression, frozen=True):
    """With several symbols it is a chain: `1 < x < 5` is `1 < x && x < 5`."""

    symbols: tuple[str, ...]

    def evaluate(self, variables: Variables) -> Any:
        left = self.operands[0].evaluate(variables)
        for place, symbol in enumerate(self.symbols, 1):
            right = self.operands[place].evaluate(variables)
            try:
                if not _COMPARISONS[symbol](left, right):
                    return False
            except TypeError:
                raise ExpressionError(f"the two sides of {symbol} have the wrong types") from None
            left = right
        return True


class Arithmetic(Expression, frozen=True):
    symbol: str

    def evaluate(self, variables: Variables) -> Any:
        left = self.operands[0].evaluate(variables)
        right = self.operands[1].evaluate(variables)
        if self.symbol == "+" and isinstance(left, str) and isinstance(right, str):
            if len(left) + len(right) > _MAX_JOINED_CHARACTERS:
                raise ExpressionError("+ makes a text of over 1 MiB")
            return left + right
        if type(left) not in (int, float) or type(right) not in (int, float):
            raise ExpressionError(f"{self.symbol} takes numbers")
        try:
            result = _ARITHMETIC[self.symbol](left, right)
            if result in _INTEGERS if isinstance(result, int) else math.isfinite(result):
                return result
        except (ArithmeticError, ValueError):
            pass
        raise ExpressionError(f"the result of {self.symbol} is too large or undefined")


def _quotient(left: float, right: float) -> float:
    """Integers divide as in Rust, rounding toward zero."""
    if isinstance(left, int) and isinstance(right, int):
        return (left - _remainder(left, right)) // right
    return left / right


def _remainder(left: float, right: float) -> float:
    """As in Rust, it has the sign of the dividend."""
    size = abs(left) % abs(right)
    return -size if left < 0 else size


_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": _remainder,
    "^": math.pow,
}
