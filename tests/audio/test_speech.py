from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.audio.reference import NO_SPEECH, clean_speech
from sonorant.audio.speech import has_speech, require_speech
from sonorant.audio.vad import FRAME, SAMPLE_RATE, VoiceDetector, speech_spans
from sonorant.errors import InvalidInput
from tests.audio.signals import cut, melody, ringing, tone, voice

RATE = 24_000
SILENCE = np.zeros(3 * RATE, np.float32)
NOISE = np.random.default_rng(0).normal(size=3 * RATE).astype(np.float32)
HUM = sum(tone(3, RATE, 60 * k, 0.2 / k**2) for k in range(1, 8))

NOT_SPEECH = {
    "silence": SILENCE,
    "hiss": 0.01 * NOISE,
    "hiss between silences": np.concatenate([SILENCE, 0.003 * NOISE, SILENCE]),
    "offset": SILENCE + 0.5,
    "50 Hz hum": tone(3, RATE, 50, 0.5),
    "60 Hz hum with harmonics": HUM,
    "a click": 0.001 * NOISE + (np.arange(3 * RATE) == RATE + 600),
}
SPEECH = {
    "clean": voice(3),
    "quiet": voice(3, peak=0.002),
    "in noise": voice(3, peak=0.03) + 0.006 * NOISE,
    "over hum and an offset": voice(3, peak=0.1) + HUM + 0.3,
    "in a long silence": np.concatenate([*[SILENCE] * 10, voice(1.5), SILENCE]),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_background_is_not_speech(name):
    clip = Clip(NOT_SPEECH[name], RATE)
    assert not has_speech(clip)
    with pytest.raises(InvalidInput, match="silent"):
        require_speech(clip)


@pytest.mark.parametrize("name", SPEECH)
def test_speech_is_found(name):
    clip = Clip(SPEECH[name], RATE)
    assert has_speech(clip)
    require_speech(clip)


def test_one_word_is_speech_but_too_little_for_a_reference():
    clip = Clip(np.concatenate([SILENCE, voice(0.25), SILENCE]), RATE)
    assert has_speech(clip)
    with pytest.raises(InvalidInput, match=r"too short \(0\.\d s of sound"):
        require_speech(clip)


@pytest.mark.parametrize("seconds", [0, 0.1, 0.5])
def test_a_short_reference_is_told_its_length(seconds):
    with pytest.raises(InvalidInput, match=rf"too short \({seconds:.1f} s\)"):
        require_speech(Clip(voice(seconds), RATE))


@pytest.mark.parametrize(
    "samples",
    [
        tone(3, RATE),
        np.concatenate([SILENCE, tone(1, RATE), SILENCE]),
        melody(RATE),
        np.concatenate([*[SILENCE] * 11, melody(RATE)]),
        0.2 * NOISE,
    ],
    ids=["tone", "beep", "melody", "late melody", "loud noise"],
)
def test_tones_and_music_are_sound_but_not_speech(samples):
    require_speech(Clip(samples, RATE))
    assert clean_speech(Clip(samples, RATE)).faults == (NO_SPEECH,)


def reading(rate):
    path = Path(__file__).parents[1] / "surface/released_files/voices/narrator/sample-1.flac"
    return decode(path.read_bytes(), max_seconds=60, sample_rate=rate).samples


def test_a_reading_sounds_like_speech_even_over_noise_or_music():
    speech = reading(RATE)
    for background in (SILENCE, 0.3 * NOISE, 0.3 * melody(RATE) / melody(RATE).std()):
        mixed = speech + speech.std() * np.resize(background, len(speech))
        assert NO_SPEECH not in clean_speech(Clip(mixed, RATE)).faults


def test_the_detector_is_sileros_however_the_stream_is_cut():
    samples = np.append(reading(SAMPLE_RATE), melody(SAMPLE_RATE))
    probabilities = VoiceDetector().feed(samples)
    stream = VoiceDetector()
    pieces = [stream.feed(piece) for piece in cut(samples, seed=0)]
    np.testing.assert_allclose(np.concatenate(pieces), probabilities, atol=1e-6)

    model = Path(find_spec("silero_vad").origin).parent / "data/silero_vad_16k_op15.onnx"
    session, state = onnxruntime.InferenceSession(model), np.zeros((2, 1, 128), np.float32)
    padded, expected = np.pad(samples, (64, 0)), []
    for start in range(0, len(samples) - FRAME + 1, FRAME):
        frame = padded[None, start : start + 64 + FRAME]
        output, state = session.run(None, {"input": frame, "state": state, "sr": np.array(16_000)})
        expected.append(output.item())
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_speech_is_found_between_ringing_and_music(gain):
    speech, rate = reading(SAMPLE_RATE), SAMPLE_RATE
    samples = np.concatenate([ringing(9, rate), gain * speech, melody(rate)])
    spans = speech_spans(VoiceDetector().feed(samples))
    assert spans[0][0] == pytest.approx(9, abs=0.3)
    assert spans[-1][1] == pytest.approx(9 + len(speech) / rate, abs=1)  # It may take in a note.
