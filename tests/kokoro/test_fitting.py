"""The parts of voice matching that need no model."""

import math

import pytest
import torch

from sonorant.engines.kokoro.adapter import LOOKAHEAD, adapt, equalise
from sonorant.engines.kokoro.analysis import (
    BANDS,
    MelAnalysis,
    SpeechAnalysis,
    decibels,
    mel_power,
)
from sonorant.engines.kokoro.matching import rhythm
from sonorant.engines.kokoro.matching.alignment import dtw, pair_by_dtw
from sonorant.engines.kokoro.matching.filter_fit import MAX_KEYS, fit_filter
from sonorant.engines.kokoro.matching.reading import Example, with_stress
from sonorant.engines.kokoro.matching.room import Room
from sonorant.engines.kokoro.network.generator import MEL_HOP
from sonorant.engines.kokoro.network.model import DecoderInput
from sonorant.engines.kokoro.prosody import F0Transform


@pytest.mark.parametrize("hertz", [70, 120, 240, 400])
def test_f0_is_found_without_its_fundamental(hertz):
    phase = 2 * torch.pi * hertz * torch.arange(24_000) / 24_000
    voice = sum(torch.sin(harmonic * phase) / harmonic for harmonic in range(2, 12))
    assert float(SpeechAnalysis(voice).f0.median()) == pytest.approx(hertz, rel=0.02)


def test_hum_in_the_pauses_is_not_taken_for_the_speakers_pitch():
    phase = 2 * torch.pi * torch.arange(72_000) / 24_000
    voice = sum(torch.sin(harmonic * 240 * phase) / harmonic for harmonic in range(1, 8))
    f0 = SpeechAnalysis(voice * (torch.arange(72_000) < 24_000) + 0.1 * torch.sin(60 * phase)).f0
    assert float(f0[:80].median()) == pytest.approx(240, rel=0.02)


def test_loud_hum_under_the_speech_is_not_taken_for_the_speakers_pitch():
    phase = 2 * torch.pi * torch.arange(72_000) / 24_000
    voice = sum(torch.sin(harmonic * 205 * phase) / harmonic for harmonic in range(1, 8))
    f0 = SpeechAnalysis(voice + 4 * torch.sin(60 * phase)).f0
    assert float(f0.median()) == pytest.approx(205, rel=0.02)


@pytest.mark.parametrize(("frames", "hertz"), [(8, 130), (1000, 100)])
def test_a_high_contour_in_another_language_is_lowered_unless_it_is_a_word(frames, hertz):
    contour = torch.full([frames], 260.0)
    transform = F0Transform(centre=math.log(200), shift=math.log(100 / 200))
    moved = transform.recentred(contour, energy=torch.zeros(frames))(contour)
    assert float(moved[0]) == pytest.approx(hertz, rel=0.01)


@pytest.mark.parametrize("complete", [True, False])
def test_alignment_undoes_a_warp(complete):
    sounds = torch.eye(30)
    warp = torch.arange(30).repeat_interleave(torch.tensor([1, 3, 2] * 10))
    rows, columns = dtw(sounds if complete else sounds[:19], sounds[warp], complete=complete)
    assert torch.equal(rows, warp[columns])
    assert rows[-1] == (29 if complete else 18)


@pytest.fixture(scope="module")
def two_sounds():
    """Noise in which one sound should lose its treble and another its bass, and its filter."""
    rng, frames = torch.Generator().manual_seed(0), 2 * MAX_KEYS
    kinds = torch.arange(frames) // 20 % 2
    features = torch.randn(2, 512, generator=rng)[kinds]
    features += 0.3 * torch.randn(frames, 512, generator=rng)
    tilt = torch.linspace(5, -5, BANDS)
    gap_db = torch.stack([tilt, -tilt])[kinds]
    noise = 0.05 * torch.randn(frames * MEL_HOP, generator=rng)
    adapter = fit_filter(features, gap_db)

    def envelope(samples, rows, contrast=0):
        _, gains_db = adapt([adapter], rows, torch.zeros(len(rows)))
        return equalise(samples, gains_db, torch.zeros(BANDS), contrast)

    return noise, features, kinds, envelope


