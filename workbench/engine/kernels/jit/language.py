"""Just enough of a language to write vector code in, as Triton does for GPUs.

A kernel is a Python function that runs once, to write machine code. Arithmetic on a `Value` emits an
instruction. `for i in code.loop(n)` emits a loop, whereas `for i in range(n)` is unrolled. A vector may
have any number of lanes: LLVM spreads it over as many registers as the CPU needs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Union

from llvmlite import ir

Type = Any  # one of LLVM's
F16 = ir.HalfType()
F32 = ir.FloatType()
I8 = ir.IntType(8)
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
POINTER = ir.PointerType()
VOID = ir.VoidType()
Operand = Union["Value", float]
_SHARES_A_THREAD = 8


def vector(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes)


def _operator(on_integers: str, on_floats: str = "") -> Callable[["Value", Operand], "Value"]:
    def emit(self: "Value", other: Operand) -> "Value":
        builder = self.code.builder
        operands = (self.ir, self.like(other).ir)
        if self.element == F32:  # "contract" lets a multiplication and an addition become one instruction
            return Value(self.code, getattr(builder, on_floats)(*operands, flags=["contract"]))
        return Value(self.code, getattr(builder, on_integers)(*operands))

    return emit


class Value:
    """A number or a vector, in registers. The right of an operator takes the shape of its left."""

    def __init__(self, code: "Code", value: Any) -> None:
        self.code = code
        self.ir = value
        self.type = value.type
        self.element = getattr(self.type, "element", self.type)
        self.lanes = getattr(self.type, "count", 0)

    __add__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __and__ = _operator("and_")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")

    def __lt__(self, other: Operand) -> "Value":
        compare = self.code.builder.fcmp_ordered if self.element == F32 else self.code.builder.icmp_signed
        return Value(self.code, compare("<", self.ir, self.like(other).ir))

    def like(self, other: Operand) -> "Value":
        """A constant of this type, or a number in every lane."""
        if not isinstance(other, Value):
            return self.code.constant(self.type, other)
        if other.lanes == self.lanes:
            return other
        first = self.code.builder.insert_element(self.type(ir.Undefined), other.ir, I32(0))
        return Value(self.code, first).pick([0] * self.lanes)

    def to(self, element: Type) -> "Value":
        """The same numbers in another format. A float is rounded to the nearest integer."""
        conversions = {(F16, F32): "fpext", (F32, F16): "fptrunc", (I32, F32): "sitofp", (F32, I32): "fptosi"}
        conversions |= {(I32, I8): "trunc", (I32, I64): "sext", (I64, I32): "trunc"}
        if element == self.element:
            return self
        how = conversions[self.element, element]
        wanted = vector(element, self.lanes) if self.lanes else element
        source = self.apply("rint") if how == "fptosi" else self
        return Value(self.code, getattr(self.code.builder, how)(source.ir, wanted))

    def bits_as(self, type: Type) -> "Value":
        return Value(self.code, self.code.builder.bitcast(self.ir, type))

    def pick(self, lanes: Sequence[int], then: "Value | None" = None) -> "Value":
        """Some lanes of this vector, in any order. Numbers past its end go on into `then`."""
        order = vector(I32, len(lanes))(list(lanes))
        return Value(self.code, self.code.builder.shuffle_vector(self.ir, (then or self).ir, order))

    def where(self, condition: "Value", otherwise: Operand) -> "Value":
        return Value(self.code, self.code.builder.select(condition.ir, self.ir, self.like(otherwise).ir))

    def at_least(self, other: Operand) -> "Value":
        return self.where(self.like(other) < self, other)

    def at_most(self, other: Operand) -> "Value":
        return self.where(self < other, other)

    def apply(self, function: str) -> "Value":
        """One of LLVM's on floats, such as "sqrt" or "fabs"."""
        shape = f"v{self.lanes}f32" if self.lanes else "f32"
        return self.code.call(f"llvm.{function}.{shape}", self.type, self)

    def sum(self) -> "Value":
        return self._reduced("fadd", self.code.constant(F32, 0))

    def largest(self) -> "Value":
        return self._reduced("fmax")

    def _reduced(self, how: str, *start: "Value") -> "Value":
        result = self.code.call(f"llvm.vector.reduce.{how}.v{self.lanes}f32", F32, *start, self)
        result.ir.fastmath.add("fast")  # in any order, and so in halves
        return result


