"""Rendering speech window by window, so that audio starts before a sentence is finished.

AdaIN normalises over a whole utterance, which would mean waiting for its end. `calibrate` takes a
voice's statistics once, from a fixed sentence. They serve as well for any other, and they keep the
loudness steady.
"""

import math
import secrets
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.interface import Audio, Event, NeedsText, WordMark
from sonorant.engines.kokoro.adapter import LOOKAHEAD, adapt, equalise
from sonorant.engines.kokoro.analysis import BANDS, SpeechAnalysis
from sonorant.engines.kokoro.direction import Delivery
from sonorant.engines.kokoro.network.generator import MEL_HOP, SAMPLE_RATE
from sonorant.engines.kokoro.network.layers import AdaINCache
from sonorant.engines.kokoro.network.model import (
    FRAME_RATE,
    FRAME_SAMPLES,
    DecoderInput,
    Network,
    RenderStream,
)
from sonorant.engines.kokoro.pipeline import PhonemeChunk, Pipeline
from sonorant.engines.kokoro.prosody import F0Stats, F0Transform, PhonemeTimes
from sonorant.engines.kokoro.voices import CalibratedVoice, Style
from sonorant.engines.stepping import Steps
from sonorant.text.segment import Segment

FIRST_WINDOWS, WINDOW = (20, 40), 96
"""In frames. The first are short so that audio starts early; each plays while the next is made."""
SLOW_FIRST_WINDOWS = 36, 28, 36, 48, 64, 80
"""For a CPU without the kernels. These grow slowly enough to keep ahead at an RTF of 0.7."""

# The small boat drifted past the harbour, while five young children watched it with
# pleasure and joy.
CALIBRATION_SENTENCE = PhonemeChunk(
    "ðə smˈɔl bˈOt dɹˈɪftᵻd pˈæst ðə hˈɑɹbəɹ, wˌIl fˈIv jˈʌŋ ʧˈɪldɹən wˈɑʧt ɪt wɪð plˈɛʒəɹ ænd ʤˈY."
)
EXCERPTS, EXCERPT_FRAMES = 8, 12
"""The generator is calibrated on these parts of the sentence, few enough to render in one step."""
LEVEL_DBFS = -21.0

# The model puts most of a second of silence around each chunk. It is trimmed, and these pauses,
# in seconds, take its place.
SENTENCE_PAUSE, CLAUSE_PAUSE, WORD_PAUSE = 0.4, 0.2, 0.04
SILENCE_THRESHOLD = 10 ** (-56 / 20)
FADE_SAMPLES = SAMPLE_RATE // 100
SILENT_ENERGY = -3.0
"""A predicted energy under this is rendered at about -70 dBFS or less."""


def calibrate(
    pipeline: Pipeline, style: Style, target_f0: F0Stats | None = None
) -> Steps[CalibratedVoice]:
    """Fix a style's AdaIN statistics and gain, with its F0 moved to `target_f0` if given."""
    network = pipeline.network
    prediction = yield from pipeline.predict(CALIBRATION_SENTENCE, style)
    transform = F0Transform.between(F0Stats.of(prediction.f0), target_f0)
    inputs = prediction.decoder_input(network, transform, torch.Generator().manual_seed(0))
    adain = AdaINCache(style.timbre.to(network.device))
    # The decoder needs the whole sentence: its last token sets the scale of some channels.
    network.decode(inputs, adain)
    yield []
    starts = torch.linspace(0, len(inputs) - EXCERPT_FRAMES, 2 * EXCERPTS + 1)[1::2].long()
    excerpts = inputs.select((starts[:, None] + torch.arange(EXCERPT_FRAMES)).flatten())
    speech = SpeechAnalysis(network.render(excerpts, range(len(excerpts)), adain).cpu())
    yield []
    return CalibratedVoice(style, adain, transform, gain=10 ** ((LEVEL_DBFS - speech.level) / 20))


