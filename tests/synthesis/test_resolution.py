"""Which voice speaks, and how often it is prepared."""

from threading import Event

import pytest

from sonorant.errors import InvalidInput, TooLarge, Unavailable, UnknownVoice
from sonorant.scheduling.caller import Caller
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices import references, resolver
from sonorant.voices.store import Recording, VoiceStore
from tests.support.fakes import HEARD, STOCK_VOICE, reference_wav, wait_until

ANNA = Recording(reference_wav(210), "Anna is speaking.")
BORIS = Recording(reference_wav(110), "Boris is speaking.")
CARA = Recording(reference_wav(180), "Cara is speaking.")


def say(synthesizer, *references, voice_id=None, **options):
    request = SpeechRequest(voice_id=voice_id, references=references, seed=1)
    return synthesizer.speak(request, "Hello there.", **options).whole()


def matched(synthesizer):
    """The transcripts of each set of references that the engine was given."""
    return [
        [" ".join(segment.text for segment in one.transcript) for one in spec.references]
        for spec in synthesizer.engine.prepared
        if spec.references
    ]


def test_each_source_gives_its_own_voice(synthesizer):
    voices = [
        say(synthesizer),
        say(synthesizer, voice_id="ben"),
        say(synthesizer, voice_id=STOCK_VOICE),
        say(synthesizer, ANNA),
        say(synthesizer, ANNA, BORIS),
    ]
    assert len(set(voices)) == len(voices)
    assert say(synthesizer, voice_id="ada") == say(synthesizer, voice_id="") == voices[0]
    assert matched(synthesizer) == [[ANNA.text], [ANNA.text, BORIS.text]]


def test_an_id_wins_over_references_and_a_stored_voice_over_a_built_in(synthesizer):
    assert say(synthesizer, ANNA, voice_id="ben") == say(synthesizer, voice_id="ben")
    synthesizer.voices.add("ben", [BORIS], shadow=True)
    assert say(synthesizer, voice_id="ben") == say(synthesizer, BORIS)


def test_an_unknown_voice_is_named_and_nothing_is_written(synthesizer, tmp_path):
    with pytest.raises(UnknownVoice, match="no-such-voice"):
        say(synthesizer, voice_id="no-such-voice")
    assert list(tmp_path.iterdir()) == []
    assert synthesizer.queue_depth == 0


def test_the_fallback_voice_stands_in_for_an_unknown_one(serve):
    synthesizer = serve(fallback_voice="cleo")
    assert say(synthesizer, voice_id="nobody") == say(synthesizer, voice_id="cleo")
    with pytest.raises(UnknownVoice, match=r"'nobody'.*'gone'"):
        say(serve(fallback_voice="gone"), voice_id="nobody")


def test_an_empty_transcript_is_recognised_and_a_foreign_one_is_no_words(synthesizer):
    say(synthesizer, Recording(ANNA.audio, " "), Recording(BORIS.audio, "안녕하세요."))
    assert matched(synthesizer) == [[HEARD, ""]]
    assert len(synthesizer.recogniser.asked) == 1


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (b"twenty bytes of junk", "audio"),
        (b"/etc/voices/anna.wav", "audio"),
        (reference_wav(pitch=0), "silent"),
        (reference_wav(seconds=0.1), "too short"),
    ],
    ids=["junk", "path", "silence", "short"],
)
def test_a_junk_reference_is_refused_with_its_cause(synthesizer, audio, cause):
    with pytest.raises(InvalidInput, match=f"reference 2: .*{cause}"):
        say(synthesizer, ANNA, Recording(audio, "Words."))


def test_limits_on_references(serve):
    synthesizer = serve(max_references=2, max_reference_seconds=3)
    with pytest.raises(TooLarge, match="3 references"):
        say(synthesizer, ANNA, BORIS, CARA)
    with pytest.raises(TooLarge, match="together"):
        say(synthesizer, ANNA, BORIS)
    with pytest.raises(TooLarge, match="text"):
        say(synthesizer, Recording(ANNA.audio, "word " * 20_000))


