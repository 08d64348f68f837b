"""The machine code of the intrinsics and byte readers. It needs numba, so only the compiler imports it."""

import math
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import lower_builtin, type_callable

from feature_extractor.compiled import intrinsics, octets
from feature_extractor.compiled.layout import CACHE_LINE
from feature_extractor.compiled.numba_internals import check_index, in_array_of

_NEGLIGIBLE = 1e-6
_BIT, _BYTE, _INT, _WORD = map(ir.IntType, (1, 8, 32, 64))
_POINTER = _BYTE.as_pointer()
types: Any = numba.types


def _copy_memory(builder: Any, target: Any, source: Any, size: Any) -> None:
    memcpy = builder.module.declare_intrinsic("llvm.memcpy", [_POINTER, _POINTER, _WORD])
    builder.call(
        memcpy, [builder.bitcast(target, _POINTER), builder.bitcast(source, _POINTER), size, _BIT(0)]
    )


def _checked_load(context: Any, builder: Any, array: Any, value: Any, at: Any, kind: Any, count: int) -> Any:
    """`count` elements from `at` on, as one value of this kind."""
    parts = context.make_array(array)(context, builder, value)
    check_index(context, builder, at, builder.sub(builder.extract_value(parts.shape, 0), _WORD(count - 1)))
    pointer = builder.bitcast(builder.gep(parts.data, [at]), kind.as_pointer())
    return builder.load(in_array_of(context.get_data_type(array.dtype), pointer), align=1)


@type_callable(intrinsics.clear)
def _type_clear(_: Any) -> Any:
    return lambda record: types.void


@lower_builtin(intrinsics.clear, types.Record)
def _clear(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memset = builder.module.declare_intrinsic("llvm.memset", [_POINTER, _WORD])
    record, size = builder.bitcast(arguments[0], _POINTER), _WORD(signature.args[0].size)
    builder.call(memset, [record, _BYTE(0), size, _BIT(0)])
    return context.get_dummy_value()


@type_callable(intrinsics.copy)
def _type_copy(_: Any) -> Any:
    return lambda target, source: types.void if target == source else None


@lower_builtin(intrinsics.copy, types.Record, types.Record)
def _copy(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _copy_memory(builder, arguments[0], arguments[1], _WORD(signature.args[0].size))
    return context.get_dummy_value()


@type_callable(intrinsics.prefetch)
def _type_prefetch(_: Any) -> Any:
    return lambda array, index: types.void(array, types.int64)


@lower_builtin(intrinsics.prefetch, types.Array, types.int64)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = builder.bitcast(builder.gep(array.data, [arguments[1]]), _POINTER)
    kind = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
    instruction = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    size = context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype))
    for_reading, keep_close, as_data = _INT(0), _INT(3), _INT(1)
    # Long arrays begin on a cache line, which limits how far into a line an element can begin.
    last_offset = size - math.gcd(size, CACHE_LINE)
    for offset in {*range(0, last_offset, CACHE_LINE), last_offset}:
        builder.call(instruction, [builder.gep(element, [_INT(offset)]), for_reading, keep_close, as_data])
    return context.get_dummy_value()


def _in_every_lane(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, kind.count)(None))


@type_callable(intrinsics.matches)
def _type_matches(_: Any) -> Any:
    def signature(words: Any, at: Any, mask: Any, value: Any) -> Any:
        is_fit = words.dtype == types.int32 and words.layout == "C"
        return types.int64(words, types.int64, types.int32, types.int32) if is_fit else None

    return signature


@lower_builtin(intrinsics.matches, types.Array, types.int64, types.int32, types.int32)
def _matches(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.VectorType(_INT, intrinsics.COMPARED_AT_ONCE)
    words = _checked_load(context, builder, signature.args[0], arguments[0], arguments[1], kind, kind.count)
    mask, value = (_in_every_lane(builder, kind, argument) for argument in arguments[2:])
    equal = builder.icmp_signed("==", builder.and_(words, mask), value)
    return builder.zext(builder.bitcast(equal, ir.IntType(kind.count)), _WORD)


@type_callable(intrinsics.lowest_bit)
def _type_lowest_bit(_: Any) -> Any:
    return lambda bits: types.int64(types.int64)


@lower_builtin(intrinsics.lowest_bit, types.int64)
def _lowest_bit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], _BIT(0))


