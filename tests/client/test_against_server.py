"""Both clients against the real server, on fake models."""

import asyncio
import io
import itertools
import threading
import wave

import pytest
import soundfile

import sonorant_client as sc
from sonorant.voices.store import Recording
from tests.support.fakes import DEADLINE, HEARD, fake_synthesizer, reference_wav, wait_until
from tests.support.serving import serving

TEXT = "One two three four five."
CLIP = reference_wav()


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    with fake_synthesizer(tmp_path_factory.mktemp("voices")) as synthesizer:
        yield synthesizer


@pytest.fixture(autouse=True)
def as_new(synthesizer):
    synthesizer.engine.fail_on_block = None
    synthesizer.engine.utterances.clear()
    for voice in synthesizer.voices.stored():
        synthesizer.voices.delete(voice.id)


@pytest.fixture(scope="module")
def url(synthesizer):
    with serving(synthesizer, api_key="secret") as url:
        yield url


@pytest.fixture
def client(connect, url):
    return connect(url, "secret", timeout=DEADLINE)


def frames(wav):
    with wave.open(io.BytesIO(wav)) as file:
        return file.getnframes()


def test_whole_streamed_and_saved_speech_agree(client, tmp_path):
    options = {"seed": 1, "references": [sc.ServeReferenceAudio(audio=CLIP, text="Hi.")]}
    client.wait_until_ready()
    whole = client.tts(TEXT, **options)
    assert frames(whole) == (len(whole) - 44) // 2 > 0
    assert b"".join(client.stream(TEXT, **options))[44:] == whole[44:]
    assert client.tts(TEXT, seed=1) != whole
    client.save(TEXT, tmp_path / "out.WAV", **options)
    assert (tmp_path / "out.WAV").read_bytes() == whole
    client.save(TEXT, tmp_path / "out.flac", **options)
    info = soundfile.info(tmp_path / "out.flac")
    assert (info.format, info.frames) == ("FLAC", frames(whole))


def test_audio_may_be_a_path_or_an_open_file(client, synthesizer, tmp_path):
    path = tmp_path / "me.wav"
    path.write_bytes(CLIP)
    expected = client.tts(TEXT, seed=1, references=[sc.ServeReferenceAudio(audio=CLIP)])
    assert expected != client.tts(TEXT, seed=1)
    lists = [path], [str(path)], [(io.BytesIO(CLIP), HEARD)], [sc.ServeReferenceAudio(audio=path)]
    for references in (*lists, str(path), io.BytesIO(CLIP)):
        assert client.tts(TEXT, seed=1, references=references) == expected
    with path.open("rb") as file:
        client.add_voice("me", file)
        assert not file.closed
    assert client.tts(TEXT, seed=1, reference_id="me") == expected
    assert client.transcribe(str(path)).duration == 2


def test_a_failure_in_mid_speech_raises(client, synthesizer):
    synthesizer.engine.fail_on_block = 4
    with pytest.raises(sc.StreamCut):
        list(client.stream(TEXT))
    with pytest.raises(sc.ServerError):
        list(client.stream_with_timestamps(TEXT))
    with pytest.raises(sc.ServerError):
        list(client.live([TEXT]))


@pytest.mark.parametrize("live", [False, True])
def test_closing_a_stream_stops_the_work(client, synthesizer, live):
    text = "word " * 5000
    stream = client.live([text]) if live else client.stream(text)
    next(stream)
    stream.close()
    utterance = synthesizer.engine.utterances[-1]
    wait_until(lambda: utterance.closed)
    assert utterance.blocks < 5000


def test_voices(client):
    client.add_voice("小明 & co", CLIP, "Hi.")
    with pytest.raises(sc.Conflict, match="already exists"):
        client.add_voice("小明 & co", CLIP, "Hi.")
    assert client.voice_state("小明 & co").state == "instant"
    client.refine_voice("小明 & co")
    client.add_voice("other", CLIP, refine=True)
    wait_until(lambda: {client.voice_state(v).state for v in client.list_voices()} == {"refined"})
    client.rename_voice("小明 & co", "me")
    client.delete_voice("other")
    assert client.list_voices() == ["me"]
    with pytest.raises(sc.NotFound, match="no voice 'other'"):
        client.delete_voice("other")


