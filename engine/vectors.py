"""SIMD vectors for Numba kernels, as LLVM vector types. LLVM splits a wide one into the CPU's registers.

Vectors take `+ - * /`, comparisons and bit operators, with each other or with a scalar. Only
`multiply_add` and `add_products` may fuse a multiplication with an addition.
"""

import operator
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .compiling import cpu_features, inner

HAS_AVX512 = "+avx512bw" in cpu_features()
HAS_INT16_PRODUCTS = HAS_AVX512 or "+avx2" in cpu_features()

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = ir.IntType(1) if vector.dtype == types.boolean else manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


class _Emitter:
    """An LLVM builder, with the steps that the intrinsics share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def llvm_type(self, kind: Any) -> Any:
        return self.context.get_value_type(kind)

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))

    def splat(self, scalar: Any, lanes: int) -> Any:
        single = self.builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT32(0))
        return self.shuffle(single, single, [0] * lanes)

    def vector(self, value: Any, kind: Any, wanted: Vector) -> Any:
        if isinstance(kind, Vector):
            return value
        return self.splat(self.context.cast(self.builder, value, kind, wanted.dtype), wanted.lanes)

    def pointer(self, array: Any, array_kind: Any, index: Any, index_kind: Any, target: Any) -> Any:
        parts = zip(cgutils.unpack_tuple(self.builder, index), index_kind, strict=True)
        indexes = [self.context.cast(self.builder, part, kind, types.intp) for part, kind in parts]
        view = self.context.make_array(array_kind)(self.context, self.builder, array)
        item = cgutils.get_item_pointer(self.context, self.builder, array_kind, view, indexes)
        return self.builder.bitcast(item, target.as_pointer())

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [each.type for each in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def math(self, name: str, *arguments: Any) -> Any:
        return self.call(f"llvm.{name}.{_suffix(arguments[0].type)}", arguments[0].type, *arguments)


def _suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name


def _instruction(describe: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic of `describe(*argument types) -> (result type, emit(emitter, *argument values))`."""

    def typer(_context: Any, *kinds: Any) -> Any:
        result, emit = describe(*kinds)

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value = emit(_Emitter(context, builder), *values)
            return context.get_dummy_value() if result == types.none else value

        return result(*kinds), generate

    # Numba reads the parameters from the function, and expects the typing context first.
    described = signature(describe)
    context = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD)
    typer = wraps(describe)(typer)
    vars(typer)["__signature__"] = described.replace(parameters=[context, *described.parameters.values()])
    make: Any = intrinsic
    return make(prefer_literal=True)(typer)


def _define_operator(symbol: Callable[..., Any], on_floats: str | None, on_integers: str | None) -> None:
    compares = not str(on_floats or on_integers).isidentifier()

    def typer(left: Any, right: Any) -> Vector | None:
        if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
            return Vector(types.boolean, left.lanes) if compares else left
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, right_kind = signature.args
        operands = values[0], _Emitter(context, builder).vector(values[1], right_kind, vector)
        floats = isinstance(vector.dtype, types.Float)
        if compares:
            compare = builder.fcmp_unordered if on_floats == "!=" else builder.fcmp_ordered
            return (compare if floats else builder.icmp_signed)(on_floats, *operands)
        return getattr(builder, str(on_floats if floats else on_integers))(*operands)

    type_callable(symbol)(lambda _context: typer)
    lower_builtin(symbol, Vector, Vector)(generate)
    lower_builtin(symbol, Vector, types.Number)(generate)


for _row in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", None),
    (operator.and_, None, "and_"),
    (operator.or_, None, "or_"),
    (operator.xor, None, "xor"),
    (operator.lshift, None, "shl"),
    (operator.rshift, None, "lshr"),
    (operator.lt, "<", "<"),
    (operator.le, "<=", "<="),
    (operator.gt, ">", ">"),
    (operator.eq, "==", "=="),
    (operator.ne, "!=", "!="),
):
    _define_operator(*_row)


