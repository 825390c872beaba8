"""Loading weights and stock voices from files that may be missing or damaged."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from sonorant.engines.kokoro import checkpoint
from sonorant.engines.kokoro.stock import find_stock_style
from sonorant.engines.kokoro.stock_names import STOCK_NAMES, stock_voices
from sonorant.engines.kokoro.voices import Style
from sonorant.errors import ModelError, UnknownVoice


@pytest.mark.parametrize("content", [b"", b"not a model at all"])
def test_a_wrong_file_is_named(options, tmp_path, content):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=r"model\.onnx is cut short, damaged or not Kokoro"):
        checkpoint.load_network(replace(options, source=tmp_path))
    with pytest.raises(ModelError, match=r"has no tokenizer\.json"):
        checkpoint.load_vocabulary(replace(options, source=tmp_path))


@pytest.fixture
def local(options, tmp_path, monkeypatch):
    """A checkpoint folder with no voices in it."""
    monkeypatch.delenv("SONORANT_STOCK_VOICES", raising=False)
    (tmp_path / "voices").mkdir()
    return replace(options, source=tmp_path)


@pytest.mark.parametrize("folder", ["voices", "elsewhere"])
def test_a_stock_voice_has_a_prosody_for_each_length(local, tmp_path, monkeypatch, folder):
    monkeypatch.setenv("SONORANT_STOCK_VOICES", str(tmp_path / "elsewhere"))
    (tmp_path / "elsewhere").mkdir()
    rows = np.random.default_rng(0).normal(size=(510, 256)).astype("<f4")
    rows.tofile(tmp_path / folder / "bf_emma.bin")
    style = Style.from_data(find_stock_style("bf_emma", local).to_data())
    assert style.british
    assert np.array_equal(style.prosody_for(510), rows[509, 128:])


@pytest.fixture
def stock_folder(local, tmp_path, monkeypatch):
    monkeypatch.setenv("SONORANT_STOCK_VOICES", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "language"),
    [
        ("bf_emma", (510, 1, 256), torch.float32, "en-gb"),
        ("af_v0bella", (512, 1, 256), torch.float32, "en"),
        ("bob 2.1", (510, 256), torch.float16, None),
    ],
)
def test_a_pt_voice_of_any_name_is_listed_and_read(
    local, stock_folder, name, shape, dtype, language
):
    rows = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    torch.save(rows, stock_folder / f"{name}.pt")
    style = find_stock_style(name, local)
    assert torch.equal(style.prosody, rows.view(-1, 256)[:510, 128:].float())
    assert style.british == (language == "en-gb")
    listed = {voice.name: voice.language for voice in stock_voices()}
    assert (listed.keys(), listed[name]) == ({*STOCK_NAMES, name}, language)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pt_file_that_is_no_voice_is_refused_and_runs_no_code(local, stock_folder):
    path, trace = stock_folder / "odd.pt", stock_folder / "ran"
    for saved in (MakesAFolder(trace), {"a": 1}, torch.zeros(1020, 128), torch.zeros(9, 1, 256)):
        torch.save(saved, path)
        with pytest.raises(ModelError, match=r"odd\.pt is cut short, or is not"):
            find_stock_style("odd", local)
    assert not trace.exists()


def test_a_missing_stock_voice_says_where_to_put_it(local):
    with pytest.raises(UnknownVoice, match=r"SONORANT_STOCK_VOICES.*af_heart\.bin"):
        find_stock_style("af_heart", local)


def test_a_cut_stock_voice_is_refused(local, tmp_path):
    (tmp_path / "voices/af_heart.bin").write_bytes(bytes(1000))
    with pytest.raises(ModelError, match="cut short"):
        find_stock_style("af_heart", local)


def test_other_names_open_no_file(local):
    assert find_stock_style("../tokenizer", local) is None


@pytest.mark.parametrize("timbre", [np.zeros(127), np.full(128, np.nan)])
def test_an_edited_style_is_checked(timbre):
    with pytest.raises(ModelError, match="style"):
        Style.from_data({"timbre": timbre, "prosody": np.zeros(128)})