def test_a_cache_hit_decodes_nothing(synthesizer, monkeypatch):
    synthesizer.voices.add("boris", [BORIS])
    first = say(synthesizer, ANNA), say(synthesizer, voice_id="boris")
    monkeypatch.delattr(references, "scan")
    assert (say(synthesizer, ANNA), say(synthesizer, voice_id="boris")) == first


def test_the_least_recently_used_voice_is_dropped(serve, monkeypatch):
    monkeypatch.setattr(resolver, "CACHED_VOICES", 2)
    synthesizer = serve(background_work=False)
    for reference in (ANNA, BORIS, ANNA, CARA, ANNA, BORIS):
        say(synthesizer, reference)
    assert matched(synthesizer) == [[ANNA.text], [BORIS.text], [CARA.text], [BORIS.text]]


def test_a_voice_changed_by_hand_is_prepared_again(synthesizer, tmp_path):
    folder = tmp_path / "voices" / "guest"
    folder.mkdir(parents=True)
    (folder / "clip.lab").write_text("Somebody is speaking.")
    for reference in (ANNA, Recording(reference_wav(seconds=3), "Somebody else.")):
        (folder / "clip.wav").write_bytes(reference.audio)
        assert say(synthesizer, voice_id="guest") == say(synthesizer, reference)


@pytest.mark.parametrize("leaver", [0, 1])
def test_requests_share_one_preparation_whoever_hangs_up(synthesizer, threads, leaver):
    gate, left = synthesizer.engine.prepare_gate, Event()
    gate.close()
    requests, waiting = [], [Event() for _ in range(3)]
    for number in range(3):

        def gone(number=number):
            waiting[number].set()
            return number == leaver and left.is_set()

        requests.append(threads.submit(say, synthesizer, ANNA, caller=Caller(gone)))
        wait_until(waiting[number].is_set)
    left.set()
    gate.open()
    with pytest.raises(Unavailable, match="cancelled"):
        requests.pop(leaver).result()
    assert requests[0].result() == requests[1].result()
    assert matched(synthesizer) == [[ANNA.text]]


def test_a_preparation_that_nobody_wants_is_cancelled(synthesizer, threads):
    gate, left = synthesizer.engine.prepare_gate, Event()
    gate.close()
    request = threads.submit(say, synthesizer, ANNA, caller=Caller(left.is_set))
    wait_until(gate.reached.is_set)
    left.set()
    with pytest.raises(Unavailable, match="cancelled"):
        request.result()
    gate.open()
    assert say(synthesizer, ANNA)
    assert matched(synthesizer) == [[ANNA.text], [ANNA.text]]


def test_voices_are_prepared_ahead_without_the_recogniser(serve, tmp_path):
    store = VoiceStore(tmp_path / "voices")
    store.add("a-wordless", [Recording(CARA.audio)])
    store.add("b-silent", [Recording(reference_wav(pitch=0), "Broken.")])
    store.add("boris", [BORIS])
    synthesizer = serve()
    synthesizer.voices.add("anna", [ANNA])
    wait_until(lambda: len(matched(synthesizer)) == 2)
    for voice_id in ("ada", "ben", "cleo", "boris", "anna"):
        say(synthesizer, voice_id=voice_id)
    assert len(synthesizer.engine.prepared) == 5
    assert synthesizer.recogniser.loads == 0


def test_preparing_ahead_stays_within_the_cache(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(resolver, "CACHED_VOICES", 2)
    VoiceStore(tmp_path / "voices").add("boris", [BORIS])
    synthesizer = serve()
    wait_until(lambda: len(synthesizer.engine.prepared) == 2)
    synthesizer.voices.add("anna", [ANNA])
    assert wait_until(lambda: matched(synthesizer)) == [[ANNA.text]]


def test_preparing_ahead_takes_no_place_in_the_queue(serve):
    synthesizer = serve(max_queue=1)
    say(synthesizer, voice_id="ben"), say(synthesizer, voice_id="cleo")
    synthesizer.engine.prepare_gate.close()
    synthesizer.voices.add("anna", [ANNA])
    wait_until(synthesizer.engine.prepare_gate.reached.is_set)
    speech = synthesizer.speak(SpeechRequest(), "Hello.")
    synthesizer.engine.prepare_gate.open()
    assert speech.whole()
