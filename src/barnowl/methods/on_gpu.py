"""Which work runs on a GPU. What cannot is refused, so that `gpu` is never ignored."""

from __future__ import annotations

import contextlib

from barnowl.arrays.array import Array
from barnowl.arrays.head import Head
from barnowl.errors import InputError
from barnowl.kernels.gpu import check_gpu, own_cuda_stream
from barnowl.options import Options


def check_gpu_request(array: Array, options: Options, *, is_stream: bool = False, with_audio: bool = True) -> None:
    """If the options ask for the GPU, refuse a method that has no use for it, and a machine that has none."""
    if not options.gpu:
        return
    method = f'The method "{options.method}"'
    if options.is_sscl:
        raise InputError(f"{method} learns point by point, which only the CPU can do. Leave `gpu` out.")
    if options.method == "auto" and isinstance(array.response, Head):
        raise InputError(
            f"{method} runs on the CPU only for a head such as {array.name!r}: the model of two ears has no form for "
            "a GPU. Leave `gpu` out."
        )
    if is_stream and options.method == "auto" and not with_audio:
        raise InputError(
            f"{method} tracks on the CPU only, so a stream without audio has no work for a GPU. Leave `gpu` out."
        )
    check_gpu()


def device_queue(options: Options) -> contextlib.AbstractContextManager[None]:
    """Round all work with these options, so that what threads give the GPU runs side by side."""
    return own_cuda_stream() if options.gpu else contextlib.nullcontext()
