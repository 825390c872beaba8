"""Refinement on the real model, with fewer steps than it really takes."""

import numpy as np
import pytest
import torch
from transformers import Wav2Vec2Model

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Prepare, Progress, Reference, Refine, Result, Speak
from sonorant.engines.kokoro.matching import adaptation, matcher, wav2vec2
from sonorant.errors import ModelError, NoImprovement
from sonorant.text.segment import Segment, Word
from sonorant_client import ServeReferenceAudio
from tests.kokoro.measures import words
from tests.kokoro.references import MAN, SAID, TEXT, WOMAN, shifted, sound_by_sound_distance, wav
from tests.support.driving import audio_in, run, segment

MANDARIN = "今天的天气很好，我们一起去公园散步吧。"


@pytest.fixture(autouse=True, scope="module")
def few_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adaptation, "STEPS_FOR_10_SECONDS", 8)
        yield


@pytest.fixture(scope="module")
def man(client):
    return shifted(client, *MAN)


def result(events):
    return next(event.value for event in events if isinstance(event, Result))


@pytest.fixture(scope="module")
def mandarin_refinement(client, engine):
    clip = shifted(client, "oriole", 1.1, MANDARIN)
    transcript = Segment(tuple(Word(each, each, 0) for each in MANDARIN), "zh")
    return run(engine, Refine((Reference(clip, (transcript,)),)))


def test_refining_with_half_a_transcript_is_clear_and_nearer_than_the_instant_voice(
    client, monkeypatch
):
    monkeypatch.setattr(adaptation, "STEPS_FOR_10_SECONDS", 90)
    reference, own = (wav(shifted(client, *WOMAN, text)) for text in (SAID, TEXT))
    references = [ServeReferenceAudio(audio=reference, text="My grandfather kept bees,")]
    instant, refined = (
        client.tts(TEXT, references=references, seed=0, refine=refine) for refine in (False, True)
    )
    # The ratio is about 0.85, and 0.94 if only the filter is fitted.
    assert sound_by_sound_distance(refined, own) < 0.87 * sound_by_sound_distance(instant, own)
    assert words(client.transcribe(refined, language="en").text) == words(TEXT)


def test_a_mandarin_reference_gives_a_small_style_that_speaks_alone(engine, mandarin_refinement):
    fractions = [event.fraction for event in mandarin_refinement if isinstance(event, Progress)]
    assert fractions == sorted(fractions) and 0 < fractions[0] < fractions[-1] < 1
    style = result(mandarin_refinement)
    assert sum(array.size for array in style.values()) < 1_000_000
    assert all(np.array_equal(array, array.astype(np.float16)) for array in style.values())
    voice = result(run(engine, Prepare(style=style)))
    assert 0.02 < audio_in(run(engine, Speak(voice, seed=0), "Good morning.")).std() < 0.2


def test_nothing_that_gradients_need_is_kept_afterwards(pipeline, mandarin_refinement):
    kernels = [getattr(module, "kernel", None) for module in pipeline.network.modules()]
    assert not any("transposed" in vars(kernel) for kernel in kernels if kernel)


@pytest.mark.parametrize(
    "name",
    ["norms", "settings", "adapter0.head.up0.weight", "adapter1.keys", "static_db", "contrast"],
)
@pytest.mark.parametrize("damage", [lambda x: x[..., 1:], lambda x: x * np.nan], ids=["cut", "NaN"])
def test_a_damaged_style_is_refused_with_the_cause(engine, mandarin_refinement, name, damage):
    style = result(mandarin_refinement)
    with pytest.raises(ModelError, match="refine it again"):
        run(engine, Prepare(style={**style, name: damage(style[name])}))


def test_a_fit_that_gets_worse_is_refused_with_advice(engine, man, monkeypatch):
    monkeypatch.setattr(adaptation, "STEPS_FOR_10_SECONDS", 3)
    monkeypatch.setattr(adaptation, "NORM_RATE", 3.0)
    with pytest.raises(NoImprovement, match="no closer: record"):
        run(engine, Refine((Reference(man, (segment(SAID),)),)))


def test_a_few_words_are_too_little_to_refine(client, engine):
    said = "Good morning to you, sir."
    with pytest.raises(NoImprovement, match="record about 10 s"):
        run(engine, Refine((Reference(shifted(client, *MAN, said), (segment(said),)),)))


def test_a_recording_of_other_words_or_of_a_tone_is_refused(engine, man):
    tone = Clip(0.3 * np.sin(np.arange(32_000) * 0.4, dtype=np.float32), 16_000)
    with pytest.raises(NoImprovement, match="matches its transcript"):
        run(engine, Refine((Reference(man, (segment(TEXT),)), Reference(tone, ()))))


def test_missing_weights_for_the_loss_are_named(engine, man, monkeypatch, tmp_path):
    monkeypatch.setattr(matcher, "load_wav2vec2", wav2vec2.load_wav2vec2)
    monkeypatch.setenv("SONORANT_WAV2VEC2", str(tmp_path))
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        run(engine, Refine((Reference(man, (segment(SAID),)),)))


def test_our_wav2vec2_is_transformers(man):
    samples = torch.from_numpy(man.resampled(16_000).samples[8000:16_000])
    source, revision = wav2vec2.CHECKPOINT.source, wav2vec2.CHECKPOINT.revision
    theirs = Wav2Vec2Model.from_pretrained(source, revision=revision, num_hidden_layers=3)
    layers = theirs(((samples - samples.mean()) / samples.std())[None], output_hidden_states=True)
    expected = torch.cat([layers.hidden_states[1], layers.hidden_states[3]])
    assert (wav2vec2.load_wav2vec2()(samples) - expected).abs().max() < 1e-3