def test_transcription(client):
    phrases = [sc.Phrase(text=HEARD, start=0, end=2)]
    expected = sc.Transcription(text=HEARD, duration=2, segments=phrases, language_code="fr")
    assert client.transcribe(CLIP, language="fr") == expected


def test_timestamps(client):
    speech = client.tts_with_timestamps("Pay $3.50 today.", seed=1)
    assert speech.audio == client.tts("Pay $3.50 today.", seed=1)
    words = [(word.text, word.offset) for word in speech.words]
    assert words == [("Pay", 0), ("$3.50", 4), ("today.", 10)]
    pieces = list(client.stream_with_timestamps("Pay $3.50 today.", seed=1))
    assert [word for piece in pieces for word in piece.words] == speech.words
    assert b"".join(piece.audio for piece in pieces)[44:] == speech.audio[44:]


def test_live_text_is_the_same_speech(client):
    live = b"".join(client.live(["One tw", "", "o three four f", "ive."], seed=1, format="pcm"))
    assert live == client.tts(TEXT, seed=1, format="pcm")


def test_live_errors_are_typed(client, connect, url):
    with pytest.raises(sc.NotFound, match="no voice 'nobody'"):
        list(client.live(itertools.repeat("word "), reference_id="nobody"))
    with pytest.raises(sc.AuthenticationError, match="not valid"):
        list(connect(url, "wrong").live([TEXT]))
    with pytest.raises(TypeError, match="NoneType"):
        list(client.live(["Hi", None]))


def test_a_failure_of_the_text_source_is_raised(client):
    def texts():
        yield "One two"
        raise KeyError("the language model failed")

    with pytest.raises(KeyError, match="the language model failed"):
        list(client.live(texts()))


def test_a_flush_is_heard_while_the_text_is_still_open(url, synthesizer):
    heard = threading.Event()

    def texts():
        yield from ("One moment", sc.Flush())
        assert heard.wait(DEADLINE)
        yield " and done."

    with sc.Client(url, "secret") as client:
        for _ in client.live(texts(), format="pcm"):
            heard.set()
    assert synthesizer.engine.spoken == ["One moment and done."]


def test_async_live_reads_an_async_iterable(url, synthesizer):
    async def converse():
        heard = asyncio.Event()

        async def texts():
            yield "One moment"
            yield sc.Flush()
            await asyncio.wait_for(heard.wait(), DEADLINE)
            yield " and done."

        async with sc.AsyncClient(url, "secret") as client:
            async for _ in client.live(texts(), format="pcm"):
                heard.set()

    asyncio.run(converse())
    assert synthesizer.engine.spoken == ["One moment and done."]


def test_a_reading(client):
    (segment,) = client.reading("Pay $3.50 today.", language="en-GB").segments
    assert segment.language == "en-gb"
    assert segment.words[1] == sc.ReadWord(
        text="$3.50", offset=4, spoken="three dollars fifty", phonemes=None
    )


@pytest.mark.filterwarnings("error::sonorant_client.NotRefinedWarning")
@pytest.mark.parametrize("method", ["stream", "live"])
def test_refinement_may_outlast_the_timeout(connect, url, synthesizer, monkeypatch, method):
    client = connect(url, "secret", timeout=0.1)
    pitch = 100 + len(synthesizer.engine.refined)  # A new speaker, who is in no cache.
    synthesizer.voices.add("me", [Recording(reference_wav(pitch), "Hello.")])
    monkeypatch.setattr(synthesizer.engine, "hold_refinement", True)
    threading.Timer(0.3, setattr, [synthesizer.engine, "hold_refinement", False]).start()
    assert b"".join(getattr(client, method)(TEXT, reference_id="me", refine=True))


def test_a_voice_that_was_not_refined_is_a_warning(client):
    for method in (client.stream, client.live, client.stream_with_timestamps):
        with pytest.warns(sc.NotRefinedWarning, match="not refined: a built-in voice has no"):
            assert list(method(TEXT, reference_id="ben", refine=True))
