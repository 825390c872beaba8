"""From references to a voice: at once, or by adaptation."""

import math
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.interface import NamedVoice, Progress, Reference
from sonorant.engines.kokoro.analysis import SpeechAnalysis
from sonorant.engines.kokoro.arithmetic import forget_gradients, tune_for_gradients
from sonorant.engines.kokoro.matching import rhythm
from sonorant.engines.kokoro.matching.adaptation import adapt
from sonorant.engines.kokoro.matching.alignment import pair_by_dtw, pair_by_nearest
from sonorant.engines.kokoro.matching.filter_fit import with_filter
from sonorant.engines.kokoro.matching.loss import EXCERPT_FRAMES, ExcerptLoss
from sonorant.engines.kokoro.matching.reading import Example, read, warp
from sonorant.engines.kokoro.matching.voice_map import VoiceMap, pooled_f0
from sonorant.engines.kokoro.matching.wav2vec2 import Wav2Vec2, load_wav2vec2
from sonorant.engines.kokoro.network.model import FRAME_RATE
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.engines.kokoro.streaming import calibrate
from sonorant.engines.kokoro.voices import CalibratedVoice, Style
from sonorant.engines.loading import load_in_background
from sonorant.engines.stepping import Steps
from sonorant.errors import NoImprovement
from sonorant.text.segment import Segment, Word

REFERENCE_SECONDS = 30
"""How much of each reference is used."""
INSTANT_SECONDS, INSTANT_REFERENCES = 8, 3
"""How much speech the instant voice's filter is fitted on, and how many references share that."""
PHONEMES_PER_SECOND = 20
"""Counting spaces and stress marks, in quick speech."""
FALLBACK_TEXT = (
    "She found a huge yellow map of the coast, and showed each village to the boy, "
    "who was just then thinking about his voyage."
)
"""Read in place of a transcript that is missing or wrong. It has most of the English phonemes."""


@dataclass(frozen=True)
class AnalysedReference:
    """The part of a `Reference` that is used, at the model's sample rate."""

    speech: SpeechAnalysis
    transcript: tuple[Segment, ...]
    whole: bool
    """False if the recording was cut short, so that the transcript says more than it does."""


@dataclass
class VoiceMatcher:
    """Makes voices from references. Several jobs may use it at once."""

    _pipeline: Pipeline
    _built_in: Sequence[tuple[NamedVoice, Style]]
    _map: VoiceMap = field(default_factory=VoiceMap.shipped)
    _refinements: set[object] = field(default_factory=set)

    def match(self, references: Sequence[Reference], style: Style | None) -> Steps[CalibratedVoice]:
        """The instant voice, built on `style` if there is one, or else on the voice map's."""
        network = self._pipeline.network
        analysed = yield from analyse(references)
        clips = [each.speech for each in analysed]
        if style is None:
            voice = self._map.voice(network, clips)
        else:
            voice = yield from calibrate(self._pipeline, style, pooled_f0(clips))
        used = analysed[:INSTANT_REFERENCES]
        aligned = yield from self.align(voice, used, INSTANT_SECONDS / len(used))
        examples = [warp(network, reading.inputs, pairs) for reading, pairs in aligned]
        examples = examples or [(yield from self._unaligned_example(voice, clips[0]))]
        frames = INSTANT_SECONDS * FRAME_RATE // len(examples)
        return (yield from with_filter(network, _timed(voice, aligned, clips), examples, frames))

    def refine(self, references: Sequence[Reference]) -> Steps[CalibratedVoice]:
        """The voice map's voice with its prosody, then its norms, then its filter fitted.

        What gradients need takes most of a gigabyte, so it is dropped with the last refinement.
        """
        self._refinements.add(this := object())
        try:
            return (yield from self._refine(references))
        finally:
            self._refinements.remove(this)
            # One that starts just now loses only time: a layer is packed again when it is needed.
            if not self._refinements:
                forget_gradients(self._pipeline.network)
            return_freed_memory()

    def _refine(self, references: Sequence[Reference]) -> Steps[CalibratedVoice]:
        network = self._pipeline.network
        analysed = yield from analyse(references)
        clips = [each.speech for each in analysed]
        voice = self._map.voice(network, clips)
        aligned = yield from self.align(voice, analysed, math.inf)
        yield [Progress(0.03)]
        language = next((part.language for each in references for part in each.transcript), "")
        native = [style.prosody for named, style in self._built_in if _speaks(named, language)]
        voice = yield from rhythm.with_prosody(self._pipeline, voice, aligned, native)
        aligned = yield from self.align(voice, analysed, math.inf)
        examples = [warp(network, reading.inputs, pairs) for reading, pairs in aligned]
        examples = [each for each in examples if len(each.inputs) >= EXCERPT_FRAMES]
        if not examples:
            raise NoImprovement("the instant voice stays, as no recording matches its transcript")
        features = yield from self._load_wav2vec2()
        losses = [ExcerptLoss(network, features, example) for example in examples]
        voice = yield from adapt(network, _timed(voice, aligned, clips), losses)
        return (yield from with_filter(network, voice, examples, REFERENCE_SECONDS * FRAME_RATE))

    def align(
        self, voice: CalibratedVoice, references: Sequence[AnalysedReference], seconds: float
    ) -> Steps[list[rhythm.Aligned]]:
        """Each reference that says its transcript, with the voice's reading of up to that much."""
        aligned = []
        for each in references:
            # A reading must not outlast its recording, so that of a cut one keeps well within it.
            limit = min(seconds, 2 * REFERENCE_SECONDS if each.whole else REFERENCE_SECONDS / 2)
            phonemes = round(limit * PHONEMES_PER_SECOND)
            reading = yield from read(self._pipeline, self._map, voice, each.transcript, phonemes)
            if reading is None:
                continue
            if pairs := pair_by_dtw(reading.sketch, each.speech, complete=reading.complete):
                aligned.append((reading, pairs))
            yield []
        return aligned

    def _unaligned_example(self, voice: CalibratedVoice, speech: SpeechAnalysis) -> Steps[Example]:
        words = tuple(Word(f"{word} ", word, 0) for word in FALLBACK_TEXT.split())
        text, phonemes = [Segment(words, "en")], INSTANT_SECONDS * PHONEMES_PER_SECOND
        reading = yield from read(self._pipeline, self._map, voice, text, phonemes)
        assert reading is not None
        return Example(reading.inputs, pair_by_nearest(reading.sketch, speech))

    def _load_wav2vec2(self) -> Steps[Wav2Vec2]:
        loading = load_in_background(load_wav2vec2)
        while not wait([loading], timeout=0.02).done:
            yield []
        yield from tune_for_gradients(loading.result(), self._pipeline.network)
        return loading.result()


def analyse(references: Sequence[Reference]) -> Steps[list[AnalysedReference]]:
    analysed = []
    for reference in references:
        speech = SpeechAnalysis.of(reference.clip, REFERENCE_SECONDS)
        _ = speech.f0  # The slowest measurement is taken here, so that each has a step to itself.
        whole = len(speech.power) < 2 * FRAME_RATE * REFERENCE_SECONDS
        analysed.append(AnalysedReference(speech, reference.transcript, whole))
        yield []
    return analysed


def _timed(
    voice: CalibratedVoice, aligned: Sequence[rhythm.Aligned], clips: Sequence[SpeechAnalysis]
) -> CalibratedVoice:
    pace = rhythm.pace([pairs for _, pairs in aligned])
    return replace(voice, pace=pace, pause=rhythm.pause(clips))


def _speaks(voice: NamedVoice, language: str) -> bool:
    return (voice.language or "").partition("-")[0] == language.partition("-")[0]
