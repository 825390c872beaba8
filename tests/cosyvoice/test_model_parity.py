"""Against what tools/record_cosyvoice_model.py recorded of the publisher's code."""

import json
from dataclasses import replace
from math import prod
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest
import torch
from transformers import Qwen2Config

from sonorant.audio.clip import Clip
from sonorant.engines.cosyvoice import reference
from sonorant.engines.cosyvoice.engine import CosyVoiceSpeaker
from sonorant.engines.cosyvoice.flow.encoder import CODES
from sonorant.engines.cosyvoice.model import CosyVoiceLM, CosyVoiceTurn
from sonorant.engines.cosyvoice.prompt import FIRST_TEXT, PromptPrefix
from sonorant.engines.cosyvoice.reference import ReferenceFeatures
from sonorant.engines.interface import Reference, Speak
from sonorant.engines.lm.llama import read_decoder
from sonorant.engines.weights import Weights
from sonorant.text.segment import Segment, Word
from tests.lm.seeded import META
from tests.support.cosyvoice import cases
from tests.support.cosyvoice.small_checkpoint import tensor_shapes
from tests.support.driving import load, prepared, run
from tests.support.seeding import save_blank

RECORDED = dict(np.load(Path(cases.__file__).with_name("recorded_model.npz")))
MODES = ("zero_shot", "cross_lingual", "instruct")


def recorded_json(name):
    return json.loads(RECORDED[name].item())


def generate(engine, mode, sampling, live=False):
    """The codes and logits of a whole `Speak` job, which chooses its own mode, without sound."""
    mel, speaker = torch.zeros(2 * len(cases.SPEECH), 80), torch.zeros(192)
    transcript = engine.tokenizer.encode(cases.TRANSCRIPT)
    voice = ReferenceFeatures(cases.SPEECH, mel, speaker, transcript, ["en"]).to_data()
    instructions = cases.INSTRUCTION if mode == "instruct" else ""
    spec = Speak(voice, sampling=sampling, instructions=instructions, live=live)
    language = "ja" if mode == "cross_lingual" else "en-gb"
    turns, logits, extend = [], [], CosyVoiceTurn.extend

    def watched(turn, row):
        logits.append(row.clone())
        extend(turn, row)

    def silently(_, turn):
        turns.append(turn)
        turn._rng = np.random.default_rng(cases.SEED)
        yield from turn.generate(engine.prefiller)

    with (
        patch.object(CosyVoiceTurn, "extend", watched),
        patch.object(CosyVoiceSpeaker, "_stream", silently),
    ):
        run(engine, spec, Segment((Word(cases.TEXT, cases.TEXT, 0),), language))
    return turns[0].codes, torch.stack(logits)


def recorded_steps(logits):
    return logits[list(cases.LOGIT_STEPS), :: cases.LOGIT_STRIDE].numpy()


