"""A checkpoint that is incomplete, damaged or of something else gets one clear error."""

import json
import sys

import pytest
import torch

from sonorant.engines.cosyvoice.engine import load
from sonorant.engines.interface import LoadOptions
from sonorant.errors import ModelError
from tests.support.cosyvoice.small_checkpoint import CONFIG, TEXT_FOLDER

CONFIG_FILE = f"{TEXT_FOLDER}/config.json"
FILES = ["llm.pt", "flow.pt", "hift.pt", "campplus.onnx", "speech_tokenizer_v2.onnx", CONFIG_FILE]
FILES += [f"{TEXT_FOLDER}/{name}" for name in ("vocab.json", "merges.txt", "tokenizer_config.json")]


@pytest.fixture
def without(cosyvoice_folder, tmp_path):
    """Links to every file but one, whose path is returned."""

    def link(name):
        (tmp_path / TEXT_FOLDER).mkdir()
        for other in {*FILES, "cosyvoice2.yaml"} - {name}:
            (tmp_path / other).symlink_to(cosyvoice_folder / other)
        return tmp_path / name

    return link


@pytest.fixture
def refusal(tmp_path):
    def attempt():
        with pytest.raises(ModelError) as caught:
            load(LoadOptions(tmp_path, device="cpu", precision="fp32"))
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return attempt


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_missing_or_cut_short(cosyvoice_folder, without, refusal, name):
    path = without(name)
    assert f"has no {name}" in refusal()
    # The cut falls inside a line of merges.txt.
    path.write_bytes((cosyvoice_folder / name).read_bytes()[:101])
    assert str(path) in refusal()


@pytest.mark.parametrize(
    ("name", "other", "cause"),
    [
        ("llm.pt", "hift.pt", "not CosyVoice2's language model: it has no llm_embedding.weight"),
        ("speech_tokenizer_v2.onnx", "campplus.onnx", "not CosyVoice2's speech tokenizer"),
        (f"{TEXT_FOLDER}/vocab.json", f"{TEXT_FOLDER}/config.json", "not a tokenizer's"),
    ],
)
def test_another_file(cosyvoice_folder, without, refusal, name, other, cause):
    without(name).symlink_to(cosyvoice_folder / other)
    assert cause in refusal()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "llama"}, "a 'llama' model"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "RoPE is not supported"),
        ({"num_attention_heads": 5}, "heads do not divide"),
        ({"vocab_size": 300}, "allows 300"),
        ({"num_hidden_layers": 1}, "unexpected llm.model.model.layers.1."),
        ({"intermediate_size": 128}, "has the shape (96, 64), not (128, 64)"),
    ],
)
def test_another_config(without, refusal, change, cause):
    without(CONFIG_FILE).write_text(json.dumps(CONFIG | change))
    assert cause in refusal()


class Program:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickled_program_is_not_run(without, refusal, tmp_path):
    torch.save({"llm_embedding.weight": Program(tmp_path / "ran")}, without("llm.pt"))
    assert "not a file of tensors" in refusal()
    assert not (tmp_path / "ran").exists()


def test_a_fine_tuning_runs_file_loads(cosyvoice_folder, without, tmp_path):
    torch.save(torch.load(cosyvoice_folder / "llm.pt") | {"epoch": 1, "step": 9}, without("llm.pt"))
    assert load(LoadOptions(tmp_path, device="cpu", precision="fp32")).sample_rate == 24_000


def test_a_missing_onnxruntime_gives_the_install_command(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install '.[cosyvoice]'" in refusal()
