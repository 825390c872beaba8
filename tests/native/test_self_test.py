"""A variant that computes wrongly on this machine is never used."""

import pytest
import torch

from sonorant.engines.devices import pick_kernels
from sonorant.engines.kernels import Kernels
from tests.native.variants import each_variant

CPU = torch.device("cpu")

kernels = each_variant()

# The method, which of its calls go wrong, and where its result is among its arguments, if there.
FAULTS = {
    "16-bit direct": ("conv1d", lambda conv: (conv.bits, conv.fft_size) == (16, 0), None),
    "8-bit direct": ("conv1d", lambda conv: (conv.bits, conv.fft_size) == (8, 0), None),
    "16-bit FFT": ("conv1d", lambda conv: (conv.bits, conv.fft_size) == (16, 32), None),
    "8-bit FFT": ("conv1d", lambda conv: (conv.bits, conv.fft_size) == (8, 64), None),
    "gradient": ("activation_backward", lambda activation: True, 2),
    "Snake block": ("snake_block", lambda convs: True, None),
    "LSTM": ("bilstm", lambda directions: True, None),
    "ALBERT layer": ("albert", lambda linears: True, 3),
    "8-bit linear": ("linear", lambda matrix: matrix.bits == 8, None),
    "16-bit decoder": ("decode", lambda decoder: True, 1),
    "flow": ("flow", lambda block: True, 2),
}


def test_a_sound_variant_is_used_and_the_global_generator_is_not(kernels, monkeypatch, caplog):
    monkeypatch.setenv("SONORANT_KERNELS", kernels.variant)
    state = torch.get_rng_state()
    assert pick_kernels(CPU).variant == kernels.variant
    assert not caplog.records
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("family", FAULTS)
def test_a_variant_with_one_wrong_kernel_gives_way_to_the_next(monkeypatch, caplog, family):
    monkeypatch.delenv("SONORANT_KERNELS", raising=False)
    name, goes_wrong, place = FAULTS[family]
    best, sound = pick_kernels(CPU), getattr(Kernels, name)

    def faulty(self, *arguments):
        result = sound(self, *arguments)
        if self.variant == best.variant and goes_wrong(arguments[0]):
            (result if place is None else arguments[place])[..., ::8].neg_()
        return result

    monkeypatch.setattr(Kernels, name, faulty)
    found = pick_kernels(CPU)
    is_used = {"8-bit direct": best.has_int8, "8-bit FFT": best.has_int8, "flow": best.has_flow}
    if is_used.get(family, True):
        assert found is None or found.variant != best.variant
        (message,) = caplog.messages
        assert f"the {best.variant} variant fails its self-test: its {family}" in message
    else:
        assert found.variant == best.variant


def test_if_every_variant_fails_torch_does_the_work(monkeypatch, caplog):
    monkeypatch.setattr(Kernels, "bilstm", lambda *arguments: torch.tensor(torch.nan))
    assert pick_kernels(CPU) is None
    (message,) = caplog.messages
    assert "without the native kernels" in message and "its LSTM gives wrong" in message
