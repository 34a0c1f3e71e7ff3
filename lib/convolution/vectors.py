"""Vectors as wide as the processor's registers, and pointers that load and store them.

Arithmetic is always in float32. bfloat16 is a way to store numbers, and an input to `dot_pairs`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Self

from llvmlite import ir

from howdah.lib.convolution.tracing import INDEX, Index, Integer, Mask, Value, call, emit, index
from howdah.lib.cpu import features

LANES = 16 if "avx512f" in features() else 8 if "avx" in features() else 4
NATIVE_BFLOAT16 = "avx512bf16" in features()


class _BFloat(ir.Type):
    """llvmlite has no class for LLVM's bfloat."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


INT = ir.IntType(32)
ELEMENTS = {"float32": ir.FloatType(), "bfloat16": ir.IntType(16), "uint8": ir.IntType(8)}
FLOATS, SHORTS, BYTES = (ir.VectorType(element, LANES) for element in ELEMENTS.values())
INTS = ir.VectorType(INT, LANES)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


@cache
def element_of(dtype: object) -> ir.Type:
    """For a dtype of NumPy's or of PyTorch's, by its name: kernels on tables do not import PyTorch."""
    name = str(dtype).removeprefix("torch.")
    return {**ELEMENTS, "int64": INDEX, "float64": DOUBLES.element}[name]


