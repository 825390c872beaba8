"""Refinement that a request waits for: shared, cancelled, and paid for once."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from threading import Event

import pytest
import soundfile

from sonorant.engines.interface import Phrase
from sonorant.errors import (
    InvalidInput,
    ModelError,
    NoImprovement,
    StorageError,
    Unavailable,
    Unsupported,
)
from sonorant.scheduling.caller import FOREGROUND, Caller
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.store import Recording, VoiceStore
from tests.support.fakes import (
    FAKE_MODEL,
    STYLE_SIZE,
    fake_synthesizer,
    reference_wav,
    timbre,
    wait_until,
)

ANNA, BEN, CLEO = (Recording(reference_wav(pitch), "Some words.") for pitch in (210, 110, 180))
NO_NEARER = "the refined voice was no nearer the speaker"


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def serve(tmp_path, cache, threads):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            fake_synthesizer(tmp_path / "voices", refinement_cache=cache, **options)
        )


def refined(synthesizer, *references, voice_id=None, caller=FOREGROUND, refine=True):
    """The voice's timbre, and why it is not a refined one."""
    request = SpeechRequest(voice_id=voice_id, references=references, refine=refine)
    (speech := synthesizer.speak(request, "Hi.", caller=caller)).whole()
    reason = None if speech.refinement == "refined" else speech.refinement
    return timbre(speech._utterance.spec.voice), reason


def plain(synthesizer, *references, voice_id=None):
    """The best form of a stored voice, or the instant voice of references."""
    refine = None if voice_id else False
    return refined(synthesizer, *references, voice_id=voice_id, refine=refine)[0]


def status(synthesizer, voice_id):
    return synthesizer.voices.refinement(synthesizer.voices.get(voice_id))


def reach(synthesizer, voice_id, state):
    wait_until(lambda: status(synthesizer, voice_id).state == state)


class Waiter:
    """A request on a thread of its own, which can leave."""

    def __init__(self, threads, synthesizer, recording):
        self.left, self.progress = Event(), []
        caller = Caller(self.left.is_set, progress=self.progress.append)
        self.future = threads.submit(refined, synthesizer, recording, caller=caller)


def test_references_are_refined_once_across_restarts_and_the_instant_voice_can_still_be_had(serve):
    first, progress = serve(), []
    instant = plain(first, ANNA)
    voice = refined(first, ANNA, caller=Caller(progress=progress.append))
    assert (voice[1], progress) == (None, [0.5, 1.0])
    assert voice[0] != instant == plain(first, ANNA)
    assert first.engine.prepared[-1].references
    second = serve()
    assert refined(first, ANNA) == refined(second, ANNA) == voice
    assert (len(first.engine.refined), second.engine.refined) == (1, [])
    assert refined(second, BEN) != voice
    refined(second, replace(ANNA, text="Other words."))
    assert len(second.engine.refined) == 2


def as_ogg(wav):
    file = io.BytesIO()
    soundfile.write(file, *soundfile.read(io.BytesIO(wav)), format="OGG")
    return file.getvalue()


@pytest.mark.parametrize(
    "recording",
    [ANNA, Recording(ANNA.audio), Recording(as_ogg(ANNA.audio), " Two\r\n  lines. ")],
    ids=["as it is", "transcribed", "converted"],
)
def test_saving_the_same_recordings_reuses_their_refinement(serve, recording):
    voice, _ = refined(serve(background_work=False), recording, BEN)
    later = serve()
    later.voices.add("anna", [recording, BEN], refine=True)
    reach(later, "anna", "refined")
    assert (plain(later, voice_id="anna"), later.engine.refined) == (voice, [])


def test_a_stored_voice_that_a_request_refines_keeps_its_style(serve):
    synthesizer = serve(refinement_cache_bytes=0)
    synthesizer.voices.add("anna", [ANNA])
    instant = plain(synthesizer, voice_id="anna")
    voice, reason = refined(synthesizer, voice_id="anna")
    assert (reason, status(synthesizer, "anna").state) == (None, "refined")
    later = serve(refinement_cache_bytes=0)
    assert instant != voice == refined(later, voice_id="anna")[0] == plain(later, voice_id="anna")
    assert later.engine.refined == []


def test_a_voice_in_a_read_only_folder_is_refined_once_and_kept_in_memory(serve, monkeypatch):
    def refuse(*arguments):
        raise StorageError("read-only")

    monkeypatch.setattr(VoiceStore, "save_outcome", refuse)
    synthesizer = serve()
    synthesizer.voices.add("anna", [ANNA])
    first, again = (refined(synthesizer, voice_id="anna") for _ in range(2))
    assert first == again != (plain(synthesizer, ANNA), None)
    assert len(synthesizer.engine.refined) == 1


