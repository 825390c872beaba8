"""References for matching: built-in voices, played at other rates."""

import io

import numpy as np
import soundfile

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.engines.kokoro.analysis import WIDE, mfcc
from sonorant.engines.kokoro.matching.alignment import pair_by_dtw
from tests.kokoro.measures import analysed

SAID = "My grandfather kept bees, and he was stung only twice in his life."
TEXT = "Heavy snow has closed the mountain road in both directions."
MAN, WOMAN = ("rook", 0.88), ("linnet", 1.12)


def wav(clip, subtype="PCM_16", channels=1):
    file = io.BytesIO()
    soundfile.write(
        file, np.stack([clip.samples] * channels, 1), clip.sample_rate, subtype, None, "WAV"
    )
    return file.getvalue()


def shifted(client, voice, stretch, said=SAID):
    """Played at another rate, a voice has another pitch and other formants."""
    clip = decode(client.tts(said, reference_id=voice, seed=0), max_seconds=60)
    return Clip(clip.samples, round(clip.sample_rate * stretch)).resampled(24_000)


def sound_by_sound_distance(first, second):
    """Between the spectra of the frames at which two readings of one text make the same sound."""
    first, second = analysed(first), analysed(second)
    pairs = pair_by_dtw(first, second, complete=True)
    ours = mfcc(first.relative_power[pairs.synthetic_frames], WIDE, 24)
    theirs = mfcc(second.relative_power[pairs.reference_frames], WIDE, 24)
    return float((ours - theirs)[:, 1:].norm(dim=1).mean())


def distance(first, second):
    """Between the broad shapes of two mean spectra. Matching leaves finer detail to the room."""
    shapes = [
        mfcc(r.relative_power[r.speech_frames], WIDE, 8) for r in map(analysed, (first, second))
    ]
    return float((shapes[0].mean(0) - shapes[1].mean(0))[1:].norm())
