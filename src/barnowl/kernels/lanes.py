"""Numba types that hold one value for each of `LANES` neighbouring frequency bins.

Nearly all the work is the same small computation in every bin. With these types a kernel is written as for one
bin, `total += a[i, j] * conj(x[t, j])`, and runs on `LANES` of them at once. They are LLVM's generic
vectors, which it lowers to whatever the processor has (AVX, NEON or plain scalars).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.extending import make_attribute_wrapper as expose_member

# One register per value: 512 bits where the processor has them, else 256 (two registers with NEON).
LANES = 16 if "avx512" in "".join(name for name, on in binding.get_host_cpu_features().items() if on) else 8

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


class _RealLanes(types.Type):  # type: ignore[misc]
    pass


class _ComplexLanes(types.Type):  # type: ignore[misc]
    pass


REAL_LANES = _RealLanes(f"real{LANES}")
COMPLEX_LANES = _ComplexLanes(f"complex{LANES}")


@register_model(_RealLanes)
class _RealModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


@register_model(_ComplexLanes)
class _ComplexModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, [("real", REAL_LANES), ("imag", REAL_LANES)])


expose_member(_ComplexLanes, "real", "real")
expose_member(_ComplexLanes, "imag", "imag")


def _is_real(numba_type: Any) -> bool:
    return numba_type == REAL_LANES or isinstance(numba_type, (types.Float, types.Integer))


def _broadcast(builder: Any, scalar: Any) -> Any:
    vector_type = ir.VectorType(scalar.type, LANES)
    first = builder.insert_element(vector_type(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _operand(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """An LLVM vector for real lanes or a scalar, and a [real, imag] pair of them for complex lanes."""
    if numba_type == COMPLEX_LANES:
        return [builder.extract_value(value, part) for part in range(2)]
    if numba_type == REAL_LANES:
        return value
    return _broadcast(builder, context.cast(builder, value, numba_type, types.float32))


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A Numba code generator from `emit(builder, *operands)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(
            builder, *(_operand(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        )
        return cgutils.make_anonymous_struct(builder, result) if isinstance(result, list) else result

    return generate


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    function_type = ir.FunctionType(_FLOATS, [_FLOATS] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands)


# Arithmetic. The only liberty taken is to fuse a product with the sum that follows it.

_FUSED = ("contract",)


def _add(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a, list) and isinstance(b, list):
        return [_add(builder, *parts) for parts in zip(a, b, strict=True)]
    return builder.fadd(a, b, flags=_FUSED)


def _subtract(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a, list) and isinstance(b, list):
        return [_subtract(builder, *parts) for parts in zip(a, b, strict=True)]
    return builder.fsub(a, b, flags=_FUSED)


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a, list) and isinstance(b, list):
        return _multiply_add(builder, [_FLOATS(-0.0)] * 2, a, b)
    if isinstance(a, list):
        return [_multiply(builder, part, b) for part in a]
    return _multiply(builder, b, a) if isinstance(b, list) else builder.fmul(a, b, flags=_FUSED)


def _multiply_add(builder: Any, total: Any, a: Any, b: Any) -> Any:
    def add(onto: Any, x: Any, y: Any) -> Any:
        return _llvm(builder, "fmuladd", x, y, onto)

    return [add(add(total[0], a[0], b[0]), builder.fneg(a[1]), b[1]), add(add(total[1], a[0], b[1]), a[1], b[0])]


def _divide(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a, list):
        return _multiply(builder, a, builder.fdiv(_FLOATS(1.0), b))
    return builder.fdiv(a, b)


def _define_operator(operators: tuple[Any, ...], emit: Callable[..., Any], complex_operands: list[Any]) -> None:
    scalars = (types.Float, types.Integer)
    real_operands = [(REAL_LANES, REAL_LANES), *((REAL_LANES, s) for s in scalars), *((s, REAL_LANES) for s in scalars)]

    def result_type(a: Any, b: Any) -> Any:
        kinds = tuple("c" if t == COMPLEX_LANES else "r" if _is_real(t) else "?" for t in (a, b))
        if "".join(kinds) in complex_operands:
            return COMPLEX_LANES
        return REAL_LANES if kinds == ("r", "r") and REAL_LANES in (a, b) else None

    choices = {"c": (COMPLEX_LANES,), "r": (REAL_LANES, *scalars)}
    mixed = [(a, b) for left, right in complex_operands for a in choices[left] for b in choices[right]]
    for function in operators:
        type_callable(function)(lambda context: result_type)
        for pair in real_operands + mixed:
            lower_builtin(function, *pair)(_generator(emit))


_define_operator((operator.add, operator.iadd), _add, ["cc"])
_define_operator((operator.sub, operator.isub), _subtract, ["cc"])
_define_operator((operator.mul, operator.imul), _multiply, ["cc", "cr", "rc"])
_define_operator((operator.truediv, operator.itruediv), _divide, ["cr"])


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    """A scalar in every lane."""
    return REAL_LANES(value), _generator(lambda builder, value: value)


@intrinsic
def join(typing_context: Any, real: Any, imag: Any) -> Any:
    """real + j·imag."""
    return COMPLEX_LANES(real, imag), _generator(lambda builder, real, imag: [real, imag])


@intrinsic
def conj(typing_context: Any, z: Any) -> Any:
    return COMPLEX_LANES(z), _generator(lambda builder, z: [z[0], builder.fneg(z[1])])


@intrinsic
def multiply_add(typing_context: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a·b for complex lanes, in four fused operations where the operators take six."""
    return COMPLEX_LANES(total, a, b), _generator(_multiply_add)


