"""The engine beside its package's own `stream`, on a small seeded checkpoint."""

import numpy as np
import pytest
import torch

import sonorant_client as sc
from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import Reference, Speak
from sonorant.engines.reference_voices import read_reference
from sonorant.engines.sopro.engine import EagerDecoder
from sonorant.engines.sopro.voice import VOICE_SEED
from sonorant.errors import InvalidInput, ModelError
from tests.support.driving import audio_in, load, prepared, run
from tests.support.fakes import fake_synthesizer, reference_wav
from tests.support.serving import calling, serving_checkpoint
from tests.support.sopro.small_checkpoint import save_small_checkpoint, sopro

TEXT = "Hello there, and good morning."
CLIP = read_reference("wren").clip.resampled(24_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_small_checkpoint(tmp_path_factory.mktemp("sopro"))


@pytest.fixture(scope="module")
def engine(folder):
    return load(folder)


@pytest.fixture(scope="module")
def voice(engine):
    return prepared(engine, Reference(CLIP, ()))


def packages_stream(folder, text, seed):
    tts = sopro.SoproTTS.from_pretrained(folder, "cpu")
    torch.manual_seed(VOICE_SEED)
    reference = tts.prepare_reference(ref_audio=torch.from_numpy(CLIP.samples), stream=True)
    torch.manual_seed(seed)
    theirs = torch.cat([chunk.flatten() for chunk in tts.stream(text, ref=reference, lang="en")])
    assert theirs.std() > 0.01
    return theirs.numpy()


def test_a_seed_gives_the_samples_of_the_packages_stream(folder, engine, voice):
    ours = audio_in(run(engine, Speak(voice, 5), TEXT))
    np.testing.assert_array_equal(ours, packages_stream(folder, TEXT, 5))


def test_quantised_it_predicts_nearly_the_same_and_speaks(folder, engine, voice):
    quantised = load(folder, quantize="int8")
    prefix = engine.tts.model.embed_semantic(torch.arange(12)[None])
    exact, rounded = (
        EagerDecoder(each.tts.model, 12).prefill(prefix) for each in (engine, quantised)
    )
    assert 0 < (rounded - exact).norm() < 0.03 * exact.norm()
    assert audio_in(run(quantised, Speak(voice, 5), TEXT)).std() > 0.01


def test_two_turns_differ_only_in_the_fade_between_them(folder, engine, voice):
    """A turn here cannot know that more text will follow, so each fades out as a last one does."""
    text = f"{TEXT} " * 12
    ours = audio_in(run(engine, Speak(voice, 5), text))
    differing = np.flatnonzero(ours != packages_stream(folder, text, 5))
    assert np.ptp(differing) < sopro.model.FINAL_FADE_SECONDS * 24_000


def test_an_evicted_voice_is_computed_again_and_sounds_the_same(engine, voice, monkeypatch):
    cached = audio_in(run(engine, Speak(voice, 1), TEXT))
    assert engine.prompts.currsize
    monkeypatch.setattr(engine, "prompts", engine.prompts)  # Restores it afterwards.
    engine.limit_caches(1000)
    prepared(engine, read_reference("osprey"))
    assert engine.prompts.currsize == 0
    np.testing.assert_array_equal(audio_in(run(engine, Speak(voice, 1), TEXT)), cached)


def test_a_reference_that_is_too_short_is_refused(engine):
    with pytest.raises(InvalidInput, match=r"shorter than 0\.5 s"):
        prepared(engine, Reference(Clip(CLIP.samples[:4800], 24_000), ()))


def test_a_damaged_file_is_one_line(tmp_path):
    (save_small_checkpoint(tmp_path) / "vocoder.safetensors").write_bytes(b"cut")
    with pytest.raises(ModelError, match="a checkpoint of Sopro V2"):
        load(tmp_path)


def test_german_with_no_voice_is_told_that_it_gets_an_accent(tmp_path):
    with fake_synthesizer(tmp_path, model=find_model("sopro")) as service, calling(service) as http:
        german, french = (
            http.post("/v1/tts", json={"text": text}).raise_for_status().headers.get("X-Warning")
            for text in ("Ich habe heute keine Zeit für dich.", "Je suis content de vous voir.")
        )
    assert "'de', so wren (American woman) speaks it with an accent" in german
    assert french is None


def test_it_clones_without_a_transcript_and_reads_german(folder, tmp_path):
    with (
        serving_checkpoint(folder, tmp_path, asr_model=str(tmp_path / "none")) as (_, url),
        sc.Client(url) as client,
    ):
        fields = {"references": [reference_wav()], "language": "de", "seed": 1, "format": "pcm"}
        whole = client.tts("Ich habe 3 Katzen.", **fields)
        assert np.frombuffer(whole, "<i2").std() > 300
        assert b"".join(client.stream("Ich habe drei Katzen.", **fields)) == whole
