import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from sonorant.engines.weights import Weights
from sonorant.errors import ModelError
from tests.lm.seeded import CPU


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))


@pytest.fixture
def sharded(tmp_path):
    """A network in bfloat16, and one file for each of its layers."""
    state = network().bfloat16().state_dict()
    for layer in "01":
        save_file(
            {k: v for k, v in state.items() if k.startswith(layer)},
            tmp_path / f"{layer}.safetensors",
        )
    return state, sorted(tmp_path.iterdir())


def test_shards_fill_a_module_in_float32(sharded):
    state, paths = sharded
    with torch.device("meta"):
        module = network()
    Weights(paths, CPU).fill(module)
    torch.testing.assert_close(module.state_dict(), {k: v.float() for k, v in state.items()})
    assert not module.training
    assert not any(each.requires_grad for each in module.parameters())


def test_a_missing_tensor_is_named_unless_it_is_unused(sharded):
    _, paths = sharded
    with pytest.raises(ModelError, match=r"it has no 1\.weight"):
        Weights(paths[0], CPU).fill(network())
    weights = Weights(paths[0], CPU)
    assert "0.weight" in weights
    assert "1.weight" not in weights
    weights.fill(network(), unused=("1.",))