@intrinsic
def abs2(typing_context: Any, z: Any) -> Any:
    """|z|². Which product is fused is fixed, so that copies of one loop round alike."""
    return REAL_LANES(z), _generator(lambda builder, z: _llvm(builder, "fmuladd", z[0], z[0], builder.fmul(z[1], z[1])))


@intrinsic
def sqrt(typing_context: Any, a: Any) -> Any:
    return REAL_LANES(a), _generator(lambda builder, a: _llvm(builder, "sqrt", a))


def _choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@intrinsic
def if_above(typing_context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest."""
    return REAL_LANES(a, b, then, otherwise), _generator(_choose)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """The larger of a and b; b where a is NaN."""
    return REAL_LANES(a, b), _generator(lambda builder, a, b: _choose(builder, a, b, a, b))


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """The smaller of a and b; b where a is NaN."""
    return REAL_LANES(a, b), _generator(lambda builder, a, b: _choose(builder, b, a, a, b))


@intrinsic
def lane_numbers(typing_context: Any) -> Any:
    """0, 1, ..., LANES - 1."""
    return REAL_LANES(), _generator(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))


@intrinsic
def lane(typing_context: Any, a: Any, number: Any) -> Any:
    """The value in one lane."""
    return types.float32(a, number), lambda context, builder, signature, values: builder.extract_element(*values)


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to bring the item at this flat offset into the cache. An offset outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address, word = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, offset), generate


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    """Combine the lanes in a fixed order, by halves."""
    width = LANES
    while width > 1:
        width //= 2
        halves = [ir.VectorType(ir.IntType(32), width)(list(range(at, at + width))) for at in (0, width)]
        vector = combine(builder, *(builder.shuffle_vector(vector, vector, half) for half in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def lane_sum(typing_context: Any, a: Any) -> Any:
    return types.float32(a), _generator(lambda builder, a: _fold(builder, a, _add))


@intrinsic
def lane_max(typing_context: Any, a: Any) -> Any:
    return types.float32(a), _generator(
        lambda builder, a: _fold(builder, a, lambda builder, x, y: _choose(builder, x, y, x, y))
    )


# LLVM would call the C library once per lane for logarithms and exponentials, so they are expanded here.

_MANTISSA_BITS = 23
_SQRT_HALF_BITS = 0x3F3504F3
_LN_2 = 0.6931471805599453


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Σ coefficients[i]·xⁱ."""
    total = _FLOATS(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _llvm(builder, "fmuladd", total, x, _FLOATS(coefficient))
    return total


def _log(builder: Any, a: Any) -> Any:
    """With a = m·2ᵉ, m in [√½, √2) and s = (m − 1)/(m + 1): ln a = e·ln 2 + 2(s + s³/3 + s⁵/5 + s⁷/7)."""
    bits, shift = builder.bitcast(a, _INTS), _INTS(_MANTISSA_BITS)
    exponent = builder.ashr(builder.sub(bits, _INTS(_SQRT_HALF_BITS)), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
    s = builder.fdiv(builder.fsub(mantissa, _FLOATS(1.0)), builder.fadd(mantissa, _FLOATS(1.0)))
    series = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), [2 / 1, 2 / 3, 2 / 5, 2 / 7]))
    return _llvm(builder, "fmuladd", builder.sitofp(exponent, _FLOATS), _FLOATS(_LN_2), series)


def _exp(builder: Any, a: Any) -> Any:
    """With a = e·ln 2 + r: exp a = 2ᵉ·(1 + r + ... + r⁶/6!)."""
    a = _choose(builder, a, _FLOATS(-80.0), a, _FLOATS(-80.0))
    a = _choose(builder, a, _FLOATS(80.0), _FLOATS(80.0), a)
    exponent = _llvm(builder, "rint", builder.fmul(a, _FLOATS(1 / _LN_2)))
    rest = _llvm(builder, "fmuladd", exponent, _FLOATS(-_LN_2), a)
    series = _polynomial(builder, rest, [1.0, 1.0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720])
    scale = builder.shl(builder.fptosi(exponent, _INTS), _INTS(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), scale), _FLOATS)


@intrinsic
def log(typing_context: Any, a: Any) -> Any:
    """ln a, for positive normal numbers."""
    return REAL_LANES(a), _generator(_log)


@intrinsic
def exp(typing_context: Any, a: Any) -> Any:
    """exp a, with a clipped to ±80."""
    return REAL_LANES(a), _generator(_exp)
