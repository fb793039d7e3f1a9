"""The conditions of workflows and of an agent's rules, in the syntax of Rust's evalexpr."""

from collections.abc import Mapping

from buzz_core.conditions.expressions import FUNCTIONS, Expression, ExpressionError, Variable
from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

MAX_CHARACTERS = 4096
MAX_DEPTH = 200


class Condition:
    def __init__(self, text: str, example: Mapping[str, object]) -> None:
        """`example` gives each variable that it may use, with a value of the right type."""
        from buzz_core.conditions import parser  # Late: most programs meet no condition.

        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"A condition is at most {MAX_CHARACTERS} characters.")
        self._text = text
        try:
            self.expression = parser.parse(text)
            self.variables = _variables_in(self.expression)
        except ExpressionError as error:
            raise self._error(str(error)) from None
        if unknown := self.variables - example.keys():
            raise self._error(f"{min(unknown)} is not one of {', '.join([*example, *FUNCTIONS])}")
        self.holds(example)

    def holds(self, variables: Mapping[str, object]) -> bool:
        try:
            result = self.expression.evaluate(variables)
        except ExpressionError as error:
            raise self._error(str(error)) from None
        if not isinstance(result, bool):
            raise self._error("it is neither true nor false")
        return result

    def _error(self, why: str) -> InvalidInput:
        return InvalidInput(f"The condition “{one_line(self._text, 80)}” cannot be used: {why}.")


def _variables_in(expression: Expression) -> set[str]:
    """Also refuse an expression that is too deep to evaluate by recursion."""
    names: set[str] = set()
    level = [expression]
    for _ in range(MAX_DEPTH + 1):
        names.update(each.name for each in level if isinstance(each, Variable))
        level = [operand for each in level for operand in each.operands]
        if not level:
            return names
    raise ExpressionError(f"it nests deeper than {MAX_DEPTH}")
