"""A calculator: decimal arithmetic over a parsed expression, recorded as evidence for the numbers in a claim."""

import ast
import decimal
import operator
import re
import statistics
from collections.abc import Callable
from decimal import Decimal

from depone.core.claims import Evidence
from depone.core.errors import ToolError
from depone.runtime.definitions.tool import ToolResult, tool

MAX_CHARS = 4_000
_SHOWN_DIGITS = 20
_CONTEXT = decimal.Context(
    prec=110,
    Emax=100,
    Emin=-100,
    rounding=decimal.ROUND_HALF_UP,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow, decimal.Subnormal],
)
_SYMBOLS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})
# The check on claims reads the operands back from the text, so a number has one spelling: no 1e3, 0x10 or 1_000.
_PLAIN_NUMBER = re.compile(r"\d+\.?\d*|\.\d+", re.ASCII)


def _floor(value: Decimal) -> Decimal:
    return value.to_integral_value(decimal.ROUND_FLOOR)


_OPERATORS: dict[type, Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: _floor(a / b),
    ast.Mod: lambda a, b: a - b * _floor(a / b),
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "abs": abs,
    "round": lambda value, places=Decimal(0): value.quantize(Decimal(1).scaleb(-places)),
    "floor": _floor,
    "ceil": lambda value: -_floor(-value),
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": lambda *values: sum(values, Decimal(0)),
    "mean": lambda *values: statistics.mean(values),
    "median": lambda *values: statistics.median(values),
}
_SYNTAX = f"Use plain numbers such as 1200.5, + - * / // % **, brackets, and {', '.join(_FUNCTIONS)}."


@tool(effect="read")
def calculator(expression: str) -> ToolResult:
    """Work out one arithmetic expression exactly, such as (1250 - 980) / 980 * 100.

    It has + - * / // % **, brackets, and abs, round, floor, ceil, sqrt, exp, ln, min, max, sum, mean and median.
    Write plain numbers, without units or thousands separators. Use the numbers as the source prints them: the result
    keeps their scale. A claim may state the result, rounded or not, if it quotes the sources of the numbers that went
    in. A count of those numbers, or a constant such as 100, needs no source. Do not cite the calculation itself.
    """
    if len(expression) > MAX_CHARS:
        raise ToolError(f"The expression is longer than {MAX_CHARS:,} characters. Work it out in parts.")
    if grouped := re.search(r"\d+,\d{3}(?!\d)", expression):
        raise ToolError(f"Is {grouped[0]} one number or two? Leave the comma out, or put a space after it.")
    text = " ".join(expression.translate(_SYMBOLS).split())
    if stray := re.search(r"[^0-9A-Za-z+\-*/%(),.\[\] ]", text):
        raise ToolError(f'"{stray[0]}" is not arithmetic. {_SYNTAX}')
    try:
        tree = ast.parse(text, mode="eval").body
        # With the unrounded value on record too, the number of places need not come from a source.
        parts = [tree.args[0], tree] if _name(tree) == "round" and isinstance(tree, ast.Call) and tree.args else [tree]
        with decimal.localcontext(_CONTEXT):
            lines = [f"{_source_of(part, text)} = {_format(_value(part, text))}" for part in parts]
    except SyntaxError:
        raise ToolError(f"That is not an expression. {_SYNTAX}") from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is nested too deeply. Work it out in parts, or use sum(...).") from None
    except ZeroDivisionError:
        raise ToolError("It divides by zero.") from None
    except (decimal.Overflow, decimal.Subnormal):
        raise ToolError("A value in it is out of range: sizes run from 1e-100 to 1e100.") from None
    except decimal.InvalidOperation:
        raise ToolError("Its value is undefined.") from None
    return ToolResult(lines[-1], [Evidence("calculation", line, kind="calculation") for line in lines])


def _value(node: ast.expr, text: str) -> Decimal:
    match node:
        case ast.Constant() if _PLAIN_NUMBER.fullmatch(_source_of(node, text)):
            return +Decimal(_source_of(node, text))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, text))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _finite(_OPERATORS[type(op)](_value(left, text), _value(right, text)))
        case ast.Call(args=arguments, keywords=[]) if _name(node) in _FUNCTIONS:
            if len(arguments) == 1 and isinstance(arguments[0], ast.List):
                arguments = arguments[0].elts
            values = [_value(argument, text) for argument in arguments]
            try:
                return _finite(_FUNCTIONS[_name(node)](*values))
            except (TypeError, ValueError):
                raise ToolError(f"{_name(node)} does not take {len(values)} values.") from None
    raise ToolError(f'"{_source_of(node, text)}" cannot be calculated. {_SYNTAX}')


def _name(node: ast.expr) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _source_of(node: ast.expr, text: str) -> str:
    return text[node.col_offset : node.end_col_offset]


def _finite(value: Decimal) -> Decimal:
    if not value.is_finite():
        raise decimal.InvalidOperation
    return value


def _format(value: Decimal) -> str:
    """Format a number without an exponent, keeping every digit before the decimal point."""
    digits = decimal.Context(prec=max(_SHOWN_DIGITS, value.adjusted() + 3))
    return f"{value.normalize(digits):f}" if value else "0"
