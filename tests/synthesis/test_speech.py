"""What comes out of a `Speech`, for whole and for live text."""

import io
import wave
from dataclasses import replace
from typing import get_args

import pytest

from sonorant.audio.decode import decode
from sonorant.audio.encode import AudioFormat
from sonorant.errors import InvalidInput, TooLarge, Unavailable, Unsupported
from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import SECONDS_PER_WORD, wait_until

WAV = SpeechRequest(seed=1)
PCM = SpeechRequest(seed=1, format="pcm", sample_rate=24_000)
TEXT = "One two three four five. Six seven eight nine ten."
SECONDS = 10 * SECONDS_PER_WORD


def frames_in(wav):
    with wave.open(io.BytesIO(wav)) as reader:
        return reader.getnframes()


@pytest.mark.parametrize("format", get_args(AudioFormat))
def test_the_whole_reply_is_the_stream_joined(synthesizer, format):
    request = replace(WAV, format=format)
    chunks = list(synthesizer.speak(request, TEXT).chunks())
    whole = synthesizer.speak(request, TEXT).whole()
    header = 44 if format in ("wav", "flac") else 0
    assert len(chunks) > 1
    assert all(chunks)
    assert whole[header:] == b"".join(chunks)[header:]
    if format not in ("pcm", "mulaw", "alaw"):
        assert decode(whole, max_seconds=5).seconds == pytest.approx(SECONDS, abs=0.1)


def test_a_stream_has_one_header_and_a_whole_file_true_sizes(synthesizer):
    assert b"".join(synthesizer.speak(WAV, TEXT).chunks()).count(b"RIFF") == 1
    speech = synthesizer.speak(WAV, TEXT)
    whole = speech.whole()
    assert frames_in(whole) == (len(whole) - 44) // 2 == 44_100 * SECONDS
    assert (speech.media_type, speech.sample_rate, speech.seconds) == ("audio/wav", 44_100, SECONDS)


def test_first_audio_does_not_wait_for_the_second_block(synthesizer):
    synthesizer.engine.free_blocks = 1
    synthesizer.engine.gate.close()
    with synthesizer.speak(WAV, TEXT * 30) as speech:
        assert len(next(speech.chunks())) > 44


@pytest.mark.parametrize(("speed", "in_engine"), [(0.25, 0.6), (1.2, 1.2), (3.0, 1.5)])
def test_speed_is_shared_between_the_engine_and_the_stretcher(synthesizer, speed, in_engine):
    speech = synthesizer.speak(replace(WAV, speed=speed), TEXT)
    assert frames_in(speech.whole()) / 44_100 == pytest.approx(SECONDS / speed, abs=0.01)
    assert synthesizer.engine.utterances[0].spec.speed == in_engine
    assert speech.marks[-1].end == pytest.approx(SECONDS / speed)


@pytest.mark.parametrize(
    "fields",
    [
        {"speed": 0.0},
        {"speed": 100.0},
        {"speed": float("nan")},
        {"volume_db": float("inf")},
        {"volume_db": float("nan")},
        {"sample_rate": 1},
    ],
)
def test_impossible_options_are_refused(synthesizer, fields):
    with pytest.raises(InvalidInput, match=r"speed|volume|sample rate"):
        synthesizer.speak(SpeechRequest(**fields), TEXT)
    assert synthesizer.queue_depth == 0


@pytest.mark.parametrize("seed", [-1, 2**80])
def test_any_integer_is_a_seed(synthesizer, seed):
    synthesizer.speak(replace(WAV, seed=seed), "Hello.").whole()
    assert 0 <= synthesizer.engine.utterances[0].spec.seed < 2**63


def test_marks_point_into_the_text_and_come_ahead_of_their_audio(synthesizer):
    speech, received = synthesizer.speak(PCM, TEXT), 0
    for chunk in speech.chunks():
        mark = speech.marks[-1]
        assert received / 2 / 24_000 < mark.end
        assert (received + len(chunk)) / 2 / 24_000 <= mark.end + 1e-6
        assert TEXT.startswith(mark.word.written, mark.word.start)
        received += len(chunk)
    assert len(speech.marks) == 10


@pytest.mark.parametrize("text", ["", "   "])
def test_text_with_nothing_to_say(synthesizer, text):
    with pytest.raises(InvalidInput, match="nothing to say"):
        synthesizer.speak(WAV, text)
    live = synthesizer.open(WAV)
    live.feed(text)
    live.end()
    assert frames_in(live.whole()) == 0


def test_words_after_a_long_run_of_nothing_are_spoken(synthesizer):
    speech = synthesizer.speak(WAV, "🙂 " * 1000 + TEXT)
    assert frames_in(speech.whole()) == frames_in(synthesizer.speak(WAV, TEXT).whole())


def test_a_script_that_the_model_cannot_speak_is_refused_before_any_work(synthesizer):
    with pytest.raises(Unsupported):
        synthesizer.speak(WAV, "This starts well. " + "안녕하세요 여러분. " * 50)
    assert synthesizer.engine.spoken == []


def test_the_limit_on_text_covers_whole_and_live_text(serve):
    synthesizer = serve(max_text_length=10)
    assert synthesizer.speak(WAV, "Ten chars.").whole()
    with pytest.raises(TooLarge, match="limit is 10"):
        synthesizer.speak(WAV, "Eleven now.")
    with synthesizer.open(WAV) as live:
        live.feed("Ten chars.")
        with pytest.raises(TooLarge, match="limit is 10"):
            live.feed("!")


def test_live_text_is_spoken_before_it_ends(synthesizer):
    live = synthesizer.open(PCM)
    chunks = live.chunks()
    live.feed("Hello there")
    live.flush()
    assert next(chunks)
    live.feed(" and goodbye.")
    live.end()
    assert len(list(chunks)) == 4  # three words, and the end that the limiter held
    assert synthesizer.engine.spoken == ["Hello there and goodbye."]
    with pytest.raises(InvalidInput, match="after the end"):
        live.feed("More.")


def test_text_fed_from_another_thread_is_all_spoken(synthesizer, threads):
    text = f"{TEXT} " * 30
    live = synthesizer.open(PCM)
    heard = threads.submit(live.whole)
    for character in text:
        live.feed(character)
    live.end()
    assert heard.result(20) == synthesizer.speak(PCM, text).whole()


def test_pending_live_text_is_limited(serve):
    synthesizer = serve(live_max_pending_text=200)
    with synthesizer.open(PCM) as unread, pytest.raises(TooLarge, match="waiting to be spoken"):
        for _ in range(50):
            unread.feed(f"{TEXT} ")


def test_idle_live_streams_hold_neither_the_worker_nor_the_queue(serve):
    synthesizer = serve(max_queue=1)
    streams = [synthesizer.open(PCM) for _ in range(3)]
    for live in streams:
        live.feed("Hello there. And then")
        live.start()
        wait_until(lambda: synthesizer.queue_depth == 0)
    assert synthesizer.speak(PCM, TEXT).whole()
    for live in streams:
        live.end()
    assert len({live.whole() for live in streams}) == 1


def test_closing_wakes_a_reader_with_an_error(synthesizer, threads):
    live = synthesizer.open(PCM)
    reading = threads.submit(live.whole)
    live.close()
    with pytest.raises(Unavailable, match="cancelled"):
        reading.result(20)
