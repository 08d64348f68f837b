"""All that the compiler needs of numba's private parts. After an upgrade of numba, look here first.

`tests/feature_extractor/compiled/test_plain_numba.py` checks that none of it changes a record.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import callconv, cgutils, codegen, itanium_mangler
from numba.extending import lower_builtin

_ODDS_OF_A_FAULT = [1, 1 << 20]
types: Any = numba.types


def defer_linking() -> list[Any]:
    """From now on numba generates no machine code, and adds each function's LLVM module to the list.

    Left alone, it would link, optimise and assemble each kernel again inside every caller, at twice the cost.
    """
    modules: list[Any] = []

    class DeferredLibrary(codegen.JITCodeLibrary):
        def add_ir_module(self, module: Any) -> None:
            _declare_places(module)
            super().add_ir_module(module)

        def add_llvm_module(self, module: Any) -> None:
            modules.append(module)

        def finalize(self) -> None:
            self._finalized = True

    generator: Any = codegen.JITCPUCodegen
    generator._library_class = DeferredLibrary
    generator.set_env = lambda *_: None  # it would write into code that was never loaded
    # Putting the large records into words, which nobody sees, took a tenth of numba's time.
    types.Record.__repr__ = cache(types.Record.__repr__)
    return modules


def symbol_prefix(function: Callable[..., Any]) -> str:
    """How the symbol of each compiled version of a function begins."""
    name = itanium_mangler.mangle_identifier(f"{function.__module__}.{function.__name__}")
    return f"_Z{name.removesuffix('E')}B"


def check_index(context: Any, builder: Any, index: Any, length: Any) -> None:
    """Emit the check that numba puts before an array access."""
    cgutils.do_boundscheck(context, builder, index, length)


def forbid_negative_indexes() -> None:
    """In a record's arrays they are out of bounds, rather than counted from the end: safer, and faster."""

    def element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = context.cast(builder, arguments[1], signature.args[1], types.int64)
        by_unsigned = signature.return_type(signature.args[0], types.uint64)
        return context.get_function(operator.getitem, by_unsigned)(builder, [arguments[0], index])

    for index_type in (types.int8, types.int16, types.int32, types.int64):
        lower_builtin(operator.getitem, types.NestedArray, index_type)(element)


def simplify_faults() -> None:
    """A failed check only returns an error, since nothing reads the exception, and it is all but never taken.

    At numba's odds of 1 in 100, LLVM takes whatever follows a few hundred checks for rarely reached.
    """

    def tell_handler(convention: Any, builder: Any) -> None:
        """An `except` in the same function asks only whether this pointer is set."""
        pointer = convention._get_excinfo_argument(builder.function)
        builder.store(builder.inttoptr(ir.IntType(64)(1), pointer.type.pointee), pointer)

    def note_exception(convention: Any, builder: Any, *_: Any, **__: Any) -> None:
        if hasattr(builder, "_in_try_block"):
            tell_handler(convention, builder)

    def propagate(convention: Any, builder: Any, status: Any) -> None:
        with builder.if_then(builder.not_(convention.check_try_status(builder).in_try)):
            builder.ret(callconv.RETCODE_USEREXC)
        tell_handler(convention, builder)

    @contextmanager
    def if_unlikely(builder: Any, condition: Any) -> Iterator[None]:
        before = builder.block
        with builder.if_then(condition):
            before.terminator.set_weights(_ODDS_OF_A_FAULT)
            yield

    convention: Any = callconv.CPUCallConv
    convention.set_static_user_exc, convention.return_status_propagate = note_exception, propagate
    cgutils.if_unlikely = if_unlikely


def simplify_slices() -> None:
    """The same slices in a quarter of the instructions, by leaving negative bounds to a branch."""

    def from_start(builder: Any, bound: Any, length: Any) -> Any:
        from_end = builder.add(bound, length)
        from_end = builder.select(cgutils.is_neg_int(builder, from_end), length.type(0), from_end)
        return builder.select(cgutils.is_neg_int(builder, bound), from_end, bound)

    @lower_builtin(operator.getitem, types.Array, types.slice2_type)
    def part(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, result = signature.args[0], context.make_array(signature.return_type)(context, builder)
        if kind.ndim != 1 or kind.layout != "C":
            raise TypeError("a kernel may slice only a flat, contiguous array")
        whole = context.make_array(kind)(context, builder, arguments[0])
        bounds = context.make_helper(builder, signature.args[1], arguments[1])
        length = builder.extract_value(whole.shape, 0)
        with cgutils.if_unlikely(
            builder, cgutils.is_neg_int(builder, builder.or_(bounds.start, bounds.stop))
        ):
            bounds.start, bounds.stop = (
                from_start(builder, at, length) for at in (bounds.start, bounds.stop)
            )
        # Neither is negative now. These signs let LLVM drop the comparison with a bound that was left out.
        stop = builder.select(builder.icmp_signed("<", bounds.stop, length), bounds.stop, length)
        start = builder.select(builder.icmp_unsigned("<", bounds.start, stop), bounds.start, stop)
        size = length.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        shape = [builder.sub(stop, start, flags=["nuw", "nsw"])]
        data = builder.gep(whole.data, [start])
        context.populate_array(result, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None)
        return result._getvalue()


def tell_places_apart() -> None:
    """Let LLVM know that writing one field changes no other field, and no array's element.

    Otherwise, after each write, it reads and checks everything again. So no kernel may see one place as two
    types, and no two arguments of an entry may overlap. `defer_linking` passes the notes on to LLVM.
    """
    field_pointer, element_pointer = cgutils.get_record_member, cgutils.get_item_pointer2

    def field(builder: Any, record: Any, offset: int, kind: Any) -> Any:
        pointer = field_pointer(builder, record, offset, kind)
        pointer.place = f"byte {offset} of {record.type.pointee.count}"
        return pointer

    def element(*arguments: Any, **options: Any) -> Any:
        pointer = element_pointer(*arguments, **options)
        return in_array_of(pointer.type.pointee, pointer)

    cgutils.get_record_member, cgutils.get_item_pointer2 = field, element


def in_array_of(kind: Any, pointer: Any) -> Any:
    """Note, for `tell_places_apart`, where a pointer leads."""
    pointer.place = f"array of {kind}"
    return pointer


def _declare_places(module: Any) -> None:
    """As LLVM's type-based alias metadata. An access that has none may touch any place."""
    root, zero = module.add_metadata(["places"]), ir.IntType(64)(0)
    for block in (block for function in module.functions for block in function.blocks):
        for instruction in block.instructions:
            pointer = instruction.operands[-1] if instruction.opname in ("load", "store") else None
            place = getattr(pointer, "place", None)
            if pointer and place and not isinstance(pointer.type.pointee, ir.Aggregate):
                kind = module.add_metadata([place, root, zero])
                instruction.set_metadata("tbaa", module.add_metadata([kind, kind, zero]))
