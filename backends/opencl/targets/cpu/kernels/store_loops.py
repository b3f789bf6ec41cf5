"""An innermost loop of stores. Where they end in a table of bytes, AVX-512 looks up four vectors at once."""

import math
from collections.abc import Sequence

from armnn_cli.backends.opencl.codegen.emitter import lane_variable
from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, Operand, apply, const, substituter
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import (
    CpuEmitter,
    is_byte_lookup,
    less_offset,
    unclamped,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import WIDEST_VECTOR

_TOGETHER = 4
_MOST_WASTE = 1 / 6


def store_loop(code: CpuEmitter, axis: Expr, stop: Operand, stores: Sequence[Store]) -> None:
    """Do the stores for each value of `axis` below `stop`."""
    code.hoist(expr for store in stores for expr in store.expressions)
    stop, turns = const(stop), _TOGETHER // math.gcd(len(stores), _TOGETHER)
    # Turns past the end repeat the last.
    is_even = stop.op == "const" and stop.value % turns == 0
    positions = [axis + n if is_even or not n else apply("min", axis + n, stop - 1) for n in range(turns)]
    if -axis.extent % turns <= axis.extent * _MOST_WASTE and _are_like_lookups(code, stores):
        unrolled = [store.rewritten(substituter({axis: at})) for at in positions for store in stores]
        if _are_like_lookups(code, unrolled):
            with code.loop(axis, stop=code.value(stop), step=turns):
                for first in range(0, len(unrolled), _TOGETHER):
                    _look_up_together(code, unrolled[first : first + _TOGETHER])
            return
    with code.loop(axis, stop=code.value(stop)):
        for store in stores:
            code.store(store)


def _are_like_lookups(code: CpuEmitter, stores: Sequence[Store]) -> bool:
    """Whether all put bytes in order, from one table, by indices that a `char` or a `uchar` holds."""
    forms = set()
    for store in stores:
        lane, (found, offset) = lane_variable(store.index), less_offset(store.value)
        if found.op != "load" or not (code.processor.has_vbmi and is_byte_lookup(found, code.processor)):
            return False
        in_order = lane is not None and stride_along(store.index, lane) == 1 and store.guard is TRUE
        key, lift = less_offset(found.args[0])
        if not in_order or store.buffer.dtype.itemsize > 1 or (key.low < 0 and key.high > 127):
            return False
        forms.add((found.value, offset, lift, key.low, key.high))
    return len(forms) == 1 and all(low >= -128 and high <= 255 for *_, low, high in forms)


def _look_up_together(code: CpuEmitter, stores: Sequence[Store]) -> None:
    loads, offsets = zip(*(less_offset(store.value) for store in stores), strict=True)
    keys, lifts = zip(*(less_offset(found.args[0]) for found in loads), strict=True)
    low, high = keys[0].low, keys[0].high
    wide = ", ".join(code.value(unclamped(key)) for key in keys)  # Packing clamps them, at far less cost.
    packed = f"pack_{'chars' if low < 0 else 'uchars'}({wide}, {code.number(low)}, {code.number(high)})"
    table = f"(global const uchar64_at*){code.pointer(loads[0].value)}"
    name, found = code.fresh_name(), f"look_up_64({table}, {packed} + (uchar){lifts[0]})"
    code.line(f"const uchar64 {name} = {found} + (uchar){offsets[0]};")
    _write(code, stores, name)


def _write(code: CpuEmitter, stores: Sequence[Store], packed: str) -> None:
    """In as few pieces as the places allow."""
    first, half = stores[0], len(stores) // 2
    if all(
        store.buffer is first.buffer and store.index - first.index is const(n * WIDEST_VECTOR)
        for n, store in enumerate(stores)
    ):
        start = first.index - (lane_variable(first.index) or 0)
        place = code.memory(first.buffer, start, f"uchar{len(stores) * WIDEST_VECTOR}", written=True)
        code.line(f"{place} = {packed};")
    else:
        _write(code, stores[:half], f"{packed}.lo")
        _write(code, stores[half:], f"{packed}.hi")
