"""Each lane's neighbour in frequency, which for the lanes at the ends of a band lies in the next band."""

from typing import Any

from llvmlite import ir

from barnowl.kernels.lanes import LANES, REAL_LANES, intrinsic


def _from_lane(first: int) -> Any:
    """A code generator for `LANES` lanes of two bands side by side."""
    chosen = ir.VectorType(ir.IntType(32), LANES)(list(range(first, first + LANES)))
    return lambda context, builder, signature, bands: builder.shuffle_vector(*bands, chosen)


@intrinsic
def bin_below(typing_context: Any, band_below: Any, band: Any) -> Any:
    return REAL_LANES(REAL_LANES, REAL_LANES), _from_lane(LANES - 1)


@intrinsic
def bin_above(typing_context: Any, band: Any, band_above: Any) -> Any:
    return REAL_LANES(REAL_LANES, REAL_LANES), _from_lane(1)