def test_what_cannot_be_refined_says_so(serve):
    synthesizer = serve(fallback_voice="ben")
    for voice_id in (None, "cleo", "nobody"):
        voice, reason = refined(synthesizer, voice_id=voice_id)
        assert (voice, "built-in" in reason) == (plain(synthesizer, voice_id=voice_id), True)
    with pytest.raises(Unsupported, match="kokoro"):
        refined(serve(model=replace(FAKE_MODEL, capabilities=("speech",))), ANNA)


def test_no_improvement_leaves_the_instant_voice_and_is_cached_too(serve):
    first = serve()
    first.engine.refinement_error = NoImprovement(NO_NEARER)
    second = serve()
    assert refined(first, ANNA) == refined(second, ANNA) == (plain(first, ANNA), NO_NEARER)
    assert second.engine.refined == []


def test_a_stored_voice_says_why_it_was_not_refined_until_it_is_asked_again(serve):
    first = serve()
    first.engine.refinement_error = NoImprovement(NO_NEARER)
    first.voices.add("anna", [ANNA], refine=True)
    reach(first, "anna", "failed")
    first.close()
    later = serve()
    assert (status(later, "anna").state, status(later, "anna").error) == ("failed", NO_NEARER)
    assert refined(later, voice_id="anna") == (plain(later, ANNA), NO_NEARER)
    assert later.engine.refined == []
    later.voices.refine("anna")
    reach(later, "anna", "refined")
    assert plain(later, voice_id="anna") != plain(later, ANNA)


def test_the_engine_refines_on_repaired_pieces_and_prepares_from_the_whole(serve):
    synthesizer = serve()
    synthesizer.recogniser.phrases = Phrase("I am Shivon.", 0, 15), Phrase("Good day.", 16, 32)
    refined(synthesizer, Recording(reference_wav(seconds=32, sample_rate=8000), "I am Siobhan."))
    pieces, (whole,) = (
        synthesizer.engine.refined[0].references,
        synthesizer.engine.prepared[-1].references,
    )
    assert [piece.transcript[0].text for piece in pieces] == ["I am Siobhan.", "Good day."]
    assert sum(piece.clip.seconds for piece in pieces) == pytest.approx(whole.clip.seconds, abs=1)


def test_without_whisper_a_given_transcript_is_used_as_it_is(serve):
    synthesizer = serve()
    synthesizer.recogniser.load_error = ModelError("offline")
    assert refined(synthesizer, ANNA, BEN)[1] is None
    references = synthesizer.engine.refined[0].references
    assert [each.transcript[0].text for each in references] == [ANNA.text, BEN.text]
    assert synthesizer.recogniser.loads == 1


def test_a_failure_is_not_cached(serve):
    synthesizer = serve()
    synthesizer.engine.refinement_error = InvalidInput("too short")
    with pytest.raises(InvalidInput, match="too short"):
        refined(synthesizer, ANNA)
    synthesizer.engine.refinement_error = None
    assert refined(synthesizer, ANNA)[1] is None


def test_requests_share_a_refinement_which_goes_on_while_any_of_them_waits(serve, threads):
    synthesizer = serve()
    synthesizer.engine.hold_refinement = True
    leader = Waiter(threads, synthesizer, ANNA)
    wait_until(lambda: leader.progress)
    follower = Waiter(threads, synthesizer, ANNA)
    synthesizer.voices.add("anna", [ANNA], refine=True)
    wait_until(lambda: follower.progress == [0.5] and status(synthesizer, "anna").progress == 0.5)
    leader.left.set()
    assert synthesizer.speak(SpeechRequest(), "Speech goes on.").whole()
    synthesizer.engine.hold_refinement = False
    reach(synthesizer, "anna", "refined")
    assert follower.future.result() == (plain(synthesizer, voice_id="anna"), None)
    assert len(synthesizer.engine.refined) == 1


