"""The real model follows pitch, volume and emphasis."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Reference, Speak, WordMark
from sonorant.engines.kokoro.analysis import SpeechAnalysis
from sonorant.engines.parallel import torch_threads
from tests.support.driving import Driven, prepared, segment

TEXT = "We were never alone in my room."
NEVER, FROM_ALONE = [2], range(3, 7)
RATE = 24_000


def directed(text, places, **settings):
    plain = segment(text)
    words = (replace(w, **settings) if i in places else w for i, w in enumerate(plain.words))
    return replace(plain, words=tuple(words))


class Take:
    def __init__(self, engine, voice, places=(), **settings):
        driven = Driven(engine, Speak(voice, seed=0), directed(TEXT, places, **settings)).finish()
        self.samples = driven.samples
        self.times = [(e.start, e.end) for e in driven.events if isinstance(e, WordMark)]

    def measure(self, first, last):
        """The seconds, semitones and decibels of those words."""
        start, end = self.times[first][0], self.times[last][1]
        samples = self.samples[round(start * RATE) : round(end * RATE)]
        f0 = SpeechAnalysis(torch.from_numpy(samples)).f0
        semitones = 12 * float(f0[f0 > 0].log2().mean())
        return np.array([end - start, semitones, 10 * np.log10(np.mean(samples**2))])


@pytest.fixture(scope="module")
def voice(engine):
    return prepared(engine)


@pytest.fixture(scope="module")
def plain(engine, voice):
    return Take(engine, voice)


@pytest.mark.parametrize("pitch", [3, -3])
@pytest.mark.parametrize("cloned", [False, True])
def test_pitch_and_volume_change_from_a_word_on(engine, voice, plain, cloned, pitch):
    if cloned:
        voice = prepared(engine, Reference(Clip(np.tile(plain.samples, 2), 22_000), ()))
        plain = Take(engine, voice)
    take = Take(engine, voice, FROM_ALONE, pitch=pitch, volume=-9)
    for words, wanted in (((0, 2), (0, 0)), ((3, 6), (pitch, -9))):
        _, semitones, decibels = take.measure(*words) - plain.measure(*words)
        assert semitones == pytest.approx(wanted[0], abs=0.5)
        assert decibels == pytest.approx(wanted[1], abs=1)


def test_emphasis_is_longer_higher_and_louder_at_each_level(engine, voice, plain):
    reduced, usual, strong = (Take(engine, voice, NEVER, emphasis=x) for x in (-1, 1, 1.5))
    measures = [take.measure(2, 2) for take in (reduced, plain, usual, strong)]
    assert (np.diff(measures, axis=0) > 0).all()
    added = (len(strong.samples) - len(plain.samples)) / RATE
    assert strong.times[-1][1] - plain.times[-1][1] == pytest.approx(added, abs=0.03)


def test_silent_words_keep_their_time_and_the_gain_never_jumps(engine, voice, plain):
    take = Take(engine, voice, [0, 1, 6], volume=-60)
    assert take.times == plain.times
    sounding = np.flatnonzero(np.abs(plain.samples) > 1e-6)
    gains = take.samples[sounding] / plain.samples[sounding]
    assert (gains[0], gains.max(), gains[-1]) == pytest.approx((0.001, 1, 0.001))
    assert np.abs(np.diff(gains) / np.diff(sounding)).max() < 0.002


def test_threads_change_nothing(engine, voice):
    takes = []
    for threads in (1, 3):
        with torch_threads(threads):
            takes.append(Take(engine, voice, FROM_ALONE, pitch=24, emphasis=1))
    assert takes[0].samples.tobytes() == takes[1].samples.tobytes()


@pytest.mark.parametrize(
    ("places", "phonemes"),
    [([], "ˌɪt wʌz ðə kˈæt."), ([1, 2], "ˌɪt wˈʌz ðˈi kˈæt."), ([2, 3], "ˌɪt wʌz ðə kˈæt.")],
)
def test_a_weak_word_is_stressed_unless_its_phrase_has_a_stress(pipeline, places, phonemes):
    (chunk,) = pipeline.chunks(directed("It was the cat.", places, emphasis=1))
    assert chunk.phonemes == phonemes


def test_each_way_of_directing_changes_the_audio_without_a_warning(client):
    ways = [
        "never",
        "*never*",
        '<emphasis level="strong">never</emphasis>',
        '<prosody pitch="+2st">never</prosody>',
        '<prosody volume="soft">never</prosody>',
        '<voice name="rook">never</voice>',
    ]
    with warnings.catch_warnings(action="error"):
        audios = [client.tts(f"I {way} go.", seed=0) for way in ways]
        audios.append(client.tts("I never go.", pitch=2, seed=0))
        assert client.tts("I [pitch:0][volume:0]never go.", seed=0) == audios[0]
    assert len(set(audios)) == len(audios)
