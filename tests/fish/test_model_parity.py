"""The engine against what tools/record_fish_model.py recorded from the publisher's code."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from sonorant.engines.fish.config import FishConfig
from sonorant.engines.fish.model import DualAR, FishTurn, RowSampler
from sonorant.engines.interface import Chat, Part, Sampling, Speak
from sonorant.engines.lm.sampling import new_rng
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.weights import Weights
from tests.lm.seeded import META
from tests.support.driving import audio_in, run
from tests.support.fish import cases
from tests.support.fish.small_checkpoint import VARIANTS, tensor_shapes
from tests.support.fish.small_engine import Watched, skip_codec, small_engine, voice_of
from tests.support.seeding import save_blank

RECORDED = dict(np.load(Path(cases.__file__).with_name("recorded_model.npz")))


def fifty_rows(variant, sampling, monkeypatch):
    engine = small_engine(variant, None)
    skip_codec(engine, monkeypatch)
    watched = Watched(engine, monkeypatch)
    if variant == "agent":
        events = run(engine, Chat(cases.MESSAGES, sampling, cases.SEED))
    else:
        spec = Speak(voice_of(engine, cases.REFERENCES), cases.SEED, sampling=sampling)
        events = run(engine, spec, cases.TEXTS[0])
    assert events[-1].reason == "length"
    assert len(watched.rows) == cases.FRAMES
    return watched, events


@pytest.mark.parametrize("variant", VARIANTS)
def test_prompt_logits_and_greedy_rows(variant, monkeypatch):
    watched, _ = fifty_rows(variant, cases.GREEDY, monkeypatch)
    assert watched.prompts[0].tolist() == RECORDED[f"{variant}_prompt"].tolist()
    assert watched.rows == RECORDED[f"{variant}_greedy"].tolist()
    frames_with_codes = 0
    for frame in cases.LOGIT_FRAMES:
        tokens, *codes = (logits[0] for logits in watched.logits[frame])
        stride = cases.LOGIT_STRIDE if len(tokens) > 2 else 1
        assert abs(tokens[::stride] - RECORDED[f"{variant}_token_logits_{frame}"]).max() < 1e-4
        if codes:  # The fast model is skipped for the Agent's text.
            found = np.stack(codes)[:, :: cases.LOGIT_STRIDE]
            assert abs(found - RECORDED[f"{variant}_code_logits_{frame}"]).max() < 1e-4
            frames_with_codes += 1
    assert frames_with_codes


@pytest.mark.parametrize("variant", VARIANTS)
def test_sampled_rows_given_the_same_random_numbers(variant, monkeypatch):
    watched, _ = fifty_rows(variant, cases.SAMPLED, monkeypatch)
    assert watched.rows == RECORDED[f"{variant}_sampled"].tolist()


@pytest.mark.parametrize("voice", ["cloned", "unprompted"])
@pytest.mark.parametrize(("variant", "offset"), [("1.4", 1), ("1.5", 0)])
def test_three_turns_with_carried_context(variant, offset, voice, monkeypatch):
    engine = small_engine(variant)
    watched = Watched(engine, monkeypatch)
    prepared = voice_of(engine, cases.REFERENCES if voice == "cloned" else ())
    events = run(engine, Speak(prepared, cases.SEED, sampling=cases.SAMPLED), *cases.TEXTS)
    monkeypatch.undo()
    assert events[-1].reason == "stop"
    for index, prompt in enumerate(watched.prompts):
        assert prompt.tolist() == RECORDED[f"{variant}_{voice}_prompt_{index}"].tolist()
    turns = [RECORDED[f"{variant}_{voice}_rows_{index}"].astype(np.int64) for index in range(3)]
    assert watched.rows == np.concatenate(turns).tolist()
    # Each turn is heard from its first frame, without its end marker, as if decoded whole.
    whole = [engine.codec.decode(rows[:-1, 1:].T - offset, StreamState()) for rows in turns]
    assert abs(audio_in(events) - np.concatenate(whole)).max() < 1e-4


def test_the_agent_continues_an_assistants_message():
    prompt = small_engine("agent").model.template.chat(cases.MESSAGES[:-1])
    assert prompt.tolist() == RECORDED["agent_continued_prompt"].tolist()


def test_the_agents_parts_are_its_rows(monkeypatch):
    _, events = fifty_rows("agent", cases.SAMPLED, monkeypatch)
    parts = [event.content for event in events if isinstance(event, Part)]
    rows, template = RECORDED["agent_sampled"], small_engine("agent").model.template
    spoken = rows[:, 0] == template.frame_tokens[0]
    assert 5 < spoken.sum() < 45
    codes = np.concatenate([part for part in parts if not isinstance(part, str)], axis=1)
    assert codes.T.tolist() == (rows[spoken, 1:] - 1).tolist()
    runs = np.split(rows[:, 0], np.flatnonzero(spoken))
    text = "".join(
        template.tokenizer.decode([t for t in r if t not in template.frame_tokens]) for r in runs
    )
    assert "".join(part for part in parts if isinstance(part, str)) == text


@pytest.mark.parametrize(("variant", "penalised"), [("1.4", False), ("1.5", True)])
def test_only_15_penalises_a_repeated_token(variant, penalised):
    """The recorded rows cannot show this for 1.4, whose end token always wins by a wide margin."""
    model = small_engine(variant).model
    head, row = model.speech_head, model.template.frames(np.zeros((8, 1), np.int64))
    turn = FishTurn(row, model.slow.new_cache(), head, Sampling(top_p=1e-6), new_rng(0))
    turn.append(row[0]), turn.append(row[0])
    logits = torch.zeros(1, len(head.ids))
    logits[0, 0], logits[0, -1] = 10, 9
    assert (RowSampler(model, [turn])(0, logits, head.ids) == model.template.end) == penalised


def test_the_real_size_has_the_publishers_names_and_shapes(tmp_path):
    shapes = tensor_shapes(cases.REAL_CONFIG)
    recorded = json.loads(RECORDED["real_shapes"].item())
    assert {name: list(shape) for name, shape in shapes.items()} == recorded
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (203, 637_921_280)
    save_blank(tmp_path / "model.pth", recorded)
    weights, template = Weights(tmp_path / "model.pth", META.device), small_engine().model.template
    DualAR(FishConfig(**cases.REAL_CONFIG), weights, template, META, chats=False)
    assert not any(name in weights for name in recorded)
