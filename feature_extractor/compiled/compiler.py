"""Compiles every entry kernel into one object file, on standard output.

With no arguments the code is for LLVM to load on this processor, and with `library` for a linker.
With a target and a processor, such as `aarch64-unknown-linux-gnu generic`, it is for a package.
"""

import gc
import importlib
import pkgutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import register_jitable

import feature_extractor
from feature_extractor.compiled import numba_internals
from feature_extractor.compiled.jit import ENTRIES, HOT, KERNELS, OUT_OF_BOUNDS, RARE
from feature_extractor.compiled.layout import layout

_OPTIONS: dict[str, Any] = {"boundscheck": True, "error_model": "numpy", "_nrt": False}
_FOR_LINKER: dict[str, Any] = {"reloc": "pic", "codemodel": "small"}
_LLVM_OPTIONS = (
    "-inline-threshold=1500",  # six times LLVM's own: most kernels are small, and run for every packet
    "-disable-machine-licm",  # most loops run once, so what is moved out of them only takes up registers
)
types: Any = numba.types


@cache
def _register_kernels() -> None:
    for found in pkgutil.walk_packages(feature_extractor.__path__, "feature_extractor."):
        if found.name != __spec__.name:
            importlib.import_module(found.name)
    for function in KERNELS:
        register_jitable(**_OPTIONS, no_cfunc_wrapper=True)(function)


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


@cache
def c_function(entry: Callable[..., int]) -> Any:
    """The entry as numba's `cfunc`. Called by itself, this uses nothing but numba's own compiler."""
    _register_kernels()
    declared = [kind for name, kind in entry.__annotations__.items() if name != "return"]
    arguments = [types.int64 if kind is int else numba.from_dtype(layout(kind)) for kind in declared]
    return numba.cfunc(types.int64(*arguments), **_OPTIONS)(_guarded(entry))


def _linked_entries() -> Any:
    """One LLVM module, which exports each entry under its own name and nothing else."""
    _register_kernels()
    numba_internals.forbid_negative_indexes()
    numba_internals.simplify_faults()
    numba_internals.simplify_slices()
    numba_internals.tell_places_apart()
    modules = numba_internals.defer_linking()
    exported = {c_function(entry).native_name: entry.__name__ for entry in ENTRIES}
    module, *others = modules
    for other in others:
        module.link_in(other)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name in exported:
            symbol.name = exported[symbol.name]
        elif not symbol.is_declaration and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    for kernels, attribute in ((RARE, "noinline"), (HOT, "alwaysinline")):
        prefixes = tuple(map(numba_internals.symbol_prefix, kernels))
        for symbol in module.functions:
            if symbol.name.startswith(prefixes):
                symbol.add_function_attribute(attribute)
    return module


def _machine(arguments: list[str]) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if len(arguments) == 2:
        triple, cpu = arguments
        return llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, opt=3, **_FOR_LINKER)
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=3,
        **(_FOR_LINKER if arguments == ["library"] else {"jit": True}),
    )


def compile_entries(machine: Any) -> bytes:
    module = _linked_entries()
    for option in _LLVM_OPTIONS:
        llvm.set_option("meterwatch", option)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = True
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


if __name__ == "__main__":
    gc.set_threshold(200_000, 50)  # the collector has little to find here
    with redirect_stdout(sys.stderr):  # numba's debugging options print
        code = compile_entries(_machine(sys.argv[1:]))
    sys.stdout.buffer.write(code)
