"""The context model's second stage: from numbers to log odds, by a linear model and boosted trees, as plain data."""

import ast
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Annotated

from msgspec import Meta, Struct

from streamconf.events import Number

MAX_TREES, MAX_DEPTH = 2000, 16
_AT_ONCE = 16  # trees in one function; the syntax tree of all would leave the process megabytes larger
Index = Annotated[int, Meta(ge=0)]


class Term(Struct, array_like=True):
    """Adds `weight * (value - centre)`, with the value held between `low` and `high`; or `absent` if there is none."""

    index: Index
    weight: Number
    centre: Number
    low: Number
    high: Number
    absent: Number


class Split(Struct, array_like=True):
    """A value at or under `boundary` goes left. A leaf is its own addition to the log odds."""

    index: Index
    boundary: float
    absent_left: bool
    left: "Tree"
    right: "Tree"


Tree = Split | Number


class Classifier(Struct, omit_defaults=True):
    """The log odds are the sum of all of these. NaN is an absent value."""

    bias: Number
    terms: list[Term] = []
    trees: Annotated[list[Tree], Meta(max_length=MAX_TREES)] = []

    def compile(self, inputs: int) -> Callable[[Sequence[float]], float]:
        """A function of so many values. Raises `ValueError` if the classifier reads any others.

        Nested conditionals are three times as fast as walking the trees. They are put together as a syntax tree whose
        only variable parts are numbers, so that nothing in a model file is ever read as code.
        """

        def read(index: int) -> ast.expr:
            if index >= inputs:
                raise ValueError(f"the classifier reads value {index} of {inputs}")
            return ast.Name(f"x{index:d}", ast.Load())

        def test(index: int, operator: ast.cmpop, bound: float) -> ast.expr:
            return ast.Compare(read(index), [operator], [_constant(bound)])

        def tree(node: Tree, depth: int) -> ast.expr:
            if not isinstance(node, Split):
                return _constant(node)
            if depth == MAX_DEPTH:
                raise ValueError("a tree is too deep")
            left, right = tree(node.left, depth + 1), tree(node.right, depth + 1)
            if node.absent_left:  # every comparison with NaN is false
                return ast.IfExp(test(node.index, ast.Gt(), node.boundary), right, left)
            return ast.IfExp(test(node.index, ast.LtE(), node.boundary), left, right)

        def term(own: Term) -> ast.expr:
            at_low, at_high = (_constant(own.weight * (edge - own.centre)) for edge in (own.low, own.high))
            moved = ast.BinOp(read(own.index), ast.Sub(), _constant(own.centre))
            outside = ast.IfExp(test(own.index, ast.Lt(), own.low), at_low, _constant(own.absent))
            within = ast.IfExp(
                test(own.index, ast.GtE(), own.low), ast.BinOp(moved, ast.Mult(), _constant(own.weight)), outside
            )
            return ast.IfExp(test(own.index, ast.Gt(), own.high), at_high, within)

        parts = chain([_constant(self.bias)], map(term, self.terms), (tree(root, 0) for root in self.trees))
        sums = []
        while some := list(islice(parts, _AT_ONCE)):
            sums.append(_adding(some, inputs))

        def log_odds(values: Sequence[float]) -> float:
            total = 0.0
            for add_up in sums:
                total += add_up(*values)
            return total

        return log_odds


def _adding(parts: list[ast.expr], inputs: int) -> Callable[..., float]:
    """A function of x0, x1 and so on, which adds up these expressions."""
    expression = ast.parse(f"lambda {', '.join(f'x{index}' for index in range(inputs))}: 0", mode="eval")
    assert isinstance(expression.body, ast.Lambda)
    expression.body.body = reduce(lambda total, part: ast.BinOp(total, ast.Add(), part), parts)
    code = compile(ast.fix_missing_locations(expression), "<classifier>", "eval")
    function: Callable[..., float] = eval(code, {"__builtins__": {}})
    return function


def _constant(number: float) -> ast.expr:
    return ast.Constant(float(number))
