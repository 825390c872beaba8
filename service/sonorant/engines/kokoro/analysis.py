"""Measuring speech, real or synthetic: mel spectra, MFCCs, level, noise, bandwidth and F0.

A frame here is a mel frame of 12.5 ms, so it lines up with one of the network's F0 values.
"""

from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from sonorant.audio.clip import Clip
from sonorant.engines.kokoro.network.generator import MEL_HOP, SAMPLE_RATE

FFT, WINDOW_SAMPLES, BANDS = 1024, 800, 64
POWER_FLOOR = 1e-10

Bandwidth = tuple[int, int]
"""The lowest and the highest frequency that a recording carries, in Hz."""
TELEPHONE, WIDE, FULL = (300, 3400), (60, 7400), (60, 10_500)

PHONETIC_CEPSTRA = 16
MFCC_RANGE_DB = 58
"""MFCCs ignore what is further than this below the speech level."""

MIN_PERIOD, MAX_PERIOD = SAMPLE_RATE // 500, SAMPLE_RATE // 55
YIN_FRAME, YIN_WINDOW = 1024, 588
"""In samples. The window is the part of a frame that is compared with itself at each lag."""
YIN_THRESHOLD = 0.35


class MelAnalysis:
    """A mel spectrogram of speech. Each measurement is taken when it is first used."""

    def __init__(self, power: Tensor) -> None:
        self.power = power  # [frames, bands]

    @cached_property
    def _loudness(self) -> Tensor:
        return decibels(self.power[:, bands_between(120, WIDE[1])].sum(1))

    @cached_property
    def speech_frames(self) -> Tensor:
        """The indices of the frames that stand out from the noise. There is at least one."""
        quiet, loud = self._loudness.quantile(torch.tensor([0.05, 0.95])).tolist()
        threshold = min(max(loud - 30, quiet + 6), loud - 6)
        return torch.nonzero(self._loudness >= threshold)[:, 0]

    @cached_property
    def level(self) -> float:
        """The mean power of the speech frames, in dBFS."""
        return float(decibels(self.power[self.speech_frames].sum(1).mean()))

    @cached_property
    def relative_power(self) -> Tensor:
        """`power`, scaled to a speech level of 0 dB."""
        return torch.mul(self.power, 10 ** (-self.level / 10))

    @cached_property
    def noise(self) -> Tensor:
        """[bands]: the relative power of the quietest tenth of the frames."""
        return self.relative_power[self._loudness <= self._loudness.quantile(0.1)].mean(0)

    @cached_property
    def bandwidth(self) -> Bandwidth:
        spectrum = decibels(self.relative_power[self.speech_frames].mean(0))
        if spectrum[bands_between(4600, 7000)].max() < -52:
            return TELEPHONE
        return WIDE if spectrum[bands_between(9200, 10_500)].min() < -55 else FULL

    def phonetic_features(self, bandwidth: Bandwidth, noise: Tensor | float = 0.0) -> Tensor:
        """Those of the speech frames, as heard in that bandwidth with that noise added."""
        cepstra = mfcc(self.relative_power[self.speech_frames] + noise, bandwidth)
        return phonetic_features(cepstra, cepstral_stats(cepstra))


class SpeechAnalysis(MelAnalysis):
    """Speech at the model's sample rate."""

    def __init__(self, samples: Tensor) -> None:
        super().__init__(mel_power(samples))
        self.samples = samples

    @classmethod
    def of(cls, clip: Clip, seconds: float) -> "SpeechAnalysis":
        """At most that many seconds from the start."""
        part = clip.samples[: round(seconds * clip.sample_rate)] - clip.samples.mean()
        return cls(torch.from_numpy(Clip(part, clip.sample_rate).resampled(SAMPLE_RATE).samples))

    @cached_property
    def f0(self) -> Tensor:
        """[frames] in Hz, and zero where there is no voiced speech."""
        f0 = torch.zeros(len(self.power))
        f0[self.speech_frames] = track_f0(self.samples, self.speech_frames)
        return f0

    @cached_property
    def flatness(self) -> Tensor:
        """[frames, 10] in decibels, for each 750 Hz. Clear harmonics make it low, breath high."""
        spectrum = torch.fft.rfft(frames(self.samples) * stft_window())[:, 1:321]
        power = spectrum.real.square() + spectrum.imag.square()
        power = (power / (power.mean() + POWER_FLOOR) + 1e-6).unflatten(1, (10, -1))
        return decibels(power).mean(2) - decibels(power.mean(2))


def mel_power(samples: Tensor) -> Tensor:
    """[samples] -> [frames, bands]"""
    return band_power(torch.fft.rfft(frames(samples) * stft_window().to(samples.device)))


def frames(samples: Tensor, size: int = FFT) -> Tensor:
    """[frames, size], each centred on its own hop."""
    margin = (size - MEL_HOP) // 2
    return pad(samples, (margin, margin)).unfold(0, size, MEL_HOP)


