"""Reading flow.pt and hift.pt."""

import math
from pathlib import PurePath

import pytest
import torch

from sonorant.engines.cosyvoice.flow.cfm import Flow
from sonorant.engines.cosyvoice.hift import Hift
from sonorant.errors import ModelError
from tests.support.cosyvoice.small_sound import layout, small_weights
from tests.support.seeding import save_blank

NETWORKS = {"flow": Flow, "hift": Hift}
BIASES = {"flow": "decoder.estimator.mid_blocks.1.1.1.norm3.bias", "hift": "ups.2.bias"}
PUBLISHED = {"flow": (1121, 112_549_360), "hift": (328, 20_821_295)}

pytestmark = pytest.mark.parametrize("part", NETWORKS)


def load(part, path):
    return NETWORKS[part](path, torch.device("cpu"), torch.float32)


def refusal(part, path):
    with pytest.raises(ModelError) as caught:
        load(part, path)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def test_the_published_layout_is_read_to_its_last_tensor(part, tmp_path):
    shapes = layout(part, "real")
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == PUBLISHED[part]
    save_blank(tmp_path / "real.pt", shapes)
    load(part, tmp_path / "real.pt")
    save_blank(tmp_path / "more.pt", layout(part, "small") | {"stray.weight": [3]})
    assert "an unexpected stray.weight" in refusal(part, tmp_path / "more.pt")


def test_a_missing_or_misshapen_tensor_is_named(part, tmp_path):
    shapes, name, path = layout(part, "small"), BIASES[part], tmp_path / "file.pt"
    save_blank(path, shapes | {name: [5]})
    assert f"its {name} has the shape (5,)" in refusal(part, path)
    del shapes[name]
    save_blank(path, shapes)
    assert f"it has no {name}" in refusal(part, path)


def test_the_other_networks_file_is_refused(part, tmp_path):
    save_blank(tmp_path / "file.pt", layout("hift" if part == "flow" else "flow", "small"))
    assert "is not CosyVoice2's" in refusal(part, tmp_path / "file.pt")


def test_a_file_that_is_absent_cut_short_or_not_plain_tensors_is_refused(part, tmp_path):
    path = tmp_path / "file.pt"
    assert "No such file" in refusal(part, path)
    torch.save(small_weights(part), path)
    path.write_bytes(path.read_bytes()[:50_000])
    assert "cut short" in refusal(part, path)
    torch.save({"object": PurePath("built by running code")}, path)
    assert "not a file of tensors" in refusal(part, path)
    torch.save([torch.ones(1)], path)
    assert "not a table of tensors" in refusal(part, path)
