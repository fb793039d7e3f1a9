"""The grammar of conditions. Importing this module loads Lark and builds its tables."""

import re
from typing import Any

import lark

from buzz_core.conditions.expressions import (
    FUNCTIONS,
    And,
    Arithmetic,
    CallExpression,
    Comparison,
    Constant,
    Expression,
    ExpressionError,
    Not,
    Or,
    Variable,
)
from buzz_core.text import one_line

# From the loosest operator to the tightest. A leading ! covers a whole comparison: between
# booleans that gives evalexpr's result, and `!kind == 9`, which evalexpr refuses, has a meaning.
_GRAMMAR = r"""
    ?either: both (("||" | "or") both)*
    ?both: negation (("&&" | "and") negation)*
    ?negation: comparison | ("!" | "not") negation -> not_
    ?comparison: sum (comparator compared)*
    !comparator: "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" | "not" "in"
    ?compared: sum | "!" compared -> not_
    !?sum: product | sum ("+" | "-") product -> arithmetic
    !?product: signed | product ("*" | "/" | "%") signed -> arithmetic
    ?signed: power | "-" signed -> minus
    !?power: atom | power "^" exponent -> arithmetic
    ?exponent: atom | "-" exponent -> minus
    ?atom: "(" either ")"
        | NAME "(" (either ("," either)* ","?)? ")" -> call
        | NAME -> variable
        | ("true" | "True") -> true
        | ("false" | "False") -> false
        | NUMBER -> number
        | TEXT -> text

    NAME: /[^\W\d]\w*/
    NUMBER: /0x[0-9a-fA-F]+|([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
    TEXT: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
    %ignore /\s+/
"""
# Any other backslash stands for itself.
_ESCAPE = re.compile(
    r"""\\(?:[\\"'abfnrtv]|[0-3][0-7]{2}|[0-7]{1,2}|x\w\w|u\w{4}|U\w{8}|N\{[\w -]+\})""", re.ASCII
)


@lark.v_args(inline=True)
class _TreeBuilder(lark.Transformer[lark.Token, Expression]):
    """Lark calls the method that is named after each rule."""

    def either(self, *operands: Expression) -> Expression:
        return Or(operands=operands)

    def both(self, *operands: Expression) -> Expression:
        return And(operands=operands)

    def not_(self, operand: Expression) -> Expression:
        return Not(operands=(operand,))

    def comparison(self, *parts: Any) -> Expression:
        return Comparison(parts[1::2], operands=parts[::2])

    def comparator(self, *words: str) -> str:
        return " ".join(words)

    def arithmetic(self, left: Expression, symbol: str, right: Expression) -> Expression:
        return Arithmetic(str(symbol), operands=(left, right))

    def minus(self, operand: Expression) -> Expression:
        return Arithmetic("-", operands=(Constant(0), operand))

    def call(self, name: str, *arguments: Expression) -> Expression:
        if name not in FUNCTIONS:
            raise ExpressionError(f"{name} is not one of {', '.join(FUNCTIONS)}")
        wanted, _ = FUNCTIONS[name]
        if len(arguments) != wanted:
            raise ExpressionError(f"{name} takes {'one text' if wanted == 1 else 'two texts'}")
        return CallExpression(str(name), operands=arguments)

    def variable(self, name: str) -> Expression:
        return Variable(str(name))

    def true(self) -> Expression:
        return Constant(True)

    def false(self) -> Expression:
        return Constant(False)

    def number(self, written: str) -> Expression:
        if written.startswith("0x"):
            return Constant(int(written, 16))
        return Constant(int(written) if written.replace("_", "").isdecimal() else float(written))

    def text(self, quoted: str) -> Expression:
        try:
            return Constant(
                _ESCAPE.sub(lambda x: x[0].encode().decode("unicode_escape"), quoted[1:-1])
            )
        except UnicodeError:
            raise ExpressionError(
                r"an escape names no character; write \\ for a backslash"
            ) from None


_PARSER = lark.Lark(
    _GRAMMAR, start="either", parser="lalr", lexer="basic", transformer=_TreeBuilder()
)


def parse(text: str) -> Expression:
    try:
        expression: Any = _PARSER.parse(text)
    except lark.UnexpectedInput as error:
        if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
            raise ExpressionError("it ends too soon") from None
        rest = one_line(text[error.pos_in_stream :], 20)
        raise ExpressionError(f"its syntax is wrong at “{rest}”") from None
    assert isinstance(expression, Expression)
    return expression
