"""The instant voice, on the real model."""

import io
from dataclasses import replace

import av
import numpy as np
import pytest
import torch

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.audio.loudness import TARGET_LUFS, loudness
from sonorant.engines.interface import Reference, Speak
from sonorant.engines.kokoro.analysis import TELEPHONE
from sonorant.engines.kokoro.matching.alignment import pair_by_dtw
from sonorant.engines.kokoro.streaming import LEVEL_DBFS
from sonorant_client import ServeReferenceAudio
from tests.audio.signals import ringing
from tests.kokoro.measures import analysed, pitch, samples, seconds, words
from tests.kokoro.references import MAN, SAID, TEXT, WOMAN, distance, shifted, wav
from tests.support.degrade import degrade
from tests.support.driving import audio_in, prepared, run, segment


def encoded(clip, container, codec):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(clip.resampled(48_000).samples[None], "flt", "mono")
        frame.sample_rate = 48_000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.fixture(scope="module")
def man(client):
    return shifted(client, *MAN)


@pytest.fixture(scope="module")
def woman(client):
    return shifted(client, *WOMAN)


def speak_as(client, *audios, said=SAID, text=TEXT):
    references = [ServeReferenceAudio(audio=audio, text=said) for audio in audios]
    return client.tts(text, references=references, seed=0)


@pytest.mark.parametrize("text", [TEXT, "Why would anyone do that?"])
def test_the_voice_is_nearer_to_how_its_speaker_would_say_a_new_text(client, man, woman, text):
    his, hers = (wav(shifted(client, *voice, text)) for voice in (MAN, WOMAN))
    for reference, own, other in ((man, his, hers), (woman, hers, his)):
        audio = speak_as(client, wav(reference), text=text)
        assert distance(audio, own) < distance(audio, other)
        assert pitch(audio) == pytest.approx(pitch(own), rel=0.25)


def test_matching_comes_nearer_than_the_voice_that_the_reference_was_made_from(client, man, woman):
    ratios = []
    for (voice, _), clip in (MAN, man), (WOMAN, woman):
        original = client.tts(SAID, reference_id=voice, seed=0)
        matched = speak_as(client, wav(clip), text=SAID)
        ratios.append(distance(matched, wav(clip)) / distance(original, wav(clip)))
        assert seconds(matched) == pytest.approx(clip.seconds, rel=0.1)
    assert np.mean(ratios) < 0.66


@pytest.mark.parametrize(
    ("language", "text"),
    [("zh", "今天的天气很好，我们一起去公园散步吧。"), ("es", "Mañana iremos juntos al mercado.")],
)
def test_the_speakers_pitch_is_kept_in_other_languages(client, man, language, text):
    reference = ServeReferenceAudio(audio=wav(man), text=SAID)
    audio = client.tts(text, references=[reference], language=language, seed=0)
    assert abs(12 * np.log2(pitch(audio) / pitch(wav(man)))) < 1.5


def test_a_mix_of_two_clones_is_clear_and_between_them(client, engine, man, woman):
    voices = [prepared(engine, Reference(clip, (segment(SAID),))) for clip in (man, woman)]
    voices.insert(1, engine.mix(voices, [0.5, 0.5]))
    low, mixed, high = (
        wav(Clip(audio_in(run(engine, Speak(voice, seed=0), TEXT)), 24_000)) for voice in voices
    )
    assert pitch(low) * 1.2 < pitch(mixed) < pitch(high) / 1.2
    assert words(client.transcribe(mixed, language="en").text) == words(TEXT)


def test_several_references_are_used_together(client, man, woman):
    low, high, both = (speak_as(client, *map(wav, c)) for c in ([man], [woman], [man, woman]))
    assert pitch(low) * 1.05 < pitch(both) < pitch(high) / 1.05


@pytest.mark.parametrize(
    "encode",
    [
        lambda clip: wav(clip.resampled(8000)),
        lambda clip: wav(clip.resampled(48_000), "PCM_24", channels=2),
        lambda clip: encoded(clip, "webm", "libopus"),
    ],
    ids=["8 kHz", "48 kHz stereo 24-bit", "webm"],
)
def test_the_references_format_changes_neither_pitch_nor_pace(client, woman, encode):
    usual, other = speak_as(client, wav(woman)), speak_as(client, encode(woman))
    assert pitch(other) == pytest.approx(pitch(usual), rel=0.06)
    assert seconds(other) == pytest.approx(seconds(usual), rel=0.08)


@pytest.mark.parametrize("said", ["", "Completely different words than these.", "Привет, мир."])
def test_a_missing_or_wrong_transcript_does_no_harm(client, man, said):
    audio = speak_as(client, wav(man), said=said)
    assert words(client.transcribe(audio, language="en").text) == words(TEXT)
    assert pitch(audio) == pytest.approx(pitch(wav(man)), rel=0.15)


def test_a_noisy_telephone_after_a_long_silence_does_no_harm(client, woman):
    spoiled = degrade(torch.tensor(woman.samples), torch.Generator().manual_seed(1), telephone=True)
    reference = wav(replace(woman, samples=np.pad(spoiled.numpy(), (40 * 24_000, 0))))
    assert analysed(reference).bandwidth == TELEPHONE
    audio = speak_as(client, reference)
    assert analysed(audio).bandwidth != TELEPHONE
    assert words(client.transcribe(audio, language="en").text) == words(TEXT)


def test_ringing_before_the_speech_is_not_taken_for_the_speaker(client, man):
    call = np.concatenate([ringing(20, man.sample_rate), man.samples], dtype=np.float32)
    plain, after_ringing = (speak_as(client, wav(x)) for x in (man, replace(man, samples=call)))
    assert pitch(after_ringing) == pytest.approx(pitch(plain), rel=0.06)
    assert distance(after_ringing, wav(man)) < 1.2 * distance(plain, wav(man))


def test_a_pure_tone_as_the_reference_still_gives_clear_speech(client):
    tone = Clip(0.3 * np.sin(np.arange(32_000) * 0.4, dtype=np.float32), 16_000)
    assert words(client.transcribe(speak_as(client, wav(tone)), language="en").text) == words(TEXT)


def test_dtw_pairs_only_readings_of_the_same_words(client, man):
    same, other = (
        analysed(client.tts(text, reference_id="heron", seed=0)) for text in (SAID, TEXT)
    )
    assert pair_by_dtw(same, analysed(wav(man)), complete=True)
    assert not pair_by_dtw(other, analysed(wav(man)), complete=True)


@pytest.mark.parametrize("gain", [0.05, 1])
def test_the_voice_has_the_usual_level_and_does_not_clip(client, man, gain):
    audio = speak_as(client, wav(replace(man, samples=man.samples * gain)))
    assert analysed(audio).level == pytest.approx(LEVEL_DBFS, abs=2.5)
    assert np.abs(samples(audio)).max() < 0.99


def test_voices_of_every_kind_have_one_loudness_and_headroom(client, man):
    tone = Clip(0.9 * np.sin(np.arange(72_000, dtype=np.float32) / 10), 24_000)
    cloned = [speak_as(client, wav(clip)) for clip in (man, tone)]
    named = [client.tts(TEXT, reference_id=name, seed=0) for name in ("wren", "rook(2)+linnet")]
    clips = [decode(audio, max_seconds=60) for audio in (*named, *cloned)]
    assert [loudness(clip) for clip in clips[:3]] == pytest.approx([TARGET_LUFS] * 3, abs=2)
    for clip in clips:
        assert np.abs(clip.resampled(4 * clip.sample_rate).samples).max() < 10 ** (-1 / 20)
