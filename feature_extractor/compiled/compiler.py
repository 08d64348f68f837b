"""Compiles every entry kernel into one object file. Run by `jit` as a child process."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

import feature_extractor
from feature_extractor.compiled import intrinsics
from feature_extractor.compiled.jit import ENTRIES, KERNELS, OUT_OF_BOUNDS
from feature_extractor.compiled.layout import layout

_OPTIONS: dict[str, Any] = {"boundscheck": True, "error_model": "numpy", "_nrt": False}
_CACHE_LINE = 64
types: Any = numba.types


@type_callable(intrinsics.clear)
def _type_clear(_: Any) -> Any:
    return lambda record: types.void


@lower_builtin(intrinsics.clear, types.Record)
def _clear(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cgutils.memset(builder, arguments[0], context.get_constant(types.intp, signature.args[0].size), 0)
    return context.get_dummy_value()


@type_callable(intrinsics.copy)
def _type_copy(_: Any) -> Any:
    return lambda target, source: types.void if target == source else None


@lower_builtin(intrinsics.copy, types.Record, types.Record)
def _copy(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cgutils.raw_memcpy(
        builder, arguments[0], arguments[1], context.get_constant(types.intp, signature.args[0].size), 1
    )
    return context.get_dummy_value()


@type_callable(intrinsics.prefetch)
def _type_prefetch(_: Any) -> Any:
    return lambda array, index: types.void(array, types.int64)


@lower_builtin(intrinsics.prefetch, types.Array, types.int64)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, word = context.make_array(signature.args[0])(context, builder, arguments[0]), cgutils.int32_t
    element = builder.bitcast(builder.gep(array.data, [arguments[1]]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    size = context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype))
    for offset in {*range(0, size, _CACHE_LINE), size - 1}:
        builder.call(instruction, [builder.gep(element, [word(offset)]), word(0), word(3), word(1)])
    return context.get_dummy_value()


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
    cgutils.raw_memcpy(builder, target.data, source, target.nitems, 1)
    return context.get_dummy_value()


@type_callable(intrinsics.member)
def _type_member(_: Any) -> Any:
    return lambda enum, value: enum.member_type(enum, types.int64)


@lower_builtin(intrinsics.member, types.IntEnumClass, types.int64)
def _member(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return arguments[1]


def _guarded(function: Callable[..., int]) -> Callable[..., int]:
    """A failed bounds check becomes a return value, so the machine code needs nothing from numba."""

    def guarded(*arguments: Any) -> int:
        try:
            return function(*arguments)
        except Exception:
            return OUT_OF_BOUNDS

    call: Any = register_jitable(**_OPTIONS)(guarded)
    by_arity: list[Callable[..., int]] = [
        lambda a: call(a),
        lambda a, b: call(a, b),
        lambda a, b, c: call(a, b, c),
    ]
    return by_arity[function.__code__.co_argcount - 1]


def _compile_entry(function: Callable[..., int]) -> Any:
    declared = [kind for name, kind in function.__annotations__.items() if name != "return"]
    arguments = [types.int64 if kind is int else numba.from_dtype(layout(kind)) for kind in declared]
    compiled = numba.cfunc(types.int64(*arguments), **_OPTIONS)(_guarded(function))
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = function.__name__
        elif not symbol.is_declaration and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    return module


def compile_entries() -> bytes:
    for found in pkgutil.walk_packages(feature_extractor.__path__, "feature_extractor."):
        if found.name != __spec__.name:
            importlib.import_module(found.name)
    for function in KERNELS:
        register_jitable(**_OPTIONS)(function)
    module, *others = (_compile_entry(function) for function in ENTRIES)
    for other in others:
        module.link_in(other)
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3, jit=True
    )
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


if __name__ == "__main__":
    # Each kernel would otherwise be optimised again inside every caller. One pass at the end is enough.
    numba.config.OPT = type(numba.config.OPT)(0)  # type: ignore[attr-defined]
    destination = Path(sys.argv[1])
    with destination.with_suffix(".partial").open("wb") as partial:
        partial.write(compile_entries())
        partial.flush()
        os.fsync(partial.fileno())
    Path(partial.name).replace(destination)
