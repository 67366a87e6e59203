"""Selections such as `Q1 != Q2 and abs(eta1) < 2.1`, and arithmetic, parsed as data and never run as code."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.text_codes import encode_text

MAX_LENGTH = 1000

_COMPARISONS = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_ARITHMETIC |= {ast.Pow: np.power}
_CIRCULAR_FUNCTIONS = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "pow", "hypot", "atan2", "arctan2")},
    **{
        prefix + name: getattr(np, prefix + name)
        for prefix in ("", "a", "arc")
        for name in _CIRCULAR_FUNCTIONS
    },
    "min": np.minimum,
    "max": np.maximum,
}
# As in ROOT and pandas, these bind less tightly than a comparison.
_KEYWORDS = {"&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "~": "not"}
_KEYWORDS |= {word: word for word in ("and", "or", "not")}
_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')|"""
    r"`(?P<quoted>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*)(?P<call>\s*\()?|&&?|\|\|?|!(?!=)|~"
)

ColumnGetter = Callable[[str], Array]
_Evaluator = Callable[[ColumnGetter], Array]


@dataclass(frozen=True)
class Expression:
    """A condition on the `columns` of a table, or a number that is computed from them."""

    text: str
    columns: tuple[str, ...]
    text_columns: tuple[str, ...]  # those of `columns` that are compared with strings
    _evaluate: _Evaluator

    def compute_mask(self, get_column: ColumnGetter) -> Array:
        """Return whether each row meets the condition, given a function that reads a named column."""
        return self.compute_values(get_column)

    def compute_values(self, get_column: ColumnGetter) -> Array:
        """Return the value in each row, which is NaN where the arithmetic is undefined."""
        with np.errstate(all="ignore"):
            return self._evaluate(get_column)


def parse_expression(text: str) -> Expression:
    """Parse comparisons of columns and numbers that are joined by `and`, `or` and `not`.

    A column name that is no identifier goes in backticks. A column of text is compared with a quoted string.
    Raises `InputError` for anything else.
    """
    try:
        return _parse(text, _compile_condition)
    except ValueError as error:
        raise InputError(
            f"malformed selection {text[:80]!r}: {error}; write comparisons such as 'Q1 != Q2 and pt1 > 20'"
        ) from None


def parse_arithmetic(text: str) -> Expression:
    """Parse arithmetic on columns and numbers. Raises `InputError` for anything else."""
    try:
        return _parse(text, _compile_term)
    except ValueError as error:
        raise InputError(f"malformed expression {text[:80]!r}: {error}") from None


def _parse(text: str, compile_root: Callable[[ast.expr, list[str]], _Evaluator]) -> Expression:
    """Return `text` as compiled by `compile_root`, or raise `ValueError` with the cause."""
    columns: list[str] = []

    def replace_token(match: re.Match[str]) -> str:
        if match["text"]:
            return repr(str(encode_text(match["text"][1:-1])))
        if keyword := _KEYWORDS.get((match["name"] or match[0]).lower()):
            return f" {keyword} {match['call'] or ''}"
        if match["call"]:
            return match[0]
        columns.append(match["quoted"] or match["name"])
        return f"_{len(columns) - 1}"

    try:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
        tree = ast.parse(" ".join(_TOKEN.sub(replace_token, text).split()), mode="eval")
        text_columns = _replace_strings(tree, columns)
        evaluate = compile_root(tree.body, columns)
        if not columns:
            raise ValueError("it names no column")
    except SyntaxError, OverflowError, RecursionError:
        raise ValueError("invalid syntax") from None
    return Expression(text, tuple(dict.fromkeys(columns)), text_columns, evaluate)


def join_conditions(*conditions: str | None) -> str | None:
    """Return the expression that requires each of `conditions` that is not None, or None if all are."""
    return " and ".join(f"({condition})" for condition in conditions if condition) or None


def _replace_strings(tree: ast.Expression, columns: list[str]) -> tuple[str, ...]:
    """Turn the quoted text codes in `tree` into numbers, and return the `columns` compared with them."""
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
                for column, string in ((left, right), (right, left)):
                    match column, string:
                        case ast.Name(id=placeholder), ast.Constant(value=str() as code) as constant:
                            constant.value = int(code)
                            names.append(columns[int(placeholder[1:])])
            case ast.Constant(value=str()):
                raise ValueError("a string can only be compared with a column, by == or !=")
    return tuple(dict.fromkeys(names))


def _compile_condition(node: ast.expr, columns: list[str]) -> _Evaluator:
    match node:
        case ast.BoolOp(op=operator, values=values):
            join = np.logical_and if isinstance(operator, ast.And) else np.logical_or
            conditions = [_compile_condition(value, columns) for value in values]
            return lambda get: reduce(join, (condition(get) for condition in conditions))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            negated = _compile_condition(operand, columns)
            return lambda get: ~negated(get)
        case ast.Compare(left=left, ops=operators, comparators=others) if all(
            type(operator) in _COMPARISONS for operator in operators
        ):
            terms = [_compile_term(term, columns) for term in (left, *others)]
            steps = list(zip((_COMPARISONS[type(op)] for op in operators), pairwise(terms), strict=True))
            return lambda get: reduce(np.logical_and, (compare(a(get), b(get)) for compare, (a, b) in steps))
    raise ValueError("each condition must be a comparison with <, <=, >, >=, == or !=")


def _compile_term(node: ast.expr, columns: list[str]) -> _Evaluator:
    match node:
        case ast.Constant(value=int() | float() as value):
            constant = np.array(float(value))
            return lambda _: constant
        case ast.Name(id=placeholder) if re.fullmatch(r"_\d+", placeholder):
            name = columns[int(placeholder[1:])]
            return lambda get: get(name).astype(np.float64)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as operator, operand=operand):
            signed, sign = _compile_term(operand, columns), -1 if isinstance(operator, ast.USub) else 1
            return lambda get: sign * signed(get)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
            first, second = _compile_term(left, columns), _compile_term(right, columns)
            return lambda get: _ARITHMETIC[type(operator)](first(get), second(get))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise ValueError(f"unknown function {name}; the functions are {', '.join(_FUNCTIONS)}")
            function = _FUNCTIONS[name]
            if len(arguments) != function.nin:
                raise ValueError(f"{name} has {len(arguments)} arguments, but takes {function.nin}")
            operands = [_compile_term(argument, columns) for argument in arguments]
            return lambda get: function(*(operand(get) for operand in operands))
    raise ValueError("a value consists of columns, numbers, + - * / ** and functions such as sqrt")
