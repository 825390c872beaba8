"""Running a test on each variant of the kernels that this processor can run."""

from contextlib import contextmanager
from copy import copy
from unittest.mock import patch

import pytest
import torch

from sonorant.engines.kernel_variants import KernelsUnavailable, runnable_variants
from sonorant.engines.kernels import Kernels
from sonorant.engines.nn.native import IntegerConv


def each_variant():
    """A fixture of `Kernels`, for a test module to assign to a name."""
    try:
        variants = runnable_variants()
    except KernelsUnavailable:
        variants = []

    @pytest.fixture(scope="module", params=variants, ids=lambda variant: variant.name)
    def kernels(request):
        if request.param.error:
            pytest.skip(request.param.error)
        return Kernels(request.param.load(), request.param.name)

    return kernels


def on_kernels(kernels, conv, bits, fft_size=0):
    """A copy of one of Kokoro's layers that runs on the kernels."""
    twin = copy(conv)
    twin.kernel = IntegerConv(kernels, conv.weight, conv.bias, bits, conv.dilation, fft_size)
    return twin


@contextmanager
def threads(count):
    """The kernels start this many threads, and torch's own operations are left as they are."""
    with patch.object(torch, "get_num_threads", lambda: count):
        yield
