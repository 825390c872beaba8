"""What a voice is cloned from: a recording's main speaker alone, and what is wrong with it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.speakers import FFT, band_power, main_speaker, spectra
from sonorant.audio.vad import FRAME, FRAME_SECONDS, SAMPLE_RATE, VoiceDetector, speech_spans

Mask = NDArray[np.bool_]
"""One value for each of the voice detector's frames."""

_SECOND = round(1 / FRAME_SECONDS)
_SURE = 0.85
"""Most frames of clear speech have a probability above this. Few of music's do."""
_CERTAIN = 0.97
"""A phrase reaches this somewhere, even just after music, which dulls the detector."""
_PAUSE, _QUIET_PAUSE, _MARGIN = _SECOND, 5 * _SECOND // 2, _SECOND // 2
"""In frames: a gap that is always kept, one that is kept if quiet, and what stays of any other."""
_LAG = 3
"""How many frames of a word may pass before the detector hears it."""
_SNAP = 10
"""A turn ends at the longest pause within this many frames of where the speaker changes."""
_TELLING_DB = -33
"""Speakers are told apart by the frames this near the loudest around them."""
_SOUND_DB, _ABOVE_NOISE_DB = -20, 10
"""A frame has sound if it is this near the level of the speech, and this far above the noise."""

_SHORT_SECONDS = 1.8
_NOISY_DB = 15
_CLIPPED_SHARE = 0.035
_LEAST_PERIODICITY = 0.18

NO_SPEECH = "has no speech, so the voice may not be a likeness: record someone talking"
NOT_SPEECH = "has {:.0f} s that are not speech, which are left out"
SHORT = "is too short for a good likeness: record about 10 s of speech"
NOISY = "is noisy: record in a quiet room, nearer the microphone"
CLIPPED = "is clipped: record at a lower level, or further from the microphone"
WHISPERED = "is whispered: record in an ordinary speaking voice"
SPEAKERS = "has more than one speaker, so only the one who speaks most is used: record one alone"


@dataclass(frozen=True)
class CleanSpeech:
    clip: Clip
    """The very clip that was given, if nothing had to be left out."""
    faults: tuple[str, ...] = ()
    """Each completes a sentence whose subject is the recording."""
    has_all_words: bool = True
    """False if words may have been left out, so that a transcript has to be checked."""


def clean_speech(clip: Clip) -> CleanSpeech:
    """Short pauses and some room tone stay, since engines measure them."""
    samples = clip.resampled(SAMPLE_RATE).samples
    probabilities = VoiceDetector().feed(samples)
    if not (spans := speech_spans(probabilities)):
        return CleanSpeech(clip, (NO_SPEECH,))
    bands, periodicity = _analysed(samples)
    power = bands.sum(1)
    runs = [slice(round(start / FRAME_SECONDS), round(end / FRAME_SECONDS)) for start, end in spans]
    speech, sound = _speech_and_sound(runs, probabilities, bands)
    typical = np.median(probabilities[speech])
    is_sure = typical > _SURE
    if not is_sure and speech.sum() < min(10 * _SECOND, sound.sum() / 5):
        return CleanSpeech(clip, (NO_SPEECH,))

    others = _other_speakers(speech, bands)
    speech &= ~others
    kept = _with_pauses(speech, sound, others)
    cut = clip if kept.all() else _joined(clip, kept)
    left_out = np.count_nonzero(sound & ~kept) >= _SECOND
    # Music straight after speech can pass for another speaker, but a less sure one.
    is_shared = others.any() and np.median(probabilities[others]) > _SURE * typical
    faults = [SPEAKERS] if is_shared else []
    if left_out and not is_shared:
        faults += [NOT_SPEECH.format(clip.seconds - cut.seconds)]
    if speech.sum() * FRAME_SECONDS < _SHORT_SECONDS:
        faults += [SHORT]
    if _is_clipped(cut.samples):
        faults += [CLIPPED]
    loudest = speech & (power >= np.median(power[speech]))
    if power[speech].mean() < _noise(bands[kept]) * 10 ** (_NOISY_DB / 10):
        faults += [NOISY]
    elif np.median(periodicity[loudest]) < _LEAST_PERIODICITY:
        faults += [WHISPERED]
    may_be_words = not is_sure or np.count_nonzero(probabilities[~kept] > 0.5) >= _MARGIN
    return CleanSpeech(cut, tuple(faults), not (others.any() or (left_out and may_be_words)))