@type_callable(intrinsics.folded_product)
def _type_folded_product(_: Any) -> Any:
    return lambda left, right: types.int64(types.int64, types.int64)


@lower_builtin(intrinsics.folded_product, types.int64, types.int64)
def _folded_product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    wide, word = ir.IntType(128), ir.IntType(64)
    product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
    return builder.xor(builder.trunc(product, word), builder.trunc(builder.lshr(product, wide(64)), word))


@type_callable(intrinsics.copy_from_c)
def _type_copy_from_c(_: Any) -> Any:
    return lambda target, address: types.void(target, types.int64)


@lower_builtin(intrinsics.copy_from_c, types.Array, types.int64)
def _copy_from_c(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target = context.make_array(signature.args[0])(context, builder, arguments[0])
    source = builder.inttoptr(arguments[1], target.data.type)
    _copy_memory(builder, target.data, source, target.nitems)
    return context.get_dummy_value()


@type_callable(intrinsics.call_c)
def _type_call_c(_: Any) -> Any:
    return lambda function, first, second, data: types.int32(types.int64, first, second, data)


@lower_builtin(intrinsics.call_c, types.int64, types.Record, types.Record, types.Array)
def _call_c(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[3])(context, builder, arguments[3]).data
    pointers = [builder.bitcast(pointer, _POINTER) for pointer in (arguments[1], arguments[2], data)]
    kind = ir.FunctionType(_INT, [_POINTER] * len(pointers))
    return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), pointers)


@type_callable(intrinsics.member)
def _type_member(_: Any) -> Any:
    return lambda enum, value: enum.member_type(enum, types.int64)


@lower_builtin(intrinsics.member, types.IntEnumClass, types.int64)
def _member(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return arguments[1]


def _as_vector(builder: Any, record: Any, kind: Any) -> tuple[Any, Any]:
    """A record's Float32 fields as one value, and the pointer that it was loaded from."""
    pointer = builder.bitcast(record, ir.VectorType(ir.FloatType(), kind.size // 4).as_pointer())
    return builder.load(pointer, align=4), pointer


def _store_above(builder: Any, values: Any, least: float, pointer: Any) -> None:
    floor, zeros = (ir.Constant(values.type, [value] * values.type.count) for value in (least, 0.0))
    builder.store(builder.select(builder.fcmp_ordered(">", values, floor), values, zeros), pointer, align=4)


@type_callable(intrinsics.accumulate)
def _type_accumulate(_: Any) -> Any:
    return lambda totals, changes: types.void if totals == changes else None


@lower_builtin(intrinsics.accumulate, types.Record, types.Record)
def _accumulate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (totals, pointer), (changes, _) = (_as_vector(builder, record, signature.args[0]) for record in arguments)
    _store_above(builder, builder.fadd(totals, changes), 0.0, pointer)
    return context.get_dummy_value()


@type_callable(intrinsics.scale)
def _type_scale(_: Any) -> Any:
    return lambda totals, factor: types.void(totals, types.float32)


@lower_builtin(intrinsics.scale, types.Record, types.float32)
def _scale(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    totals, pointer = _as_vector(builder, arguments[0], signature.args[0])
    factors = _in_every_lane(builder, totals.type, arguments[1])
    _store_above(builder, builder.fmul(totals, factors), _NEGLIGIBLE, pointer)
    return context.get_dummy_value()


def _define_reader(function: Callable[..., int], size: int, swapped: bool) -> None:
    @type_callable(function)
    def _type(_: Any) -> Any:
        return lambda data, at: types.int64(data, types.int64) if data.layout == "C" else None

    @lower_builtin(function, types.Array, types.int64)
    def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, at = arguments
        value = _checked_load(context, builder, signature.args[0], data, at, ir.IntType(8 * size), size)
        return builder.zext(builder.bswap(value) if swapped else value, _WORD)


# Every supported processor is little-endian.
_define_reader(octets.u8, 1, swapped=False)
_define_reader(octets.u16, 2, swapped=True)
_define_reader(octets.u32, 4, swapped=True)
_define_reader(octets.u32_little, 4, swapped=False)
_define_reader(octets.i64, 8, swapped=True)
