import numpy as np
import pytest

from sonorant.audio.clip import Clip
from sonorant.audio.loudness import TARGET_LUFS, Leveller, level_in_place, loudness
from sonorant.engines.reference_voices import read_reference
from tests.audio.signals import cut

SPEECH = read_reference("wren").clip


def at(gain_db, repeats=1):
    samples = np.tile(SPEECH.samples, repeats) * np.float32(10 ** (gain_db / 20))
    return Clip(samples, SPEECH.sample_rate)


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_a_full_scale_tone_of_1_khz_reads_as_the_standard_says(rate):
    tone = np.sin(2 * np.pi * 1000 * np.arange(rate) / rate).astype(np.float32)
    assert loudness(Clip(tone, rate)) == pytest.approx(-3.01, abs=0.05)


def test_silence_has_no_loudness_and_does_not_lower_that_of_speech():
    silence = np.zeros(5 * SPEECH.sample_rate, np.float32)
    assert loudness(Clip(silence, SPEECH.sample_rate)) is None
    padded = Clip(np.append(SPEECH.samples, silence), SPEECH.sample_rate)
    assert loudness(padded) == pytest.approx(loudness(SPEECH), abs=0.3)


@pytest.mark.parametrize("gain_db", [-25, 4])
def test_a_reference_is_brought_to_the_target(gain_db):
    level_in_place(clip := at(gain_db))
    assert loudness(clip) == pytest.approx(TARGET_LUFS, abs=0.1)


@pytest.mark.parametrize("gain_db", [-9, 0, 9])
def test_a_stream_is_steered_to_the_target_however_it_is_cut(gain_db):
    clip = at(gain_db, repeats=2)
    whole = Leveller(clip.sample_rate).process(clip.samples, True)
    assert loudness(Clip(whole, clip.sample_rate)) == pytest.approx(TARGET_LUFS, abs=1.5)
    leveller = Leveller(clip.sample_rate)
    pieces = [leveller.process(piece, False) for piece in cut(clip.samples, 0)]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)


def test_a_loud_start_is_turned_down_at_once():
    clip = at(9)
    levelled = Clip(Leveller(clip.sample_rate).process(clip.samples, True), clip.sample_rate)
    assert loudness(levelled) == pytest.approx(TARGET_LUFS, abs=0.75)
