"""What the queue and the routes rely on, whichever engine is loaded."""

import numpy as np
import pytest

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Done, Sampling, Speak, Transcribe
from sonorant.engines.reference_voices import reference_voices
from sonorant.errors import EngineFailure, Unsupported
from sonorant.scheduling.caller import Priority
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.turns import Pace
from sonorant.synthesis.utterance import SPARE_SECONDS, Utterance
from sonorant.voices.store import Recording
from tests.support.driving import Driven, prepared, segment
from tests.support.fakes import reference_wav, wait_until

SCRIPT = ("Go on.", "Yes.")
CHAPTER = "Go on. " * 500

# Kokoro predicts its durations, and samples no tokens.
on_sampling_engines = pytest.mark.parametrize(
    "name", ["fish", "cosyvoice", "higgs", "sopro"], indirect=True
)


@pytest.fixture(scope="module")
def alone(engine, voice):
    return Driven(engine, Speak(voice, seed=1), *SCRIPT).finish()


def test_blocks_are_sound_and_the_job_ends_after_its_text(alone):
    assert alone.events[-1].reason == "stop"
    assert sum(isinstance(event, Done) for event in alone.events) == 1
    for block in alone.blocks:
        assert (block.dtype, block.ndim) == (np.float32, 1)
        assert np.abs(block).max() <= 1
    assert alone.samples.std() > 0.005


def test_a_seed_gives_the_same_samples_and_another_seed_does_not(engine, voice, alone):
    same, other = (Driven(engine, Speak(voice, seed), *SCRIPT).finish() for seed in (1, 2**63 - 1))
    assert same.samples.tobytes() == alone.samples.tobytes()
    assert other.samples.tobytes() != alone.samples.tobytes()


def test_interleaved_and_cancelled_jobs_leave_a_job_as_it_is_alone(engine, voice, alone):
    ours = Driven(engine, Speak(voice, seed=1), *SCRIPT)
    other = Driven(engine, Speak(voice), "No.")
    while not ours.done:
        ours.step()
        other.step()
        if other.blocks:
            other.job.close()
            other = Driven(engine, Speak(voice), "No.")
    other.job.close()
    assert ours.samples.tobytes() == alone.samples.tobytes()


def test_a_job_can_be_closed_at_any_step(engine, voice):
    spec = Speak(voice, seed=1)
    whole = Driven(engine, spec, "No.").finish()
    for steps in range(whole.steps):
        driven = Driven(engine, spec, "No.")
        while driven.steps < steps and not driven.done:
            driven.step()
        driven.job.close()
    assert whole.blocks
    assert Driven(engine, spec, "No.").finish().samples.tobytes() == whole.samples.tobytes()


def test_a_batch_goes_on_when_one_of_its_jobs_is_cancelled(engine, voice):
    jobs = [Driven(engine, Speak(voice, seed), "No.") for seed in range(3)]
    while running := [driven for driven in jobs if not driven.done][: engine.max_batch]:
        for driven, events in zip(running, engine.step([d.job for d in running]), strict=True):
            driven.take(events)
        if len(jobs) == 3 and jobs[0].steps == 3:
            jobs.pop(0).job.close()
    assert [(bool(d.blocks), d.events[-1].reason) for d in jobs] == [(True, "stop")] * 2


def test_a_pause_is_silence_of_its_length(engine, voice):
    silent = Driven(engine, Speak(voice), segment("", pause=0.5)).finish().samples
    assert (len(silent), silent.any()) == (engine.sample_rate // 2, False)


def test_punctuation_alone_ends(engine, voice):
    driven = Driven(engine, Speak(voice, seed=1), "?!", "...").finish()
    assert driven.events[-1].reason == "stop"
    assert len(driven.samples) < 5 * engine.sample_rate


@on_sampling_engines
def test_max_new_tokens_caps_a_segment_and_says_so(engine, voice):
    spec = Speak(voice, seed=1, sampling=Sampling(max_new_tokens=1))
    driven = Driven(engine, spec, *SCRIPT).finish()
    assert driven.events[-1].reason == "length"
    assert len(driven.samples) < 0.1 * engine.sample_rate


@on_sampling_engines
def test_a_model_that_never_ends_a_turn_is_stopped_and_reported(endless_engine):
    """By the engine's own cap, or else by the one that the queue puts on every engine."""
    driven = Driven(endless_engine, Speak(prepared(endless_engine), seed=1), "Hi.", "Hi.")
    utterance = Utterance(endless_engine, Speak({}), Priority.STREAM, None, Pace(1, (1, 1)))
    with pytest.raises(EngineFailure, match=r"ran away|stopped before the end"):
        while not driven.done:
            seen = len(driven.events)
            driven.step()
            utterance.after_step(driven.events[seen:])
    assert len(driven.samples) < (SPARE_SECONDS + 1) * endless_engine.sample_rate


def test_work_of_another_kind_is_refused(engine):
    with pytest.raises(Unsupported):
        Driven(engine, Transcribe(Clip(np.zeros(16_000, np.float32), 16_000))).finish()


def test_a_hang_up_stops_the_work(synthesizer, engine, monkeypatch):
    stepped, step = [], engine.step
    monkeypatch.setattr(engine, "step", lambda jobs: stepped.extend(jobs) or step(jobs))
    with synthesizer.speak(SpeechRequest(format="pcm"), CHAPTER) as speech:
        next(speech.chunks())
    so_far, chapter = len(stepped), stepped[0]
    assert synthesizer.speak(SpeechRequest(format="pcm"), "No.").whole()
    assert stepped[so_far:].count(chapter) <= 1
    wait_until(lambda: synthesizer.queue.depth == 0)


def test_a_seeded_reply_in_a_new_voice_is_the_same_under_load(synthesizer):
    references = (Recording(reference_wav(seconds=1.5), "This is me."),)
    request = SpeechRequest(references=references, seed=1, format="pcm")
    whole = synthesizer.speak(request, "Yes.").whole()
    with synthesizer.speak(SpeechRequest(), CHAPTER):
        assert b"".join(synthesizer.speak(request, "Yes.").chunks()) == whole
    assert whole


def test_live_speech_does_not_depend_on_how_its_text_is_cut(synthesizer):
    def live(*pieces):
        speech = synthesizer.open(SpeechRequest(seed=1, format="pcm"))
        for piece in pieces:
            speech.feed(piece)
        speech.end()
        return speech.whole()

    assert live("Go", " o", "n.") == live("Go on.") != b""


def test_a_reading_has_phonemes_if_the_catalogue_says_so(synthesizer, model):
    (read,), _ = synthesizer.read(SpeechRequest(), "Go on.")
    assert read.segment.text == "Go on."
    if "phonemes" in model.capabilities:
        assert [bool(word.phonemes) for word in read.pronunciations] == [True, True]
    else:
        assert read.pronunciations is None


def test_every_model_has_the_built_in_voices_and_speaks_a_dialogue_in_them(synthesizer, engine):
    def say(text, voice=None):
        request = SpeechRequest(voice, seed=1, format="pcm", sample_rate=engine.sample_rate)
        return np.frombuffer(synthesizer.speak(request, text).whole(), "<i2")

    assert tuple(synthesizer.voices.built_in()) == reference_voices()
    wren, heron = say("Yes.", "wren"), say("Yes.", "heron")
    assert wren.tobytes() == say("Yes.").tobytes() != heron.tobytes()
    dialogue = say("Yes. [voice:heron]Yes.")
    np.testing.assert_allclose(dialogue[-len(heron) :], heron, atol=300)
    assert say("Yes.", "wren+heron").tobytes() not in (wren.tobytes(), heron.tobytes())
