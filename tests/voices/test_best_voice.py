"""Refinement that nobody asks for, and which form of a voice a request gets."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from sonorant.engines.catalogue import MIB
from sonorant.engines.interface import Progress
from sonorant.errors import ModelError, StorageError
from sonorant.scheduling.caller import Caller
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.refinement.background import MOST_WAITING
from sonorant.voices.store import Recording, VoiceStore
from tests.support import live
from tests.support.fakes import (
    FAKE_MODEL,
    STOCK_VOICE,
    FakeEngine,
    FakeRecogniser,
    fake_synthesizer,
    reference_wav,
    timbre,
    wait_until,
)
from tests.support.serving import serving

ANNA, BEN = (Recording(reference_wav(pitch), "Some words.") for pitch in (210, 110))


@pytest.fixture
def serve(tmp_path):
    usual = {"refine_voices": True, "memory_bytes": 4096 * MIB}
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(fake_synthesizer(tmp_path, **usual | options))


def say(synthesizer, voice, **fields):
    """Which form of the voice spoke."""
    fields |= {"voice_id": voice} if isinstance(voice, str) else {"references": (voice,)}
    (speech := synthesizer.speak(SpeechRequest(**fields), "Hi.")).whole()
    return speech.refinement


def last_timbre(synthesizer):
    return timbre(synthesizer.engine.utterances[-1].spec.voice)


def state(synthesizer, voice_id):
    return synthesizer.voices.refinement(synthesizer.voices.get(voice_id)).state


def refinements(synthesizer):
    """How many have run, once all that were waiting have."""
    background, done = synthesizer._resolver.background, []
    catching_up = [synthesizer.voices._ahead] if background.takes_offers else []
    for backlog in (*catching_up, background._requested, background._offered):
        backlog.add("", lambda: done.append(True))
        wait_until(lambda: done)
        done.clear()
    return len(synthesizer.engine.refined)


def test_a_new_voice_is_refined_and_its_instant_form_can_still_be_had(serve):
    synthesizer = serve()
    synthesizer.voices.add("anna", [ANNA])
    assert (refinements(synthesizer), say(synthesizer, "anna", seed=1)) == (1, "refined")
    timbres = []
    for voice, refine in [("anna", None), ("anna", False), (ANNA, False)]:
        say(synthesizer, voice, refine=refine)
        timbres.append(last_timbre(synthesizer))
    assert timbres[0] != timbres[1] == timbres[2]
    assert say(synthesizer, "ada") is None


def test_a_voice_that_was_told_to_stay_instant_does_until_it_is_asked(serve):
    serve().voices.add("anna", [ANNA], refine=False)
    later = serve()
    later.voices.append("anna", [BEN])
    assert (say(later, "anna"), refinements(later)) == ("instant", 0)
    later.voices.refine("anna")
    assert (refinements(later), say(later, "anna")) == (1, "refined")


def test_only_a_server_that_refines_unasked_resumes_such_work(serve):
    serve(background_work=False).voices.add("anna", [ANNA])
    for options in ({"refine_voices": False}, {"memory_bytes": 512 * MIB}):
        other = serve(**options)
        assert (refinements(other), state(other, "anna")) == (0, "instant")
    assert (refinements(serve()), refinements(serve())) == (1, 0)


@pytest.mark.parametrize("asked", ["Ann", "Hal"])
def test_all_new_voices_are_refined_once_and_one_that_is_asked_for_goes_first(serve, asked):
    synthesizer = serve()
    engine, voices = synthesizer.engine, synthesizer.voices
    engine.hold_refinement = True
    synthesizer.recogniser.load_error = ModelError("offline")  # So transcripts stay as they are.
    for number, name in enumerate(["Ann", "Ben", "Cy", "Di", "Ed", "Flo", "Guy", "Hal"]):
        voices.add(name, [Recording(reference_wav(120 + number), f"{name}.")])
    wait_until(lambda: engine.refined)
    voices.refine(asked)
    refiner = synthesizer._resolver.refiner
    wait_until(lambda: refiner._turns.waiting or voices.refinement(voices.get(asked)).progress)
    engine.hold_refinement = False
    assert refinements(synthesizer) == 8
    assert f"{asked}." in [spec.references[0].transcript[0].text for spec in engine.refined[:2]]
    assert {state(synthesizer, voice.id) for voice in voices.stored()} == {"refined"}


def test_unasked_work_follows_a_rename_and_ends_with_a_deletion(serve, tmp_path):
    synthesizer = serve()
    synthesizer.engine.hold_refinement = True
    synthesizer.voices.add("anna", [ANNA]), synthesizer.voices.add("bo", [BEN])
    wait_until(lambda: synthesizer.engine.refined)
    synthesizer.voices.rename("bo", "bert"), synthesizer.voices.delete("anna")
    wait_until(lambda: len(synthesizer.engine.refined) == 2)
    synthesizer.engine.hold_refinement = False
    assert (refinements(synthesizer), state(synthesizer, "bert")) == (2, "refined")
    assert [path.parent.name for path in tmp_path.rglob("*.safetensors")] == ["bert"]


def test_progress_is_that_of_the_fit_and_not_of_the_transcription(serve, monkeypatch):
    def hear(spec):
        yield [Progress(0.9)]
        yield from FakeRecogniser().run(spec)

    synthesizer, seen = serve(), []
    monkeypatch.setattr(synthesizer.recogniser, "run", hear)
    request = SpeechRequest(references=(ANNA,), refine=True)
    synthesizer.speak(request, "Hi.", caller=Caller(progress=seen.append)).whole()
    assert seen == [0.5, 1.0]


def test_another_recording_has_a_refined_voice_refined_again(serve):
    synthesizer = serve(refine_voices=False)
    synthesizer.voices.add("anna", [ANNA], refine=True)
    assert refinements(synthesizer) == 1
    synthesizer.voices.append("anna", [BEN])
    assert (refinements(synthesizer), say(synthesizer, "anna")) == (2, "refined")
    assert len(synthesizer.engine.refined[1].references) == 2


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_voice_that_was_copied_in_is_refined_when_it_is_used(
    serve, tmp_path, monkeypatch, is_writable
):
    def refuse(*arguments):
        raise StorageError("read-only")

    VoiceStore(tmp_path).add("anna", [ANNA])
    if not is_writable:
        monkeypatch.setattr(VoiceStore, "save_outcome", refuse)
    synthesizer = serve()
    say(synthesizer, "anna", seed=1), say(synthesizer, "anna", refine=False)
    assert refinements(synthesizer) == 0
    assert (say(synthesizer, "anna"), refinements(synthesizer)) == ("instant", 1)
    assert (say(synthesizer, "anna"), refinements(synthesizer)) == ("refined", 1)
    assert bool(synthesizer.voices.get("anna").styles) is is_writable


def test_references_that_come_again_are_refined_in_memory_for_unseeded_requests(serve, tmp_path):
    synthesizer = serve()
    for fields in ({}, {"seed": 1}, {"refine": False}):
        assert (say(synthesizer, ANNA, **fields), refinements(synthesizer)) == ("instant", 0)
    assert (say(synthesizer, ANNA), refinements(synthesizer)) == ("instant", 1)
    prepared = len(synthesizer.engine.prepared)
    assert (say(synthesizer, ANNA), say(synthesizer, ANNA, seed=1)) == ("refined", "instant")
    assert [
        spec.references for spec in synthesizer.engine.prepared[prepared:] if spec.references
    ] == []
    assert list(tmp_path.rglob("*.safetensors")) == []


@pytest.mark.parametrize(
    "options",
    [
        {"refine_voices": False},
        {"memory_bytes": 512 * MIB},
        {"background_work": False},
        {"model": replace(FAKE_MODEL, capabilities=("speech",))},
    ],
    ids=["switched off", "little memory", "one command", "another model"],
)
def test_nothing_is_refined_unasked(serve, options):
    synthesizer = serve(**options)
    synthesizer.voices.add("anna", [ANNA])
    for voice in ("anna", BEN, BEN):
        say(synthesizer, voice)
    assert refinements(synthesizer) == 0


def test_few_wait_and_a_failure_is_not_tried_again(serve):
    synthesizer = serve()
    synthesizer.engine.hold_refinement = True
    synthesizer.engine.refinement_error = ModelError("offline")
    for pitch in range(120, 123 + MOST_WAITING):
        recording = Recording(reference_wav(pitch), "Some words.")
        say(synthesizer, recording), say(synthesizer, recording)
        wait_until(lambda: synthesizer.engine.refined)
    synthesizer.engine.hold_refinement = False
    assert refinements(synthesizer) == 1 + MOST_WAITING
    assert say(synthesizer, Recording(reference_wav(120), "Some words.")) == "instant"
    assert refinements(synthesizer) == 1 + MOST_WAITING


@pytest.mark.parametrize("name", ["anna", "anna+ben"])
def test_a_voice_does_not_change_within_a_socket(serve, name):
    def utterance(socket):
        live.send(socket, live.start(text="Hi. [voice:anna] Hello.", reference_id=name), live.STOP)
        return b"".join(live.until_finish(socket)[0])

    synthesizer = serve()
    synthesizer.engine.hold_refinement = True
    synthesizer.voices.add("anna", [ANNA])
    with serving(synthesizer) as url, live.connect(url) as socket, live.connect(url) as later:
        before = utterance(socket)
        synthesizer.engine.hold_refinement = False
        assert refinements(synthesizer) == 1
        assert before == utterance(socket) != utterance(later)


def test_a_stock_name_goes_to_the_model_that_has_it(serve):
    other = FakeEngine()
    default = replace(FAKE_MODEL, name="default", stock_voices=tuple)
    synthesizer = serve(model=default, others={FAKE_MODEL: lambda: other})
    say(synthesizer, STOCK_VOICE), say(synthesizer, f"ada+{STOCK_VOICE}"), say(synthesizer, "ada")
    assert (len(other.utterances), len(synthesizer.engine.utterances)) == (2, 1)


def test_a_request_looks_its_voice_up_once(serve, monkeypatch):
    synthesizer = serve(background_work=False)
    synthesizer.voices.add("anna", [ANNA])
    asked, get = [], VoiceStore.get
    monkeypatch.setattr(VoiceStore, "get", lambda *given: asked.append(given[1]) or get(*given))
    say(synthesizer, "anna")
    assert asked == ["anna"]