@pytest.mark.parametrize("mode", MODES)
def test_logits_and_greedy_codes_up_to_the_longest_length(endless, mode):
    codes, logits = generate(endless, mode, cases.GREEDY)
    assert codes == RECORDED[f"{mode}_greedy"].tolist()
    np.testing.assert_allclose(recorded_steps(logits), RECORDED[f"{mode}_logits"], atol=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_a_turn_ends_where_the_references_does(cosyvoice, mode):
    assert generate(cosyvoice, mode, cases.SAMPLED)[0] == RECORDED[f"{mode}_ending"].tolist()


def test_repetition_aware_sampling(endless):
    assert RECORDED["redraws"] > 5
    assert generate(endless, "zero_shot", cases.SAMPLED)[0] == RECORDED["sampled"].tolist()


@pytest.mark.parametrize(("mode", "grouped"), [("zero_shot", 40), ("cross_lingual", 60)])
def test_bistream(endless, mode, grouped):
    codes, _ = generate(endless, mode, replace(cases.GREEDY, max_new_tokens=120), live=True)
    # After the last group the reference reads a code twice, which training never did.
    assert codes[:grouped] == RECORDED[f"{mode}_bistream"][:grouped].tolist()
    assert codes == RECORDED[f"{mode}_bistream_once"].tolist()
    assert codes != RECORDED[f"{mode}_greedy"][:120].tolist()


@pytest.mark.parametrize("text_tokens", [4, 10, 13])
@pytest.mark.parametrize("given", [0, 15, 22, 50])
def test_bistream_is_laid_out_as_in_training(text_tokens, given):
    rows = []
    for chunk in PromptPrefix([1], [0] * given).bistream([1] * (text_tokens - 1)):
        rows += chunk.rows + [0] * (chunk.length or 0)
    rows += [0] * (50 - rows.count(0))
    kinds = [2 if row < CODES else int(row >= FIRST_TEXT) for row in rows]
    assert kinds == RECORDED[f"training_layout_{text_tokens}"].tolist()


@pytest.mark.parametrize(("quantize", "error"), [("none", 0.03), ("int8", 0.05)])
def test_the_fast_paths_stay_close(endless_folder, quantize, error):
    engine = load(endless_folder, "auto", quantize)
    _, logits = generate(engine, "zero_shot", replace(cases.GREEDY, max_new_tokens=1))
    # The last output is the end of the turn, which is wired to be far from the others.
    ours, expected = logits[0, :: cases.LOGIT_STRIDE][:-1], RECORDED["zero_shot_logits"][0, :-1]
    assert error / 20 < np.linalg.norm(ours.numpy() - expected) / np.linalg.norm(expected) < error


def test_real_size_names_and_shapes(tmp_path):
    shapes = tensor_shapes(cases.REAL_CONFIG)
    assert {name: list(shape) for name, shape in shapes.items()} == recorded_json("real_shapes")
    assert len(shapes) == 295
    save_blank(path := tmp_path / "llm.pt", shapes)
    weights, config = Weights(path, META.device), Qwen2Config(**cases.REAL_CONFIG)
    CosyVoiceLM(weights, *read_decoder(path, config, 1), config.vocab_size, META)
    assert [name for name in shapes if name in weights] == ["llm.model.lm_head.weight"]
    # The published file is 2,023,316,821 bytes of float32, and stores the tied table once.
    del shapes["llm.model.lm_head.weight"]
    assert 4 * sum(map(prod, shapes.values())) == pytest.approx(2_023_316_821, rel=1e-4)


def test_text_tokens(cosyvoice):
    tokenizer = cosyvoice.tokenizer
    ours = [*map(tokenizer.encode, cases.TOKENIZED), [tokenizer.end_of_prompt]]
    assert ours == recorded_json("text_tokens")


@pytest.mark.parametrize(
    ("name", "rate"), [("whisper_mel", 16_000), ("kaldi_fbank", 16_000), ("flow_mel", 24_000)]
)
def test_front_ends(name, rate):
    frames = getattr(reference, name)(torch.from_numpy(cases.reference_samples(rate)))
    ours = torch.cat([frames[:: cases.FRAME_STRIDE], frames[-1:]])
    np.testing.assert_allclose(ours, RECORDED[name], atol=5e-4)


def test_the_graphs_are_called_as_the_reference_calls_them(cosyvoice):
    feeds, original = {}, onnxruntime.InferenceSession.run

    def watched(session, outputs, feed, options):
        feeds.update(feed)
        return original(session, outputs, feed, options)

    with patch.object(onnxruntime.InferenceSession, "run", watched):
        voice = prepared(cosyvoice, Reference(Clip(cases.reference_samples(16_000), 16_000), ()))
    calls = {name: [str(value.dtype), list(value.shape)] for name, value in feeds.items()}
    assert calls == recorded_json("onnx_calls")
    assert feeds["feats_length"] == RECORDED["feats_length"]
    np.testing.assert_allclose(voice["speaker"], RECORDED["speaker"], atol=1e-4)
    count = RECORDED["prompt_tokens"]
    assert count < len(RECORDED["heard_tokens"])
    assert voice["tokens"].tolist() == RECORDED["heard_tokens"][:count].tolist()
    assert voice["mel"].shape == (2 * count, 80)
