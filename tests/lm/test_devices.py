"""Choosing a device and a precision. The GPUs here are stand-ins, so no CUDA code runs."""

from contextlib import ExitStack

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_any, tree_map_only

from sonorant.engines.devices import pick_device, pick_dtype
from sonorant.engines.interface import LoadOptions
from sonorant.engines.lm.backend import choose_backend
from sonorant.errors import ModelError

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


class StandInGpu(TorchFunctionMode):
    """Keeps a GPU's tensors on the CPU. It fails with `error`, and garbles those of one type."""

    def __init__(self, error, garbled):
        super().__init__()
        self.error, self.garbled = error, garbled

    def __torch_function__(self, function, types, arguments=(), options=None):
        def is_gpu(value):
            return isinstance(value, torch.device) and value.type == "cuda"

        moved = tree_map_only(is_gpu, lambda _: torch.device("cpu"), (arguments, options or {}))
        result = function(*moved[0], **moved[1])
        if not tree_any(is_gpu, (arguments, options)):
            return result
        if self.error:
            raise RuntimeError(f"{self.error}\nCompile with TORCH_USE_CUDA_DSA")
        return result.roll(1) if result.dtype == self.garbled else result


@pytest.fixture
def cards(monkeypatch, request):
    """Call it to make torch list some GPUs."""

    def install(count, capability=(8, 0), error=None, garbled=None):
        modes = ExitStack()
        request.addfinalizer(modes.close)
        modes.enter_context(StandInGpu(error, garbled))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)

    torch.backends.cuda.enable_cudnn_sdp(True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    return install


@pytest.mark.parametrize(
    ("count", "name", "device"),
    [(0, "auto", "cpu"), (2, "auto", "cuda:0"), (2, "CUDA:1", "cuda:1"), (2, "cpu", "cpu")],
)
def test_picking_a_device(cards, count, name, device):
    cards(count)
    assert pick_device(name) == torch.device(device)


@pytest.mark.parametrize(("count", "name"), [(0, "cuda"), (2, "cuda:2"), (2, "gpu"), (2, "cuda:x")])
def test_a_missing_or_misspelt_device_is_named(cards, count, name):
    cards(count)
    with pytest.raises(ModelError, match=name):
        pick_device(name)


def test_a_gpu_that_cannot_run_is_passed_over_by_auto_and_refused_by_name(cards, caplog):
    cards(1, error=NO_KERNEL)
    assert pick_device("auto") == torch.device("cpu")
    assert caplog.messages == [f"Using the CPU, because torch cannot run on cuda:0: {NO_KERNEL}"]
    with pytest.raises(ModelError, match=f"cannot run on cuda:0: {NO_KERNEL}$"):
        pick_device("cuda")


def test_a_gpu_that_computes_wrongly_is_passed_over(cards, caplog):
    cards(1, garbled=torch.float32)
    assert pick_device("auto") == torch.device("cpu")
    (message,) = caplog.messages
    assert message.endswith("cuda:0: its matrix product gives wrong results")


@pytest.mark.parametrize(
    ("capability", "dtype"), [((8, 0), torch.bfloat16), ((7, 5), torch.float16)]
)
def test_a_type_that_a_gpu_computes_wrongly_gives_way_to_float32(cards, caplog, capability, dtype):
    cards(1, capability, garbled=dtype)
    backend = choose_backend(LoadOptions(""))
    assert (backend.device.type, backend.dtype) == ("cuda", torch.float32)
    (message,) = caplog.messages
    assert f"{dtype} fails on cuda:0" in message


def test_bf16_that_a_processor_computes_wrongly_is_used_only_if_named(monkeypatch, caplog):
    cpu, product = torch.device("cpu"), torch.Tensor.__matmul__
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert pick_dtype(cpu, "auto") == torch.bfloat16
    monkeypatch.setattr(
        torch.Tensor,
        "__matmul__",
        lambda x, y: product(x, y) * (torch.nan if x.dtype == torch.bfloat16 else 1),
    )
    assert (pick_dtype(cpu, "auto"), pick_dtype(cpu, "bf16")) == (torch.float32, torch.bfloat16)
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_gpu_runs_without_cudnn_attention_or_tf32(cards, name):
    cards(1)
    pick_device(name)
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert (torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic) == (False, True)


@pytest.mark.parametrize(
    ("capability", "precision", "dtype"),
    [
        ((8, 0), "auto", torch.bfloat16),
        ((7, 5), "auto", torch.float16),
        ((8, 0), "fp16", torch.float16),
        ((7, 5), "fp32", torch.float32),
    ],
)
def test_a_language_model_has_16_bits_on_any_gpu(cards, capability, precision, dtype):
    cards(1, capability)
    backend = choose_backend(LoadOptions("", precision=precision))
    assert (backend.dtype, backend.cache_dtype, backend.graphs) == (dtype, dtype, True)


@pytest.mark.parametrize(
    ("capabilities", "dtype"),
    [
        ({"avx2": True}, torch.float32),
        ({"amx_tile": True}, torch.bfloat16),
        ({"neon": True, "fp16_arith": True}, torch.float16),
        ({"neon": True, "fp16_arith": True, "bf16": True}, torch.bfloat16),
    ],
)
def test_without_the_kernels_a_cpu_uses_the_16_bits_that_it_has(monkeypatch, capabilities, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_backend(LoadOptions("", device="cpu", compile=False)).dtype == dtype


def test_quantisation_is_never_a_default_and_is_refused_on_a_gpu(cards):
    cards(1)
    assert choose_backend(LoadOptions("", device="cpu")).bits == 16
    with pytest.raises(ModelError, match="only on the CPU"):
        choose_backend(LoadOptions("", quantize="int8"))