def test_refinements_take_turns_and_one_whose_caller_leaves_stops(serve, threads):
    synthesizer = serve()
    synthesizer.engine.hold_refinement = True
    running = Waiter(threads, synthesizer, ANNA)
    wait_until(lambda: running.progress)
    waiting, impatient = (Waiter(threads, synthesizer, each) for each in (BEN, CLEO))
    wait_until(lambda: synthesizer._resolver.refiner._turns.waiting == 2)
    with pytest.raises(InvalidInput, match="silent"):  # Without waiting for its turn.
        refined(synthesizer, Recording(reference_wav(pitch=0), "Nothing."))
    assert len(synthesizer.engine.refined) == 1
    for waiter in (impatient, running):
        waiter.left.set()
        assert isinstance(waiter.future.exception(), Unavailable)
    wait_until(lambda: waiting.progress)
    synthesizer.engine.hold_refinement = False
    assert waiting.future.result()[1] is None
    assert len(synthesizer.engine.refined) == 2


def test_a_waiting_refinement_holds_a_place_in_the_queue(serve, threads):
    synthesizer = serve(max_queue=2)
    synthesizer.engine.hold_refinement = True
    requests = [SpeechRequest(references=(each,), refine=True) for each in (ANNA, BEN, CLEO)]
    speeches = [threads.submit(synthesizer.speak, request, "Hi.") for request in requests[:2]]
    wait_until(lambda: synthesizer.queue_depth == 2)
    with pytest.raises(Unavailable, match="queue is full"):
        synthesizer.speak(requests[2], "Hi.")
    synthesizer.engine.hold_refinement = False
    assert all(speech.result().whole() for speech in speeches)


def test_the_cache_keeps_to_its_bound_and_drops_what_was_used_longest_ago(serve, cache):
    def runs(*recordings):
        synthesizer = serve(refinement_cache_bytes=5 * STYLE_SIZE, background_work=False)
        for recording in recordings:
            refined(synthesizer, recording)
        return len(synthesizer.engine.refined)

    cache.mkdir()
    (cache / "weights.safetensors").write_bytes(bytes(10 * STYLE_SIZE))
    assert [runs(ANNA, BEN), runs(ANNA, CLEO), runs(ANNA, CLEO), runs(BEN)] == [2, 1, 0, 1]
    assert len(list(cache.glob("*.safetensors"))) == 3
    assert (cache / "weights.safetensors").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:-9] + bytes(9),
        lambda data: data[8:],
    ],
    ids=["empty", "cut short", "other numbers", "no header"],
)
def test_a_damaged_cache_costs_one_more_run(serve, cache, damage):
    voice = refined(serve(), ANNA)
    (path,) = cache.glob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    for runs in (1, 0):
        later = serve()
        assert (refined(later, ANNA), len(later.engine.refined)) == (voice, runs)


def test_an_unwritable_cache_costs_only_time(serve, cache, caplog):
    cache.write_text("a file where the folder should be")
    synthesizer = serve()
    assert refined(synthesizer, ANNA) == refined(synthesizer, ANNA) == refined(serve(), ANNA)
    assert len(synthesizer.engine.refined) == 1
    assert "not cached" in caplog.text


def test_deleting_a_voice_leaves_no_copy_of_its_style(serve, cache):
    synthesizer = serve()
    synthesizer.speak(SpeechRequest(references=(ANNA,), refine=True), "Hi.").whole()
    (cache / f"{'0' * 64}.safetensors").touch()  # as an earlier release named them
    for name, recording in (("anna", ANNA), ("boris", BEN)):
        synthesizer.voices.add(name, [recording], refine=True)
        wait_until(lambda name=name: synthesizer.voices.get(name).styles)
        synthesizer.voices.delete(name)
    assert list(cache.parent.rglob("*.safetensors")) == []


def test_a_refinement_that_whisper_failed_is_not_kept(serve):
    synthesizer = serve()
    recordings = ANNA, Recording(reference_wav(seconds=40, sample_rate=8000), "Many words.")
    request = SpeechRequest(references=recordings, refine=True)
    synthesizer.recogniser.load_error = ModelError("offline")
    with pytest.raises(ModelError, match="needs Whisper"):
        synthesizer.speak(request, "Hi.")
    synthesizer.recogniser.load_error = None
    synthesizer.recogniser.phrases = Phrase("Many", 0, 19), Phrase("words.", 20, 40)
    synthesizer.speak(request, "Hi.").whole()
    assert sum(each.clip.seconds for each in synthesizer.engine.refined[0].references) > 40


def test_asking_again_refines_a_refined_voice_again(serve):
    synthesizer = serve()
    synthesizer.voices.add("anna", [ANNA])
    for runs in (1, 2):
        synthesizer.voices.refine("anna")
        wait_until(lambda: not synthesizer.voices.get("anna").wants_refinement)
        assert len(synthesizer.engine.refined) == runs