@dataclass(frozen=True)
class Array:
    """An address, and the type of the items that lie there."""

    address: Value
    item: Type

    def of(self, element: Type, lanes: int = 0) -> "Array":
        return Array(self.address, vector(element, lanes) if lanes else element)

    def after(self, items: Operand) -> "Array":
        code = self.address.code
        element = getattr(self.item, "element", self.item)
        lanes = getattr(self.item, "count", 1)
        offset = code.constant(I64, lanes) * items
        moved = code.builder.gep(self.address.ir, [offset.ir], source_etype=element)
        return Array(Value(code, moved), self.item)

    def __getitem__(self, index: Operand) -> Value:
        code = self.address.code
        return Value(code, code.builder.load(self.after(index).address.ir, align=1, typ=self.item))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        code = self.address.code
        code.builder.store(code.constant(self.item, 0).like(value).ir, self.after(index).address.ir, align=1)

    def prefetch(self, bytes_ahead: int) -> None:
        code = self.address.code
        reading, keep, data = (code.constant(I32, flag) for flag in (0, 3, 1))
        code.call("llvm.prefetch.p0", VOID, self.of(I8).after(bytes_ahead).address, reading, keep, data)


# For a kernel's arguments.
Floats = Annotated[Array, F32]
Integers = Annotated[Array, I32]


class Code:
    """The body of one function, as it is being written."""

    def __init__(self, function: Any) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry = self.builder.block

    def constant(self, type: Type, number: float | Sequence[float]) -> Value:
        lanes = getattr(type, "count", 0)
        return Value(self, type([number] * lanes if lanes and not isinstance(number, Sequence) else number))

    def call(self, name: str, returns: Type, *arguments: Value) -> Value:
        module = self.builder.module
        signature = ir.FunctionType(returns, [one.type for one in arguments])
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return Value(self, self.builder.call(function, [one.ir for one in arguments]))

    def variables(self, count: int, element: Type, lanes: int = 0, start: Operand | None = 0) -> Array:
        """They stay in registers, if every index is known when compiling."""
        item = vector(element, lanes) if lanes else element
        with self.builder.goto_block(self._entry):
            address = self.builder.alloca(ir.ArrayType(element, count * max(1, lanes)))
        address.type = POINTER
        address.align = 64
        array = Array(Value(self, address), item)
        for index in range(count) if start is not None else ():
            array[index] = start or 0
        return array

    def loop(self, stop: Operand, start: Operand = 0, step: int = 1) -> Iterator[Value]:
        at = self.variables(1, I64, start=start)
        for _ in self.repeat(lambda: at[0] < stop):
            yield at[0]
            at[0] += step

    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, done = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, done)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(done)


class Kernel(Code):
    """Every thread runs it. It is given one record: a counter, the number of threads, then the arguments."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._record = Array(Value(self, function.args[-1]), I64)

    def argument(self, number: int, element: Type | None) -> Value | Array:
        """A count, or an array of these."""
        place = self._record.after(2 + number)
        return place[0] if element is None else Array(place.of(POINTER)[0], element)

    def shared(self, count: Value) -> Iterator[Value]:
        """A loop whose turns are dealt out as threads come for them, so a slower core takes fewer."""
        share = count // (self._record[1] * _SHARES_A_THREAD) + 1
        first = self.variables(1, I64)

        def take_a_share() -> Value:
            first[0] = Value(
                self, self.builder.atomic_rmw("add", self._record.address.ir, share.ir, "monotonic")
            )
            return first[0] < count

        for _ in self.repeat(take_a_share):
            yield from self.loop((first[0] + share).at_most(count), first[0])