def test_the_filter_gives_each_sound_its_own_envelope(two_sounds):
    noise, features, kinds, envelope = two_sounds
    change = decibels(mel_power(envelope(noise, features))) - decibels(mel_power(noise))
    tilts = change[:, 8:16].mean(1) - change[:, -8:].mean(1)
    assert float(tilts[kinds == 0].median()) == pytest.approx(8, abs=2)
    assert float(tilts[kinds == 1].median()) == pytest.approx(-8, abs=2)


def test_the_postfilter_lowers_the_noise_between_harmonics_at_any_level():
    time = torch.arange(24_000) / 24_000
    voice = sum(torch.sin(2 * math.pi * hertz * time) for hertz in range(200, 4001, 200)) / 100
    noisy = voice + 0.003 * torch.randn(len(time), generator=torch.Generator().manual_seed(0))
    flat = torch.zeros(len(time) // MEL_HOP, BANDS)
    for gain in (1, 0.01):
        filtered = equalise(gain * noisy, flat, flat[0], 0.5) / gain
        before, after = (decibels(torch.fft.rfft(x).abs() ** 2) for x in (noisy, filtered))
        assert (after - before)[200:4001:200].abs().max() < 1
        assert (after - before)[100:4001:200].mean() < -8


@pytest.mark.parametrize("contrast", [0, 0.5])
def test_the_filter_needs_no_more_context_than_its_lookahead(two_sounds, contrast):
    noise, features, _, envelope = two_sounds
    start, stop = 12_000 - LOOKAHEAD, 24_000 + LOOKAHEAD
    alone = envelope(noise[start:stop], features[start // MEL_HOP : stop // MEL_HOP], contrast)
    within = envelope(noise, features, contrast)[12_000:24_000]
    assert (alone[LOOKAHEAD:-LOOKAHEAD] - within).abs().max() < 1e-4


def test_the_filter_does_not_clip_however_loud_its_input(two_sounds):
    noise, features, _, envelope = two_sounds
    clicks = noise.clone()
    clicks[::1111] = 30
    assert envelope(clicks, features).abs().max() < 1


def test_energy_takes_the_references_stresses_but_keeps_its_values_and_pauses():
    fading = torch.cat([torch.logspace(0, -2, 60), torch.zeros(20)])
    rising = torch.cat([torch.linspace(2, 8, 60), torch.full([20], -9.0)])
    inputs = DecoderInput(torch.zeros(40, 512), torch.zeros(80), rising, torch.zeros(80, MEL_HOP))
    example = with_stress(Example(inputs, MelAnalysis(fading[:, None].repeat(1, BANDS))))
    assert torch.equal(example.inputs.energy, torch.cat([rising[:60].flip(0), rising[60:]]))


@pytest.mark.parametrize(("silent_frames", "factor"), [(8, 1), (23, 0.75), (39, 1.25), (160, 1.5)])
def test_pauses_follow_the_speakers_within_limits(silent_frames, factor):
    phrase = torch.cat([torch.ones(100, BANDS), torch.zeros(silent_frames, BANDS)])
    assert rhythm.pause([MelAnalysis(phrase.repeat(4, 1))]) == pytest.approx(factor)


def test_a_stretch_of_other_words_is_not_trusted():
    rng = torch.Generator().manual_seed(0)
    ours, other = torch.randn(2, 100, BANDS, generator=rng).exp().repeat_interleave(4, 1)
    theirs = torch.cat([ours[:160], other[160:260], ours[260:]])
    silence = torch.zeros(40, BANDS)
    reading, reference = (MelAnalysis(torch.cat([x, silence])) for x in (ours, theirs))
    alignment = pair_by_dtw(reading, reference, complete=True)
    doubted = alignment.reference_frames[~alignment.trusted]
    assert len(doubted) > 40 and doubted.min() >= 150 and doubted.max() < 270


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_a_rooms_share_of_the_power_is_found(share):
    rng = torch.Generator().manual_seed(0)
    bursts = torch.randn(8, 24_000, generator=rng) * (torch.arange(24_000) < 4800)
    heard = Room(share).reverberate(bursts.flatten(), rng)
    found = Room.of(SpeechAnalysis(heard + 1e-4 * torch.randn(len(heard), generator=rng)))
    assert share / 2 <= found.share <= 2 * share