class SpeechRenderer:
    """One utterance in one voice, with its random generator and its place in the audio."""

    def __init__(
        self, pipeline: Pipeline, voice: CalibratedVoice, seed: int | None, speed: float = 1.0
    ) -> None:
        self._pipeline = pipeline
        self._voice = voice
        self._speed = speed
        self._rng = torch.Generator().manual_seed(secrets.randbits(63) if seed is None else seed)
        is_slow = pipeline.network.device.type == "cpu" and not pipeline.network.albert.kernel
        self._window_sizes = chain(SLOW_FIRST_WINDOWS if is_slow else FIRST_WINDOWS, repeat(WINDOW))
        self._samples_sent = 0
        self._last_mark_end = 0.0

    def run(self) -> Steps[None]:
        """The body of a `Speak` job."""
        while (segment := (yield [NeedsText()])) is not None:
            yield from self.speak(segment)

    def speak(self, segment: Segment) -> Steps[None]:
        """The events of each step of one segment."""
        segment = replace(segment, language=self._voice.style.accent(segment.language))
        chunks = self._pipeline.chunks(segment)
        for chunk in chunks:
            pause = segment.pause if chunk is chunks[-1] else None
            if pause is None:
                pause = _natural_pause(chunk.phonemes) * self._voice.pause / self._speed
            yield from self._speak_chunk(chunk, pause, segment.language)
        if not chunks and segment.pause:
            yield [self._audio(torch.zeros(round(segment.pause * SAMPLE_RATE)))]

    def _speak_chunk(self, chunk: PhonemeChunk, pause: float, language: str) -> Steps[None]:
        voice = self._voice
        prediction = yield from self._pipeline.predict(chunk, voice.style, self._speed * voice.pace)
        prediction = prediction.without_last_token()
        times = PhonemeTimes(prediction.durations)
        delivery = Delivery(chunk.words, times)
        transform = voice.f0_transform
        if not language.startswith("en"):
            transform = transform.recentred(prediction.f0, prediction.energy)
        inputs = prediction.decoder_input(
            self._pipeline.network, lambda f0: delivery.pitched(transform(f0)), self._rng
        )
        last_phoneme = times.start(chunk.spoken[-1])
        frames = _until_silence(times.covering(chunk.spoken), last_phoneme, inputs.energy)
        windows = list(self._windows(frames, last_phoneme))
        stream = VoiceStream(self._pipeline.network, inputs, frames, voice)
        position = float(frames.start)  # In frames, of the next sample to be sent.
        for window in windows:
            samples = yield from stream.read(window.stop)
            events: list[Event] = []
            if window is windows[0]:
                samples, trimmed = _trim_start(samples)
                position += trimmed / FRAME_SAMPLES
                events += self._marks(chunk, times, position)
            if window is windows[-1]:
                # The last word's mark has gone out already, so the audio must reach its end.
                marked = math.ceil(self._last_mark_end * SAMPLE_RATE) - self._samples_sent
                samples = _trim_end(samples, pause, at_least=marked)
            # The gain comes after the trimming, which would take a very soft word for silence.
            yield [*events, self._audio(delivery.amplified(samples, position))]
            position += len(samples) / FRAME_SAMPLES

    def _windows(self, frames: range, last_phoneme_start: int) -> Iterator[range]:
        """The last window holds all of the last phoneme, so that trimming can find its end."""
        start = frames.start
        while start < frames.stop:
            stop = start + next(self._window_sizes)
            stop = frames.stop if stop > last_phoneme_start else stop
            yield range(start, stop)
            start = stop

    def _marks(
        self, chunk: PhonemeChunk, times: PhonemeTimes, first_frame: float
    ) -> Iterator[WordMark]:
        now = self._samples_sent / SAMPLE_RATE
        for word, phonemes in chunk.words:
            frames = times.of_word(phonemes)
            start, end = (max(frame - first_frame, 0) / FRAME_RATE for frame in frames)
            self._last_mark_end = now + end
            yield WordMark(word, now + start, now + end)

    def _audio(self, samples: Tensor) -> Audio:
        self._samples_sent += len(samples)
        return Audio(samples.numpy())


class VoiceStream:
    """A `RenderStream` through the voice's adapters, gain and filter."""

    def __init__(
        self, network: Network, inputs: DecoderInput, frames: range, voice: CalibratedVoice
    ) -> None:
        self._stream = RenderStream(network, inputs, frames, voice.adain, self._adapt)
        self._frames = frames
        self._voice = voice
        self._gains_db = torch.zeros(0, BANDS)
        self._buffer, self._sent = torch.zeros(0), 0

    def read(self, stop: int) -> Steps[Tensor]:
        """The samples up to that frame, less the filter's lookahead until the last."""
        rendered = yield from self._stream.read(stop)
        samples = buffer = torch.cat([self._buffer, self._voice.gain * rendered.cpu()])
        if self._voice.adapters:
            gains_db = self._gains_db[: self._stream.margin_rows + 2 * (stop - self._frames.start)]
            gains_db = gains_db[-len(buffer) // MEL_HOP :]
            samples = equalise(buffer, gains_db, self._voice.static_db, self._voice.contrast)
        ready = samples[self._sent : None if stop == self._frames.stop else len(buffer) - LOOKAHEAD]
        self._buffer, self._sent = buffer[-2 * LOOKAHEAD :], LOOKAHEAD
        return ready

    def _adapt(self, features: Tensor, energy: Tensor) -> Tensor:
        if self._voice.adapters:
            features, gains_db = adapt(self._voice.adapters, features, energy)
            self._gains_db = torch.cat([self._gains_db, gains_db])
        return features


def _until_silence(frames: range, last_phoneme: int, energy: Tensor) -> range:
    """The last phoneme's duration includes up to half a second that is not worth rendering."""
    loud = (energy[2 * last_phoneme : 2 * frames.stop] > SILENT_ENERGY).nonzero()
    sounding = int(loud[-1]) // 2 + 1 if len(loud) else 0
    return range(frames.start, min(last_phoneme + sounding + 1, frames.stop))


def _natural_pause(phonemes: str) -> float:
    ending = phonemes.rstrip('"”) ')[-1:]
    if ending in ".!?…":
        return SENTENCE_PAUSE
    return CLAUSE_PAUSE if ending in ",;:—" else WORD_PAUSE


def _trim_start(samples: Tensor) -> tuple[Tensor, int]:
    """Fade in just before the first sound. Also returns how many samples were dropped."""
    loud = (samples.abs() > SILENCE_THRESHOLD).nonzero()
    cut = max((int(loud[0]) if len(loud) else len(samples)) - FADE_SAMPLES, 0)
    samples = samples[cut:].clone()
    samples[:FADE_SAMPLES] *= torch.linspace(0, 1, min(FADE_SAMPLES, len(samples)))
    return samples, cut


def _trim_end(samples: Tensor, pause: float, at_least: int) -> Tensor:
    """End `pause` seconds after the last sound, and no sooner than `at_least` samples."""
    loud = (samples.abs() > SILENCE_THRESHOLD).nonzero()
    length = (int(loud[-1]) if len(loud) else 0) + max(round(pause * SAMPLE_RATE), FADE_SAMPLES)
    length = max(length, at_least)
    samples = samples[:length].clone()
    samples[-FADE_SAMPLES:] *= torch.linspace(1, 0, min(FADE_SAMPLES, len(samples)))
    return pad(samples, (0, length - len(samples)))
