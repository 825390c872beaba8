"""Loading weights and stock voices from files that may be missing or damaged."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from sonorant.engines.hub import fetch_file
from sonorant.engines.kokoro import checkpoint
from sonorant.engines.kokoro.stock import find_stock_style
from sonorant.engines.kokoro.stock_names import STOCK_NAMES, stock_voices
from sonorant.engines.kokoro.voices import Style
from sonorant.errors import ModelError, UnknownVoice


@pytest.fixture(scope="module")
def weights(options):
    return checkpoint.open_weights(options)()


@pytest.fixture
def cache(weights, tmp_path, monkeypatch):
    """An empty cache. Converting is slow, so here it gives a few of the real tensors at once."""
    few = {name: each.clone() for name, each in weights.items() if "conv_post" in name}
    monkeypatch.setattr(checkpoint, "_convert", lambda path: few)
    monkeypatch.setenv("SONORANT_CACHE_DIR", str(tmp_path))
    return tmp_path


def zero_second_half(path):
    size = path.stat().st_size
    os.truncate(path, size // 2)
    os.truncate(path, size)


def test_half_zeroed_weights_are_converted_again(options, weights, tmp_path, monkeypatch, caplog):
    sound = checkpoint._converted_path(fetch_file(options, "onnx/model.onnx"))
    cached = Path(shutil.copy(sound, tmp_path))
    zero_second_half(cached)
    monkeypatch.setenv("SONORANT_CACHE_DIR", str(tmp_path))
    loaded = checkpoint.open_weights(options)()
    assert all(torch.equal(loaded[name], each) for name, each in weights.items())
    assert f"{cached} is damaged" in caplog.text
    cached.unlink()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
        lambda path: path.write_bytes(path.read_bytes().replace(b"F32", b"I32")),
        lambda path: path.write_bytes(save(load(path.read_bytes()))),
    ],
    ids=["empty", "cut", "one byte", "another type", "no checksum"],
)
def test_weights_are_converted_once_and_a_damaged_cache_heals(options, cache, damage):
    checkpoint.open_weights(options)
    (cached,) = cache.glob("*.safetensors")
    sound, written = cached.read_bytes(), cached.stat().st_mtime_ns
    checkpoint.open_weights(options)
    assert cached.stat().st_mtime_ns == written
    damage(cached)
    cached.with_suffix(".tmp").write_text("left by a killed start")
    checkpoint.open_weights(options)
    assert cached.read_bytes() == sound
    assert not cached.with_suffix(".tmp").exists()


def test_a_damaged_cache_that_cannot_be_replaced_is_not_used(options, weights, cache, caplog):
    checkpoint.open_weights(options)
    (cached,) = cache.glob("*.safetensors")
    zero_second_half(cached)
    cached.with_suffix(".tmp").mkdir()  # Nothing can be written there.
    opened = checkpoint.open_weights(options)()
    assert all(torch.equal(each, weights[name]) for name, each in opened.items())
    assert "could not be kept" in caplog.text


def test_remapping_keeps_the_weights(options):
    weights = checkpoint.open_weights(options)
    network = checkpoint.assemble(weights())
    weight = network.generator.conv_post.weight
    before = weight.data
    checkpoint.remap_weights(network, weights)
    assert torch.equal(weight, before)
    assert weight.data_ptr() != before.data_ptr()


@pytest.mark.parametrize("content", [b"", b"not a model at all"])
def test_a_wrong_file_is_named(options, tmp_path, content):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=r"model\.onnx is cut short, damaged or not Kokoro"):
        checkpoint.open_weights(replace(options, source=tmp_path))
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
