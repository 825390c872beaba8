import numpy as np
import pytest
import soxr

from sonorant.audio.shaping import Shaper
from tests.audio.signals import PITCH, cut, level_db, pitch_of, tone, voice

RATE = 24_000
SETTINGS = [
    (44_100, 1.0, 0.0),
    (8_000, 1.0, -6.0),
    (24_000, 1.0, 20.0),
    (24_000, 0.25, 0.0),
    (24_000, 0.45, 0.0),
    (48_000, 0.8, 0.0),
    (16_000, 1.3, 3.0),
    (44_100, 4.0, 20.0),
]


def shape(pieces, out_rate=RATE, tempo=1.0, volume_db=0.0):
    shaper = Shaper(RATE, out_rate, tempo=tempo, volume_db=volume_db)
    return np.concatenate([*map(shaper.push, pieces), shaper.finish()])


def test_nothing_asked_changes_nothing():
    np.testing.assert_array_equal(shape(cut(voice(), 0)), voice())


@pytest.mark.parametrize("settings", SETTINGS)
def test_output_does_not_depend_on_the_cuts(settings):
    whole = shape([voice()], *settings)
    assert whole.dtype == np.float32
    for seed in range(3):
        np.testing.assert_array_equal(shape(cut(voice(), seed), *settings), whole)


@pytest.mark.parametrize(("out_rate", "tempo", "volume_db"), SETTINGS)
def test_tempo_sets_the_length_and_leaves_the_pitch(out_rate, tempo, volume_db):
    shaped = shape([voice()], out_rate, tempo, volume_db)
    assert len(shaped) == pytest.approx(2 * out_rate / tempo, abs=2)
    assert pitch_of(shaped, out_rate) == pytest.approx(PITCH, rel=0.03)


@pytest.mark.parametrize(("out_rate", "tempo", "volume_db"), SETTINGS)
def test_the_last_word_survives(out_rate, tempo, volume_db):
    word = tone(0.3, RATE, peak=0.05)
    shaped = shape([np.zeros(RATE, np.float32), word], out_rate, tempo, volume_db)
    seconds_at_full_level = np.square(shaped).sum() / out_rate / np.square(word).mean()
    assert seconds_at_full_level / 10 ** (volume_db / 10) == pytest.approx(
        0.3 / tempo, rel=0.15, abs=0.02
    )


@pytest.mark.parametrize("settings", SETTINGS)
def test_no_input_gives_no_output(settings):
    assert len(shape([], *settings)) == 0


@pytest.mark.parametrize("out_rate", [16_000, 44_100, 48_000])
def test_resampling_holds_little_back(out_rate):
    assert len(Shaper(RATE, out_rate).push(voice(0.2))) > 0.15 * out_rate


@pytest.mark.parametrize("volume_db", [-20, 6])
def test_gain_is_exact_while_there_is_headroom(volume_db):
    shaped = shape([voice()], volume_db=volume_db)
    np.testing.assert_allclose(shaped, voice() * 10 ** (volume_db / 20), atol=1e-6)


def test_too_much_gain_is_limited_without_distortion():
    shaped = shape([tone(2, RATE, 100)], volume_db=20)
    assert 0.9 < np.abs(shaped).max() < 1
    middle = shaped[RATE // 2 : -RATE // 2]
    spectrum = np.fft.rfft(middle)
    spectrum[100] = 0
    assert level_db(np.fft.irfft(spectrum)) < level_db(middle) - 60


@pytest.mark.parametrize("out_rate", [8_000, 24_000, 44_100])
@pytest.mark.parametrize("name", ["between samples", "noise", "clicks", "not finite"])
def test_true_peaks_stay_under_the_ceiling_at_the_default_volume(name, out_rate):
    time = np.arange(RATE)
    signal = {
        # Its samples reach 0.85, and the wave between them 1.2.
        "between samples": 1.2 * np.sin(np.pi * (time / 2 + 0.25)),
        "noise": np.random.default_rng(0).normal(size=RATE),
        "clicks": 30.0 * (time % 1000 == 999),
        "not finite": np.where(time % 5000, voice(1), np.resize([np.nan, np.inf, -np.inf], RATE)),
    }[name].astype(np.float32)
    shaped = shape(cut(signal, 0), out_rate)
    assert np.abs(soxr.resample(shaped, out_rate, 4 * out_rate)).max() < 10 ** (-1 / 20)
    np.testing.assert_array_equal(shape([signal], out_rate), shaped)


def test_the_limiter_passes_the_first_chunk_on_at_once():
    first = Shaper(RATE, RATE, level=True).push(voice(0.1))
    assert len(first) > 0.085 * RATE
    np.testing.assert_array_equal(first, voice(0.1)[: len(first)])


def test_a_restart_changes_the_tempo_and_loses_nothing():
    shaper = Shaper(RATE, 48_000, tempo=2, level=True)
    parts = [shaper.push(voice(1)), shaper.restart(0.5), shaper.push(voice(1)), shaper.finish()]
    assert sum(map(len, parts)) == pytest.approx(2.5 * 48_000, abs=2)
