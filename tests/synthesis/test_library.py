"""Adding voices, and refining them."""

from dataclasses import replace

import pytest

from sonorant.errors import InvalidInput, UnknownVoice, Unsupported
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.refinement.background import Refinement
from sonorant.voices.store import Details, Recording
from tests.support.fakes import FAKE_MODEL, HEARD, FakeSynthesizer, reference_wav, wait_until

ANNA = Recording(reference_wav(210), "Anna is speaking.")


def say(synthesizer, voice_id):
    return synthesizer.speak(SpeechRequest(voice_id=voice_id, seed=1), "Hello there.").whole()


def status(synthesizer, voice_id):
    return synthesizer.voices.refinement(synthesizer.voices.get(voice_id))


def reach(synthesizer, voice_id, state):
    wait_until(lambda: status(synthesizer, voice_id).state == state)


@pytest.fixture
def refining(serve):
    """A synthesizer that is half way through refining Anna."""
    synthesizer = serve()
    synthesizer.engine.hold_refinement = True
    synthesizer.voices.add("anna", [ANNA], refine=True)
    wait_until(lambda: status(synthesizer, "anna").progress == 0.5)
    return synthesizer


def test_a_voice_is_added_renamed_described_and_deleted(synthesizer):
    voices = synthesizer.voices
    voices.add("anna", [ANNA], Details(title="Anna"))
    speech = say(synthesizer, "anna")
    voices.rename("anna", "安娜")
    voices.update("安娜", Details(title="An Na"))
    assert [(voice.id, voice.details.title) for voice in voices.stored()] == [("安娜", "An Na")]
    assert [voice.name for voice in voices.built_in()] == ["ada", "ben", "cleo"]
    assert say(synthesizer, "安娜") == speech
    voices.delete("安娜")
    for voice_id in ("anna", "安娜"):
        with pytest.raises(UnknownVoice):
            say(synthesizer, voice_id)


def test_an_empty_transcript_is_filled_in_once(synthesizer):
    voice = synthesizer.voices.add("anna", [Recording(ANNA.audio)])
    say(synthesizer, "anna")
    assert [file.text for file in voice.files] == [HEARD]
    assert len(synthesizer.recogniser.asked) == 1


@pytest.mark.parametrize(
    ("voice_id", "recordings"),
    [
        ("anna", []),
        ("anna", [Recording(b"junk", "Words.")]),
        ("anna", [ANNA, Recording(reference_wav(pitch=0))]),
        ("../anna", [Recording(ANNA.audio)]),
    ],
)
def test_a_bad_voice_is_refused_before_any_work(synthesizer, voice_id, recordings):
    with pytest.raises(InvalidInput):
        synthesizer.voices.add(voice_id, recordings)
    assert (synthesizer.voices.stored(), synthesizer.recogniser.loads) == ([], 0)


def test_the_store_is_usable_before_the_model_loads(tmp_path):
    with FakeSynthesizer(tmp_path) as synthesizer:
        synthesizer.voices.add("anna", [ANNA])
        synthesizer.voices.add("wordless", [Recording(ANNA.audio)])
        assert [voice.files[0].text for voice in synthesizer.voices.stored()] == [ANNA.text, HEARD]


def test_the_instant_voice_serves_until_the_refined_one_takes_over_for_good(refining, serve):
    instant = say(refining, "anna")
    assert (status(refining, "anna").state, refining.queue_depth) == ("refining", 0)
    refining.engine.hold_refinement = False
    reach(refining, "anna", "refined")
    refined = say(refining, "anna")
    assert refined != instant
    assert refining.engine.prepared[-1].references
    refining.close()
    restarted = serve()
    assert (say(restarted, "anna"), restarted.engine.refined) == (refined, [])


def test_an_unfinished_refinement_is_resumed_at_the_next_start(refining, serve):
    refining.close()
    reach(serve(), "anna", "refined")


def test_refinements_wait_their_turn_and_a_deleted_voice_gives_way(refining):
    refining.voices.add("second", [ANNA])
    assert status(refining, "second").state == "instant"
    refining.voices.refine("second")
    assert status(refining, "second") == Refinement("refining", 0.0)
    refining.voices.delete("anna")
    wait_until(lambda: status(refining, "second").progress == 0.5)
    assert [voice.id for voice in refining.voices.stored()] == ["second"]


def test_a_voice_renamed_meanwhile_is_refined_under_its_new_id(refining):
    refining.voices.rename("anna", "anne")
    refining.engine.hold_refinement = False
    reach(refining, "anne", "refined")
    assert [voice.id for voice in refining.voices.stored()] == ["anne"]
    assert len(refining.engine.refined) == 1, "the work was kept"


def test_a_voice_changed_meanwhile_is_refined_from_its_new_audio(refining):
    path = refining.voices.get("anna").files[0].path
    replacement = path.with_suffix(".new")
    replacement.write_bytes(reference_wav(seconds=3))
    replacement.replace(path)
    refining.engine.hold_refinement = False
    reach(refining, "anna", "refined")
    assert [spec.references[0].clip.seconds for spec in refining.engine.refined] == [2, 3]


def test_a_failure_is_reported_and_retried_only_on_request(refining):
    refining.engine.refinement_error = RuntimeError("diverged")
    refining.engine.hold_refinement = False
    reach(refining, "anna", "failed")
    assert "diverged" in status(refining, "anna").error
    assert say(refining, "anna")
    refining.engine.refinement_error = None
    refining.voices.refine("anna")
    reach(refining, "anna", "refined")
    assert len(refining.engine.refined) == 2


def test_a_model_that_cannot_refine_names_those_that_can(serve):
    voices = serve(model=replace(FAKE_MODEL, capabilities=("speech",))).voices
    with pytest.raises(Unsupported, match="kokoro"):
        voices.add("anna", [ANNA], refine=True)
    assert voices.stored() == []
