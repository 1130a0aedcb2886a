"""A tensor of a `Graph`, with Python's arithmetic operators."""

from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from opserve._errors import invalid_argument

if TYPE_CHECKING:
    from opserve._graph import Graph

Operand: TypeAlias = "Variable | ArrayLike"
"""What an op reads. An array becomes a constant of the graph."""


class Variable:
    """Get one from a `Graph`'s methods. A Python number in an expression takes its dtype."""

    # Makes NumPy leave `array * variable` to `__rmul__`, and not loop over the array.
    __array_ufunc__ = None

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph = graph
        self.name = name

    def __repr__(self) -> str:
        return f"<opserve.Variable {self.name}>"

    def __bool__(self) -> bool:
        raise invalid_argument(f"variable {self.name!r} has no value until its graph runs")

    def _like(self, other: Operand) -> Operand:
        if isinstance(other, int | float):
            return self.graph.scalar_like(self, value=other)
        return other

    def __add__(self, other: Operand) -> "Variable":
        if isinstance(other, int | float):
            return self.graph.scale(self, bias=other)
        return self.graph.elementwise_add(self, other)

    def __sub__(self, other: Operand) -> "Variable":
        if isinstance(other, int | float):
            return self + -other
        return self.graph.elementwise_sub(self, other)

    def __mul__(self, other: Operand) -> "Variable":
        if isinstance(other, int | float):
            return self.graph.scale(self, scale=other)
        return self.graph.elementwise_mul(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> "Variable":
        return self.graph.elementwise_sub(self._like(other), self)

    def __truediv__(self, other: Operand) -> "Variable":
        return self.graph.elementwise_div(self, self._like(other))

    def __rtruediv__(self, other: Operand) -> "Variable":
        return self.graph.elementwise_div(self._like(other), self)

    def __pow__(self, other: Operand) -> "Variable":
        return self.graph.elementwise_pow(self, self._like(other))

    def __rpow__(self, other: Operand) -> "Variable":
        return self.graph.elementwise_pow(self._like(other), self)

    def __matmul__(self, other: Operand) -> "Variable":
        return self.graph.matmul_v2(self, other)

    def __rmatmul__(self, other: Operand) -> "Variable":
        return self.graph.matmul_v2(other, self)

    def __lt__(self, other: Operand) -> "Variable":
        return self.graph.less_than(self, self._like(other))

    def __le__(self, other: Operand) -> "Variable":
        return self.graph.less_equal(self, self._like(other))

    def __gt__(self, other: Operand) -> "Variable":
        return self.graph.greater_than(self, self._like(other))

    def __ge__(self, other: Operand) -> "Variable":
        return self.graph.greater_equal(self, self._like(other))

    def __neg__(self) -> "Variable":
        return self * -1

    def __abs__(self) -> "Variable":
        return self.graph.abs(self)