@_instruction
def splat(value: Any, lanes: Any) -> Any:
    """`value` in every lane."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector, lambda emit, scalar, _: emit.vector(scalar, value, vector)


@_instruction
def load(array: Any, index: Any, lanes: Any) -> Any:
    """Adjacent items, from the one at the tuple `index`. Nothing checks bounds."""
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(emit: _Emitter, data: Any, at: Any, _: Any) -> Any:
        return emit.builder.load(emit.pointer(data, array, at, index, emit.llvm_type(vector)), align=1)

    return vector, generate


@_instruction
def store(array: Any, index: Any, vector: Any) -> Any:
    def generate(emit: _Emitter, data: Any, at: Any, value: Any) -> None:
        emit.builder.store(value, emit.pointer(data, array, at, index, value.type), align=1)

    return types.none, generate


@_instruction
def gather(array: Any, index: Any, offsets: Any) -> Any:
    """The items at each of `offsets` past the one at `index`."""
    vector = Vector(array.dtype, offsets.lanes)

    def generate(emit: _Emitter, data: Any, at: Any, steps: Any) -> Any:
        builder, result = emit.builder, emit.llvm_type(vector)(ir.Undefined)
        first = emit.pointer(data, array, at, index, result.type.element)
        for position in map(_INT32, range(vector.lanes)):
            item = builder.load(builder.gep(first, [builder.extract_element(steps, position)]))
            result = builder.insert_element(result, item, position)
        return result

    return vector, generate


@_instruction
def load_address(address: Any, dtype: Any, lanes: Any) -> Any:
    vector = Vector(dtype.instance_type, lanes.literal_value)

    def generate(emit: _Emitter, at: Any, *_: Any) -> Any:
        return emit.builder.load(emit.builder.inttoptr(at, emit.llvm_type(vector).as_pointer()), align=1)

    return vector, generate


@_instruction
def load_first(address: Any, dtype: Any, count: Any) -> Any:
    """Eight lanes, of which those past `count` are zero and touch no memory."""
    vector = Vector(dtype.instance_type, 8)

    def generate(emit: _Emitter, at: Any, _: Any, wanted: Any) -> Any:
        kind, wanted = emit.llvm_type(vector), emit.vector(wanted, count, Vector(types.int32, 8))
        mask = emit.builder.icmp_signed("<", ir.Constant(wanted.type, list(range(8))), wanted)
        pointer = emit.builder.inttoptr(at, kind.as_pointer())
        return emit.call(f"llvm.masked.load.{_suffix(kind)}.p0", kind, pointer, _INT32(1), mask, kind(None))

    return vector, generate


@_instruction
def prefetch(address: Any) -> Any:
    """Start to bring an address into the cache. Any address is safe."""

    def generate(emit: _Emitter, at: Any) -> None:
        pointer = emit.builder.inttoptr(at, cgutils.voidptr_t)
        emit.call("llvm.prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(3), _INT32(1))

    return types.none, generate


@_instruction
def where(mask: Any, then: Any, otherwise: Any) -> Any:
    """`then` may be a scalar, and so may `otherwise` if `then` is not."""
    vector = then if isinstance(then, Vector) else otherwise

    def generate(emit: _Emitter, chosen: Any, first: Any, second: Any) -> Any:
        return emit.builder.select(chosen, emit.vector(first, then, vector), emit.vector(second, otherwise, vector))

    return vector, generate


def _extreme(comparison: str) -> Callable[..., Any]:
    def describe(first: Any, second: Any) -> Any:
        def generate(emit: _Emitter, left: Any, right: Any) -> Any:
            right = emit.vector(right, second, first)
            return emit.builder.select(emit.builder.fcmp_ordered(comparison, left, right), left, right)

        return first, generate

    return _instruction(describe)


# Both give their second argument where either is NaN.
smaller, larger = _extreme("<"), _extreme(">")


def _unary(name: str) -> Callable[..., Any]:
    return _instruction(lambda vector: (vector, lambda emit, value: emit.math(name, value)))


absolute, square_root, floor, round_even = _unary("fabs"), _unary("sqrt"), _unary("floor"), _unary("rint")


@_instruction
def multiply_add(first: Any, second: Any, addend: Any) -> Any:
    """Fused only where that is faster, so the last bit depends on the CPU."""
    return first, lambda emit, *values: emit.math("fmuladd", *values)


@_instruction
def product_error(first: Any, second: Any) -> Any:
    """Exactly what rounding takes from the product of two scalars or vectors."""

    def generate(emit: _Emitter, left: Any, right: Any) -> Any:
        return emit.math("fma", left, right, emit.builder.fneg(emit.builder.fmul(left, right)))

    return first, generate


@_instruction
def convert(vector: Any, dtype: Any) -> Any:
    """The same values in another type."""
    source, result = vector.dtype, Vector(dtype.instance_type, vector.lanes)

    def generate(emit: _Emitter, value: Any, _: Any) -> Any:
        builder, kind = emit.builder, emit.llvm_type(result)
        if isinstance(source, types.Integer):
            return builder.sitofp(value, kind)
        if isinstance(result.dtype, types.Integer):
            return builder.fptosi(value, kind)
        return (builder.fpext if source.bitwidth < result.dtype.bitwidth else builder.fptrunc)(value, kind)

    return result, generate


@_instruction
def reinterpret(vector: Any, dtype: Any) -> Any:
    """The same bits in another type of the same width."""
    result = Vector(dtype.instance_type, vector.lanes)
    return result, lambda emit, value, _: emit.builder.bitcast(value, emit.llvm_type(result))


@_instruction
def lane(vector: Any, index: Any) -> Any:
    return vector.dtype, lambda emit, value, at: emit.builder.extract_element(value, at)


@_instruction
def bits(mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer, first lane lowest."""

    def generate(emit: _Emitter, value: Any) -> Any:
        return emit.builder.zext(emit.builder.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64, generate


@_instruction
def lowest_bit(number: Any) -> Any:
    return types.int64, lambda emit, value: emit.builder.cttz(value, ir.IntType(1)(0))


@_instruction
def smallest_lane(vector: Any) -> Any:
    """For a vector with no NaN."""

    def generate(emit: _Emitter, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low, high = (emit.shuffle(value, value, range(start, start + half)) for start in (0, half))
            value = emit.builder.select(emit.builder.fcmp_ordered("<", low, high), low, high)
        return emit.builder.extract_element(value, _INT32(0))

    return vector.dtype, generate


@_instruction
def transpose(rows: Any) -> Any:
    """A tuple of eight vectors of eight lanes, turned about its diagonal."""

    def generate(emit: _Emitter, packed: Any) -> Any:
        values = cgutils.unpack_tuple(emit.builder, packed)
        for step in (1, 2, 4):  # Swap the off-diagonal blocks of each size.
            upper = [8 + at - step if at & step else at for at in range(8)]
            lower = [8 + at if at & step else at + step for at in range(8)]
            values = [
                emit.shuffle(values[row & ~step], values[row | step], lower if row & step else upper)
                for row in range(8)
            ]
        return cgutils.pack_array(emit.builder, values)

    return rows, generate


@_instruction
def add_products(totals: Any, vector: Any, array: Any, index: Any) -> Any:
    """For a tuple of vectors: `totals[i] + vector * array[index + i]`.

    With int32 totals, each 32-bit word holds two int16 values, and both products are added.
    """

    def generate(emit: _Emitter, packed: Any, left: Any, data: Any, at: Any) -> Any:
        builder, results = emit.builder, []
        first = emit.pointer(data, array, at, index, left.type.element)
        for offset, total in enumerate(cgutils.unpack_tuple(builder, packed)):
            right = emit.splat(builder.load(builder.gep(first, [_INT32(offset)])), vector.lanes)
            if vector.dtype == types.int32:
                results.append(builder.add(total, _pair_products(emit, left, right)))
            else:
                results.append(emit.math("fmuladd", left, right, total))
        return cgutils.pack_array(builder, results)

    return totals, generate


@_instruction
def add_squared_gaps(totals: Any, vector: Any, array: Any, index: Any, rows: Any) -> Any:
    """For a tuple of vectors: `totals[i]` plus the squares of `vector` less the items `rows[i]` rows past `index`."""

    def generate(emit: _Emitter, packed: Any, left: Any, data: Any, at: Any, steps: Any) -> Any:
        builder, results = emit.builder, []
        first = emit.pointer(data, array, at, index, left.type.element)
        width = builder.extract_value(emit.context.make_array(array)(emit.context, builder, data).shape, 1)
        for offset, total in enumerate(cgutils.unpack_tuple(builder, packed)):
            row = builder.sext(builder.extract_element(steps, _INT32(offset)), width.type)
            items = builder.bitcast(builder.gep(first, [builder.mul(row, width)]), left.type.as_pointer())
            gap = builder.fsub(left, builder.load(items, align=1))
            results.append(builder.fadd(total, builder.fmul(gap, gap)))
        return cgutils.pack_array(builder, results)

    return totals, generate


def _pair_products(emit: _Emitter, left: Any, right: Any) -> Any:
    lanes = left.type.count
    if not HAS_INT16_PRODUCTS:
        return left  # The screen never asks for int16 on such a CPU, but its code must compile.
    name, native = ("llvm.x86.avx512.pmaddw.d.512", 16) if HAS_AVX512 else ("llvm.x86.avx2.pmadd.wd", 8)
    if lanes == native:
        halves = ir.VectorType(ir.IntType(16), 2 * lanes)
        return emit.call(name, left.type, emit.builder.bitcast(left, halves), emit.builder.bitcast(right, halves))
    low, high = (
        _pair_products(emit, emit.shuffle(left, left, part), emit.shuffle(right, right, part))
        for part in (range(lanes // 2), range(lanes // 2, lanes))
    )
    return emit.shuffle(low, high, range(lanes))


@inner
def load_doubles(address: int, size: int, count: int) -> Any:
    """As `load_first`, from float64 or float32 values of that `size`."""
    if size == 8:
        return load_first(address, np.float64, count)
    return convert(load_first(address, np.float32, count), np.float64)