def _analysed(samples: Samples) -> tuple[Samples, Samples]:
    """Each frame's power in bands, and the peak of its autocorrelation at a voice's pitch."""
    bands, peaks = [], []
    block = 256 * FRAME  # A few seconds at a time, so that a long recording needs little memory.
    for start in range(0, len(samples) - FRAME + 1, block):
        power = spectra(samples[start : start + block])
        bands.append(band_power(power))
        # The root flattens the formants, whose ringing would pass for pitch.
        low = np.sqrt(power[:, : FFT // 8 + 1]) * (np.arange(FFT // 8 + 1) > 4)
        correlation = np.fft.irfft(low, FFT // 2)  # at 8,000 Hz
        peaks.append(correlation[:, 20:130].max(1) / (correlation[:, 0] + 1e-12))
    return np.concatenate(bands), np.concatenate(peaks)


def _speech_and_sound(
    runs: list[slice], probabilities: Samples, bands: Samples
) -> tuple[Mask, Mask]:
    """A doubtful run is speech if it leads into clear speech, or is near it amid quiet."""
    means = [probabilities[run].mean() for run in runs]
    clear, detected = np.zeros((2, len(bands)), bool)
    for run, mean in zip(runs, means, strict=True):
        detected[run], clear[run] = True, mean >= _SURE * max(means)
        # Music that follows speech without a pause stays in its run, and lowers the mean.
        if len(sure := run.start + np.flatnonzero(probabilities[run] > _SURE)) >= _SECOND:
            clear[sure[0] : sure[-1] + 1] = True
    power = bands.sum(1)
    least = power[clear].mean() * 10 ** (_SOUND_DB / 10)
    sound = power > max(least, _noise(bands[clear]) * 10 ** (_ABOVE_NOISE_DB / 10))
    speech = clear.copy()
    for run in runs:
        near = slice(max(run.start - _QUIET_PAUSE, 0), run.stop + _QUIET_PAUSE)
        is_quiet = np.count_nonzero((sound & ~detected)[near]) < _MARGIN
        leads_in = clear[run.stop : near.stop].any() and probabilities[run].max() > _CERTAIN
        if leads_in or (is_quiet and clear[near].any()):
            speech[run] = True
    return speech, sound


def _noise(bands: Samples) -> float:
    """Each band falls to the noise now and then, even in speech that has no pause."""
    return float(np.percentile(bands, 10, axis=0).sum())


def _other_speakers(speech: Mask, bands: Samples) -> Mask:
    """Their turns, each from one pause between words to another."""
    power, others = bands.sum(1), np.zeros_like(speech)
    nearby_peak = sliding_window_view(np.pad(power, _SECOND), 2 * _SECOND + 1).max(1)
    frames = np.flatnonzero(speech & (power > nearby_peak * 10 ** (_TELLING_DB / 10)))
    # Each of those frames stands for the quieter speech before it too.
    durations = np.diff(np.cumsum(speech)[frames], prepend=0)
    for turn in _runs(~main_speaker(bands[frames], durations)):
        start, stop = (_boundary(frames, index) for index in (turn.start, turn.stop))
        others[start:stop] = True
    return others if (speech & ~others).any() else np.zeros_like(speech)


def _boundary(frames: NDArray[np.intp], index: int) -> int | None:
    """The middle of the longest pause near `frames[index]`. None at either end."""
    if not 0 < index < len(frames):
        return None
    near = frames[max(index - _SNAP, 0) : index + _SNAP]
    before = np.diff(near).argmax()
    return int(near[before] + near[before + 1] + 1) // 2


def _with_pauses(speech: Mask, sound: Mask, others: Mask) -> Mask:
    kept = np.ones_like(speech)
    for gap in _runs(~speech):
        has_before, has_after = gap.start > 0, gap.stop < len(speech)
        longest = _QUIET_PAUSE if np.count_nonzero(sound[gap]) < _MARGIN else _PAUSE
        if gap.stop - gap.start > longest or others[gap].any():
            unwanted = (sound | others)[gap]
            after_speech, before_speech = _margin(unwanted), max(_margin(unwanted[::-1]), _LAG)
            kept[gap.start + has_before * after_speech : gap.stop - has_after * before_speech] = 0
    return kept


def _margin(unwanted: Mask) -> int:
    return int(np.append(unwanted[:_MARGIN], True).argmax())


def _runs(mask: Mask) -> list[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def _joined(clip: Clip, kept: Mask) -> Clip:
    """Each part fades in and out over 5 ms, or the joins would click."""
    scale, parts = FRAME_SECONDS * clip.sample_rate, []
    for run in _runs(kept):
        part = clip.samples[round(run.start * scale) : round(run.stop * scale)].copy()
        fade = np.linspace(0, 1, min(clip.sample_rate // 200, len(part)), dtype=np.float32)
        part[: len(fade)] *= fade
        part[::-1][: len(fade)] *= fade
        parts.append(part)
    return Clip(np.concatenate(parts), clip.sample_rate)


def _is_clipped(samples: Samples) -> bool:
    """Many samples near the peak. They need not be at it, since coding smears a flat top."""
    sizes = np.abs(samples[:: 1 + len(samples) // 100_000])
    return bool((sizes > 0.85 * np.percentile(sizes, 99.9)).mean() > _CLIPPED_SHARE)