def stft_window() -> Tensor:
    return pad(torch.hann_window(WINDOW_SAMPLES), [(FFT - WINDOW_SAMPLES) // 2] * 2)


def band_power(spectrum: Tensor) -> Tensor:
    """[frames, bins] -> [frames, bands], scaled so that a frame's bands sum to its mean square."""
    power = spectrum.real.square() + spectrum.imag.square()
    return power @ mel_filters().to(power.device) * (2 / (FFT * 0.375 * WINDOW_SAMPLES))


@cache
def mel_filters() -> Tensor:
    """[bins, bands] of triangles. A bin's weights sum to one, so they also interpolate gains."""
    centres = _mel(_band_centres())
    bins = _mel(torch.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)).clamp(centres[0], centres[-1])
    return (1 - (bins[:, None] - centres).abs() / (centres[1] - centres[0])).clamp(min=0)


def bands_between(low_hz: float, high_hz: float) -> slice:
    centres = _band_centres()
    return slice(int((centres < low_hz - 1).sum()), int((centres < high_hz).sum()))


@cache
def _band_centres() -> Tensor:
    """In Hz, evenly spaced in mels."""
    ends = _mel(torch.tensor([60.0, 11_500.0]))
    return 700 * torch.expm1(torch.linspace(float(ends[0]), float(ends[1]), BANDS))


def _mel(hertz: Tensor) -> Tensor:
    return torch.log1p(hertz / 700)


def decibels(power: Tensor) -> Tensor:
    return 10 * torch.log10(power + POWER_FLOOR)


def mfcc(
    relative_power: Tensor, bandwidth: Bandwidth = WIDE, count: int = PHONETIC_CEPSTRA
) -> Tensor:
    """[frames, bands] -> [frames, count]"""
    bands = relative_power[:, bands_between(max(bandwidth[0], 120), min(bandwidth[1], WIDE[1]))]
    return decibels(bands + 10 ** (-MFCC_RANGE_DB / 10)) @ dct_basis(bands.shape[1], count)


def dct_basis(bands: int, count: int) -> Tensor:
    """[bands, count]: the first vectors of the orthonormal DCT-II."""
    basis = torch.cos(torch.pi * (torch.arange(bands)[:, None] + 0.5) * torch.arange(count) / bands)
    return basis / basis.square().sum(0).sqrt()


def cepstral_stats(cepstra: Tensor) -> Tensor:
    """[2, count]: the mean and the scale for cepstral mean and variance normalisation (CMVN).

    The scale is the root of the deviation, so that a spectrum's broad shape outweighs its detail.
    """
    return torch.stack([cepstra.mean(0), (cepstra.std(0, correction=0) + 0.01).sqrt()])


def phonetic_features(cepstra: Tensor, cmvn: Tensor) -> Tensor:
    """[frames, count + 1] of unit length, alike for one sound whatever the speaker or channel."""
    # Without the added constant, the direction of a nearly average frame would be noise.
    return normalize(pad((cepstra - cmvn[0]) / cmvn[1], (0, 1), value=4.0), dim=1)


def track_f0(samples: Tensor, speech_frames: Tensor) -> Tensor:
    """Each speech frame in Hz, or zero if unvoiced. After YIN (de Cheveigné and Kawahara, 2002).

    Pauses are left out, since mains hum in them would pass for the speaker's usual pitch.
    """
    difference = _yin_difference(frames(_band_passed(samples), YIN_FRAME)[speech_frames])
    periods, scores = _best_periods(difference, torch.zeros(difference.shape[1]))
    confident = periods[scores < 0.2]
    if len(confident) > 10:
        # A second search, biased toward the speaker's median F0, removes most octave errors.
        octaves = torch.log2(torch.arange(1, difference.shape[1] + 1) / confident.median()).abs()
        periods, scores = _best_periods(difference, 0.4 * (octaves - 0.5).clamp(min=0))
    f0 = torch.where(scores < YIN_THRESHOLD, SAMPLE_RATE / periods, 0)
    return pad(f0, (2, 2)).unfold(0, 5, 1).median(1).values


def _band_passed(samples: Tensor) -> Tensor:
    """Mains hum at 50 or 60 Hz is removed. A voice that low is still found, by its harmonics."""
    hertz = torch.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    response = ((hertz - 64) / 12).clamp(0, 1) / (1 + (hertz / 1200) ** 4)
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(samples) * response, len(samples))
    return filtered


def _yin_difference(x: Tensor) -> Tensor:
    """The cumulative mean normalised difference: [frames, YIN_FRAME] -> [frames, lags from 1]."""
    head = torch.fft.rfft(x[:, :YIN_WINDOW], YIN_FRAME)
    products = torch.fft.irfft(torch.fft.rfft(x) * head.conj())[:, 1 : MAX_PERIOD + 1]
    sums = pad(x.square().cumsum(1), (1, 0))
    energies = sums[:, YIN_WINDOW:] - sums[:, :-YIN_WINDOW]
    difference = energies[:, :1] + energies[:, 1 : MAX_PERIOD + 1] - 2 * products
    difference = difference.clamp(min=0) + 1e-9
    normalised: Tensor = difference * torch.arange(1, MAX_PERIOD + 1) / difference.cumsum(1)
    return normalised


def _best_periods(difference: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
    """Each frame's period in samples, and its penalised difference at that lag."""
    # Every multiple of the period fits too, so longer lags must fit clearly better.
    lags = torch.arange(1, difference.shape[1] + 1)
    cost = difference + penalty + 0.06 * torch.log2(lags)
    best = cost[:, MIN_PERIOD:].argmin(1) + MIN_PERIOD
    return lags[best].float(), (difference + penalty).gather(1, best[:, None])[:, 0]
