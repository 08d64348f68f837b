"""Marks functions as kernels, and calls their machine code.

Numba compiles them once per install, in a child process. The sensor only loads the result, because
importing numba would cost it 80 MB and most of a second at every start. The Debian package
brings them compiled, as a shared library, and needs neither numba nor LLVM.

To debug a kernel, set METERWATCH_PLAIN_NUMBA=1. Numba then compiles in this process and in its usual way, so
that its options apply: NUMBA_FULL_TRACEBACKS=1 prints each index that is out of bounds, for example.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from feature_extractor.compiled.cache import code_path, linker, load
from feature_extractor.system.files import create_in_memory
from feature_extractor.system.memory_tuning import release_start_up_pages

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGED_LIBRARY = Path(__file__).with_name("kernels.so")
OUT_OF_BOUNDS = -1
HOT: list[Callable[..., Any]] = []
RARE: list[Callable[..., Any]] = []
KERNELS: list[Callable[..., Any]] = []
ENTRIES: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    """Compiled code that other compiled code calls. It allocates nothing, and every index is checked."""
    KERNELS.append(function)
    return function


def rare_kernel(function: Function) -> Function:
    """A kernel that is seldom reached. It stays out of line, which leaves its callers small and fast."""
    RARE.append(function)
    return kernel(function)


def hot_kernel(function: Function) -> Function:
    """A large kernel that runs for every packet. It is compiled into its callers, whatever its size."""
    HOT.append(function)
    return kernel(function)


class Entry:
    """A kernel that Python or C calls. It takes up to three records or integers, and returns 0 or more."""

    def __init__(self, function: Callable[..., int]) -> None:
        ENTRIES.append(kernel(function))
        self._function = function
        self._prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * function.__code__.co_argcount)

    @property
    def address(self) -> int:
        if os.environ.get("METERWATCH_PLAIN_NUMBA"):
            from feature_extractor.compiled.compiler import c_function

            return c_function(self._function).address
        return _loaded_code()(self._function.__name__)

    def bind(self, *records: Any) -> Callable[..., int]:
        """The kernel as a function of its remaining arguments: integers, or the addresses of records."""
        native, pointers = self._prototype(self.address), [record.ctypes.data for record in records]

        def call(*integers: int, _kept_alive: Any = records) -> int:
            result = native(*pointers, *integers)
            if result == OUT_OF_BOUNDS:
                raise IndexError(f"{self._function.__name__} was stopped from reaching outside a buffer")
            return result

        return call


@cache
def _loaded_code() -> Callable[[str], Any]:
    """Gives an entry's address by its name."""
    if _PACKAGED_LIBRARY.exists():
        addresses = _addresses_in_library(_PACKAGED_LIBRARY)
    elif linker():
        # From memory, so that what runs is what was checked, and the cache may be on a noexec mount.
        with os.fdopen(create_in_memory("kernels.so"), "wb", buffering=0, closefd=False) as file:
            file.write(load(code_path()))
            addresses = _addresses_in_library(Path(f"/proc/self/fd/{file.fileno()}"))
    else:
        addresses = _addresses_in_object(load(code_path()))
        if sys.platform == "linux":
            release_start_up_pages()
    return addresses


def _addresses_in_library(path: Path) -> Callable[[str], Any]:
    library = ctypes.CDLL(str(path))
    return lambda name: ctypes.cast(library[name], ctypes.c_void_p).value


def _addresses_in_object(code: bytes) -> Callable[[str], Any]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address


def ensure_compiled() -> None:
    """Compile now, if that is still to do, rather than at the first packet."""
    _loaded_code()