class Vector(Value):
    """LANES float32 numbers, or as many words that each hold a pair of bfloat16."""

    @classmethod
    def of(cls, number: float) -> Self:
        return cls(FLOATS([float(number)] * LANES))

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(emit().fadd(self.code, other.code))

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(emit().fsub(self.code, other.code))

    def __mul__(self, other: "Vector") -> "Vector":
        return Vector(emit().fmul(self.code, other.code))

    def __truediv__(self, other: "Vector") -> "Vector":
        return Vector(emit().fdiv(self.code, other.code))

    def __lt__(self, other: "Vector") -> Mask:
        return Mask(emit().fcmp_ordered("<", self.code, other.code))

    def __le__(self, other: "Vector") -> Mask:
        return Mask(emit().fcmp_ordered("<=", self.code, other.code))

    def equals(self, other: "Vector") -> Mask:
        return Mask(emit().fcmp_ordered("==", self.code, other.code))

    def is_nan(self) -> Mask:
        return Mask(emit().fcmp_unordered("uno", self.code, self.code))

    def plus_product(self, a: "Vector", b: "Vector") -> "Vector":
        return Vector(call(f"llvm.fmuladd.v{LANES}f32", FLOATS, a.code, b.code, self.code))

    def dot_pairs(self, a: "Vector", b: "Vector") -> "Vector":
        """self + a₀·b₀ + a₁·b₁, where each lane of a and b is a pair of bfloat16."""
        if NATIVE_BFLOAT16:
            pairs = (emit().bitcast(each.code, ir.VectorType(_BFloat(), 2 * LANES)) for each in (a, b))
            return Vector(call("llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, self.code, *pairs))
        (a0, a1), (b0, b1) = _unpair(a), _unpair(b)
        return self.plus_product(a1, b1).plus_product(a0, b0)

    def at_least(self, limit: "Vector") -> "Vector":
        """NaN stays NaN."""
        return limit.where(self < limit, self)

    def at_most(self, limit: "Vector") -> "Vector":
        """NaN stays NaN."""
        return limit.where(limit < self, self)

    def rounded(self) -> "Vector":
        return Vector(call(f"llvm.rint.v{LANES}f32", FLOATS, self.code))

    def relu(self) -> "Vector":
        """NaN stays NaN."""
        return ZERO.where(self < ZERO, self)


ZERO = Vector.of(0)


class Pointer(Value):
    """An address in a tensor. `pointer[i]` is the vector that starts i elements further on."""

    @classmethod
    def to(cls, address: ir.Value, element: ir.Type) -> Self:
        return cls(emit().inttoptr(address, element.as_pointer()))

    @property
    def _stored(self) -> ir.VectorType:
        return ir.VectorType(self.code.type.pointee, LANES)

    @property
    def itemsize(self) -> int:
        return 4 if self._stored == FLOATS else self._stored.element.width // 8

    def words(self) -> "Pointer":
        return Pointer(emit().bitcast(self.code, ir.FloatType().as_pointer()))

    def like(self, other: "Pointer") -> "Pointer":
        return Pointer(emit().bitcast(self.code, other.code.type))

    def __add__(self, offset: Integer) -> "Pointer":
        return Pointer(emit().gep(self.code, [index(offset).code]))

    def _address(self, offset: Integer) -> ir.Value:
        return emit().bitcast((self + offset).code, self._stored.as_pointer())

    def _load(self, offset: Integer) -> ir.Value:
        return emit().load(self._address(offset), align=1)

    def __getitem__(self, offset: Integer) -> Vector:
        return _widen(self._load(offset))

    def __setitem__(self, offset: Integer, value: Vector) -> None:
        emit().store(_narrow(value, self._stored), self._address(offset), align=1)

    def broadcast(self, offset: Integer) -> Vector:
        return Vector(_splat(emit().load((self + offset).code)))

    def integer(self, offset: Integer) -> Index:
        return Index(emit().load((self + offset).code))

    def copy_one(self, source: "Pointer") -> None:
        emit().store(emit().load(source.code), self.code)

    def load_some(self, offset: Integer, lanes: Mask) -> Vector:
        """The other lanes are zero, and their memory is not touched."""
        arguments = self._address(offset), INT(1), lanes.code, self._stored(None)
        return _widen(call(self._masked("load"), self._stored, *arguments))

    def store_some(self, offset: Integer, lanes: Mask, value: Vector) -> None:
        arguments = _narrow(value, self._stored), self._address(offset), INT(1), lanes.code
        call(self._masked("store"), ir.VoidType(), *arguments)

    def _masked(self, action: str) -> str:
        return f"llvm.masked.{action}.v{LANES}{self._stored.element.intrinsic_name}.p0"

    def prefetch(self, byte: Integer = 0) -> None:
        address = emit().gep(emit().bitcast(self.code, ir.IntType(8).as_pointer()), [index(byte).code])
        call("llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(2), INT(1))


class Total(Value):
    """LANES float64 sums."""

    @classmethod
    def of(cls, vector: Vector) -> Self:
        return cls(emit().fpext(vector.code, DOUBLES))

    def __add__(self, other: "Total") -> "Total":
        return Total(emit().fadd(self.code, other.code))

    def add_to(self, target: Pointer) -> None:
        """Add every lane to one float64, in any order."""
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        total = call(name, DOUBLES.element, emit().load(target.code), self.code)
        total.fastmath.add("reassoc")
        emit().store(total, target.code)


def lanes_within(start: Index, size: Index) -> Mask:
    """The lanes i for which 0 <= start + i < size."""
    first, limit = (_splat(emit().trunc(each.code, INT)) for each in (start, size))
    return Mask(emit().icmp_unsigned("<", emit().add(first, INTS(list(range(LANES)))), limit))


def power_of_two(exponent: Vector) -> Vector:
    """For whole numbers from -126 to 127."""
    biased = emit().bitcast((exponent + Vector.of(2**23 + 127)).code, INTS)  # it lands in the lowest bits
    return Vector(emit().bitcast(emit().shl(biased, _ints(23)), FLOATS))


def binary_exponent(positive: Vector) -> Vector:
    """floor(log₂ positive)."""
    biased = emit().lshr(emit().bitcast(positive.code, INTS), _ints(23))
    return Vector(emit().sitofp(biased, FLOATS)) - Vector.of(127)


def pair(first: Vector, second: Vector) -> Vector:
    """Round both to bfloat16, and put them side by side in each lane."""
    return _pair(_narrow(first, SHORTS), _narrow(second, SHORTS))


def load_pair(first: Pointer, second: Pointer) -> Vector:
    """`pair`, for numbers that are bfloat16 already."""
    return _pair(first._load(0), second._load(0))


def transposed(rows: Sequence[Vector]) -> Sequence[Vector]:
    """Transpose LANES vectors, by log₂ LANES perfect shuffles."""
    half = LANES // 2
    for _ in range(half.bit_length()):
        rows = [
            Vector(_interleave(rows[i].code, rows[half + i].code, range(start, start + half)))
            for i in range(half)
            for start in (0, half)
        ]
    return rows


def _interleave(a: ir.Value, b: ir.Value, lanes: range) -> ir.Value:
    order = [lane + side for lane in lanes for side in (0, LANES)]
    return emit().shuffle_vector(a, b, ir.VectorType(INT, len(order))(order))


def _pair(first: ir.Value, second: ir.Value) -> Vector:
    return Vector(emit().bitcast(_interleave(first, second, range(LANES)), FLOATS))


def _unpair(pairs: Vector) -> tuple[Vector, Vector]:
    bits = emit().bitcast(pairs.code, INTS)
    first, second = emit().shl(bits, _ints(16)), emit().and_(bits, _ints(-1 << 16))
    return Vector(emit().bitcast(first, FLOATS)), Vector(emit().bitcast(second, FLOATS))


def _ints(number: int) -> ir.Constant:
    return INTS([number] * LANES)


def _splat(scalar: ir.Value) -> ir.Value:
    vector = emit().insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, INT(0))
    return emit().shuffle_vector(vector, vector, _ints(0))


def _widen(stored: ir.Value) -> Vector:
    if stored.type == SHORTS:
        return Vector(emit().bitcast(emit().shl(emit().zext(stored, INTS), _ints(16)), FLOATS))
    return Vector(emit().uitofp(stored, FLOATS) if stored.type == BYTES else stored)


def _narrow(value: Vector, stored: ir.VectorType) -> ir.Value:
    if stored == SHORTS:
        return _to_bfloat16(value)
    return emit().trunc(emit().fptosi(value.code, INTS), BYTES) if stored == BYTES else value.code


def _to_bfloat16(value: Vector) -> ir.Value:
    """Round to nearest, ties to even."""
    b = emit()
    if NATIVE_BFLOAT16:
        rounded = call("llvm.x86.avx512bf16.cvtneps2bf16.512", ir.VectorType(_BFloat(), LANES), value.code)
        return b.bitcast(rounded, SHORTS)
    bits = b.bitcast(value.code, INTS)
    rounded = b.add(b.add(bits, _ints(0x7FFF)), b.and_(b.lshr(bits, _ints(16)), _ints(1)))
    return b.trunc(b.lshr(b.select(value.is_nan().code, _ints(0x7FC00000), rounded), _ints(16)), SHORTS)
