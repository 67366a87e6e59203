"""Numba decorators for hepad's kernels, which are cached on disk and release the GIL."""

from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.extending import intrinsic

from hepad.core.cache import ensure_writable_cache

# Without a writable cache directory, decorating a kernel raises.
ensure_writable_cache()
config.reload_config()

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}

kernel: Any = njit(**_OPTIONS)

# For helpers in hot loops, which may not allocate.
# Without the private `_nrt` flag, reference counts make jet features take 1.6 times as long.
_INLINED: dict[str, Any] = {"_nrt": False, "forceinline": True}
inline_kernel: Any = njit(**_OPTIONS, **_INLINED)


@intrinsic
def _bitcast_to_int(_context, value):  # type: ignore[no-untyped-def]
    return types.int64(types.float64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def _bitcast_to_float(_context, bits):  # type: ignore[no-untyped-def]
    return types.float64(types.int64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def _compute_minnum(_context, a, b):  # type: ignore[no-untyped-def]
    def emit_call(_context, builder, _signature, args):  # type: ignore[no-untyped-def]
        double = ir.DoubleType()
        function = builder.module.declare_intrinsic(
            "llvm.minnum", [double], ir.FunctionType(double, [double] * 2)
        )
        return builder.call(function, args, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), emit_call


@inline_kernel
def fast_min(a: float, b: float) -> float:
    """Return the minimum of `a` and `b`, neither of which may be NaN. It vectorises to one instruction."""
    return _compute_minnum(a, b)  # type: ignore[call-arg]


@inline_kernel
def pack_index(value: float, index: int, mask: int) -> float:
    """Return `value` with `index` in the low bits that `mask` covers, so that an argmin becomes a min."""
    return _bitcast_to_float((_bitcast_to_int(value) & ~mask) | index)  # type: ignore[call-arg]


@inline_kernel
def to_bits(value: float) -> int:
    """Return the bits of `value` as an integer. Positive floats sort as these integers do."""
    return _bitcast_to_int(value)  # type: ignore[call-arg]
