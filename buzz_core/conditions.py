"""The conditions that Buzz's rules are written in: evalexpr's syntax, on simpleeval."""

import ast
import re
from collections.abc import Callable, Mapping

import simpleeval

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

MAX_CHARACTERS = 4096

FUNCTIONS: dict[str, Callable[..., object]] = {
    "str_contains": lambda text, part: part in text,
    "str_starts_with": str.startswith,
    "str_ends_with": str.endswith,
    "str_len": lambda text: len(text.encode()),
}
_SPELLINGS = {"&&": " and ", "||": " or ", "!": " not ", "true": "True", "false": "False"}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|!=|&&|\|\||!|\w+|\s+')
_ALLOWED = (ast.BoolOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.BinOp)


class Condition:
    def __init__(self, text: str, example: Mapping[str, object]) -> None:
        """`example` gives each name that it may use, with a value of the right type."""
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"A condition is at most {MAX_CHARACTERS} characters.")
        self._text = text
        self._python = _TOKEN.sub(lambda x: _SPELLINGS.get(x[0], x[0].strip() or " "), text).strip()
        try:
            self.tree = ast.parse(self._python, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._fault("its syntax is wrong") from None
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name) and node.id not in {*example, *FUNCTIONS}:
                raise self._fault(f"{node.id} is not one of {', '.join([*example, *FUNCTIONS])}")
            if isinstance(node, ast.expr) and not isinstance(node, _ALLOWED):
                raise self._fault("it uses something other than comparisons, &&, || and !")
        self.holds(example)

    def holds(self, names: Mapping[str, object]) -> bool:
        evaluator = simpleeval.SimpleEval(functions=FUNCTIONS, names=names)
        try:
            result = evaluator.eval(self._python, previously_parsed=self.tree)
        except (
            simpleeval.InvalidExpression,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            raise self._fault("a value in it has the wrong type or size") from None
        if not isinstance(result, bool):
            raise self._fault("it is neither true nor false")
        return result

    def _fault(self, why: str) -> InvalidInput:
        return InvalidInput(f"The condition “{one_line(self._text, 80)}” cannot be used: {why}.")
