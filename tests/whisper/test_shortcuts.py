"""Pooling the padding and quantising the decoder stay close to the plain model."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import WhisperConfig, WhisperForConditionalGeneration

from sonorant.engines.interface import LoadOptions
from sonorant.engines.whisper import engine, load
from sonorant.engines.whisper.model import SECONDS_PER_TIMESTAMP, pool_padding


@pytest.mark.parametrize("seconds", [0.1, 5, 10.01, 28.3, 28.5, 30])
def test_pooling_keeps_the_audio_and_counts_every_position_once(seconds):
    hidden = torch.randn(1, 1500, 4)
    pooled, bias = pool_padding(hidden, seconds)
    audio = round(seconds / SECONDS_PER_TIMESTAMP)
    assert torch.equal(pooled[:, :audio], hidden[:, :audio])
    assert pooled.shape[1] <= audio + 180
    counts = torch.ones(1500) if bias is None else bias.flatten().exp()
    assert float(counts.sum()) == pytest.approx(1500)
    torch.testing.assert_close(counts @ pooled[0], hidden[0].sum(0), atol=1e-3, rtol=0)


def test_attention_over_uniform_padding_is_unchanged():
    hidden, queries = torch.randn(1, 1500, 8), torch.randn(1, 1, 5, 8)
    hidden[:, 250:] = torch.randn(8)
    pooled, bias = pool_padding(hidden, 5)
    torch.testing.assert_close(
        scaled_dot_product_attention(queries, pooled[None], pooled[None], bias),
        scaled_dot_product_attention(queries, hidden[None], hidden[None]),
        atol=1e-3,
        rtol=0,
    )


def _as_narrow_as_tiny(base_folder, folder):
    config = WhisperConfig(d_model=384, encoder_layers=1, decoder_layers=1)
    WhisperForConditionalGeneration(config).save_pretrained(folder)
    for file in base_folder.iterdir():
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file)
    return folder


@pytest.mark.parametrize(
    ("size", "options", "pooled", "quantised"),
    [
        ("base", {}, True, True),
        ("base", {"compile": False}, False, False),
        ("tiny", {}, False, True),
    ],
)
def test_which_shortcuts_are_taken(
    monkeypatch, base_folder, tmp_path, size, options, pooled, quantised
):
    built = []
    monkeypatch.setattr(
        engine, "WhisperNetwork", lambda model, pooling, **_: built.extend([model, pooling])
    )
    folder = base_folder if size == "base" else _as_narrow_as_tiny(base_folder, tmp_path)
    load(LoadOptions(folder, device="cpu", **options))
    model, pooling = built
    layers = [*model.model.decoder.modules(), model.proj_out]
    assert pooling == pooled
    assert any(isinstance(layer, torch.nn.Linear) for layer in layers) != quantised
