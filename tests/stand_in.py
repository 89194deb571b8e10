"""What stands in for CuPy without a GPU: array-api-strict's second device, whose arrays NumPy cannot read.

It keeps a ledger of what would cross the bus. Its `solve` does not broadcast, since CuPy's does not.
"""

import contextlib
import threading
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import array_api_strict as strict
import numpy as np
from array_api_strict._array_object import Array

from barnowl.kernels import gpu

DEVICE = strict.Device("device1")


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class StandIn:
    """The parts of the module `cupy` that barnowl names.

    Attributes:
        ledger: Counts of uploads, of waits for the device, of the bytes of both, and of new arrays.
        streams: All that were made. Each knows the threads that entered it.
    """

    def __init__(self, status=0, driver_version=12_080):
        self.ledger, self.streams = Counter(), []

        def device_count():
            if status:
                raise CUDARuntimeError(status)
            return 1

        runtime = SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            getDeviceCount=device_count,
            getDevice=lambda: 0,
            driverGetVersion=lambda: driver_version,
        )
        self.cuda = SimpleNamespace(runtime=runtime, Stream=self._stream)

    def asarray(self, values):
        return strict.asarray(values, device=DEVICE)

    def _stream(self, non_blocking):
        self.streams.append(_Stream(non_blocking))
        return self.streams[-1]


class _Stream:
    def __init__(self, non_blocking):
        self.non_blocking, self.threads, self.is_busy = non_blocking, set(), False

    def __enter__(self):
        self.threads.add(threading.get_ident())
        self.is_busy = True
        return self

    def __exit__(self, *_):
        pass

    def synchronize(self):
        self.is_busy = False


@contextlib.contextmanager
def standing_in(**faults):
    """Within the block, `gpu=True` runs on the `StandIn` that this yields."""
    cupy = StandIn(**faults)
    asarray, solve, new = strict.asarray, strict.linalg.solve, Array._new

    def upload(values, **keywords):
        if isinstance(values, np.ndarray):
            cupy.ledger.update(uploads=int(values.ndim > 0), uploaded_bytes=values.nbytes)  # CuPy fills in a scalar
            values = values.copy()
        return asarray(values, **keywords)

    def waiting(method):
        def wait(array, **keywords):
            cupy.ledger.update(waits=1, downloaded_bytes=array._array.nbytes)
            return method(array, **keywords)

        return wait

    def counted(values, device):
        cupy.ledger["arrays"] += values.base is None and values.ndim > 0
        return new(values, device=device)

    def unbroadcast_solve(a, b):
        assert a.shape[:-1] == b.shape[:-1], "CuPy's solve does not broadcast"
        return solve(a, b)

    readers = "__dlpack__", "__float__", "__int__", "__bool__", "__index__"
    with (
        mock.patch.multiple(gpu, _cupy=lambda: cupy, _of_thread=gpu._OfThread()),
        mock.patch.object(strict, "asarray", upload),
        mock.patch.object(strict.linalg, "solve", unbroadcast_solve),
        mock.patch.multiple(Array, **{name: waiting(getattr(Array, name)) for name in readers}),
        mock.patch.object(Array, "_new", staticmethod(counted)),
    ):
        yield cupy
