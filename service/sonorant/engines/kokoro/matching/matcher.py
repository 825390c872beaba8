"""From references to a voice: at once, or by adaptation."""

import math
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace

import numpy as np

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.interface import Progress, Reference
from sonorant.engines.kokoro.adapter import Adapter
from sonorant.engines.kokoro.analysis import SpeechAnalysis
from sonorant.engines.kokoro.arithmetic import forget_gradients, tune_for_gradients
from sonorant.engines.kokoro.matching import rhythm
from sonorant.engines.kokoro.matching.adaptation import adapt
from sonorant.engines.kokoro.matching.alignment import Alignment, pair_by_dtw
from sonorant.engines.kokoro.matching.evidence import Comparison, gather_evidence
from sonorant.engines.kokoro.matching.filter_fit import with_filter
from sonorant.engines.kokoro.matching.reading import Example, Reading, read, warp, with_stress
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
INSTANT_SECONDS, INSTANT_REFERENCES = 15, 3
"""How much speech the instant voice is made from, and how many references share that."""
RECALL_SECONDS, RECALL_STRENGTHS = (0, 4, 8), (0.0, 1.0, 1.4)
"""The map learns on sounds that are in the reference, and recalls new ones more faintly. That is
made up for only with enough aligned speech, since it also magnifies the errors of a little."""
INSTANT_CONTRAST, REFINED_CONTRAST = 0.3, 0.5
"""More makes a voice smoother, and less like its speaker. Descent leaves more to smooth."""
PHONEMES_PER_SECOND = 20
"""Counting spaces and stress marks, in quick speech."""
FALLBACK_TEXT = (
    "She found a huge yellow map of the coast, and showed each village to the boy, "
    "who was just then thinking about his voyage."
)
"""Read in place of a transcript that is missing or wrong. It has most of the English phonemes."""

Aligned = tuple[Reading, Alignment]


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
    _map: VoiceMap = field(default_factory=VoiceMap.shipped)
    _refinements: set[object] = field(default_factory=set)

    def match(self, references: Sequence[Reference], style: Style | None) -> Steps[CalibratedVoice]:
        """The instant voice, built on `style` if there is one, or else on the voice map's."""
        network = self._pipeline.network
        analysed = yield from analyse(references)
        clips = [each.speech for each in analysed]
        f0 = pooled_f0(clips)
        if style is None:
            voice = self._map.blend(network, f0)
        else:
            voice = yield from calibrate(self._pipeline, style, f0)
        used = analysed[:INSTANT_REFERENCES]
        aligned = yield from self.align(voice, used, INSTANT_SECONDS / len(used))
        examples = [warp(network, reading.inputs, pairs) for reading, pairs in aligned]
        seconds = sum(len(each.inputs) for each in examples) / FRAME_RATE
        strength = float(np.interp(seconds, RECALL_SECONDS, RECALL_STRENGTHS))
        examples = examples or [(yield from self._unaligned_example(voice, clips[0]))]
        comparisons = yield from self._compare(voice, examples)
        adapter = self._map.adapter(gather_evidence(comparisons, f0), strength)
        yield []
        voice = _cloned(voice, adapter, aligned, clips)
        return (yield from with_filter(network, voice, comparisons, INSTANT_CONTRAST))

    def refine(self, references: Sequence[Reference]) -> Steps[CalibratedVoice]:
        """The voice map's voice with its adapter and norms fitted, and then a filter.

        What gradients need takes hundreds of megabytes, so it is dropped with the last refinement.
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
        f0 = pooled_f0(clips)
        voice = self._map.blend(network, f0)
        aligned = yield from self.align(voice, analysed, math.inf)
        examples = [with_stress(warp(network, reading.inputs, pairs)) for reading, pairs in aligned]
        yield [Progress(0.03)]
        if not examples:
            raise NoImprovement("no recording matches its transcript: correct it, or record again")
        features = yield from self._load_wav2vec2()
        comparisons = yield from self._compare(voice, examples)
        # With the excerpts in its memory, the adapter would leave its head nothing to learn.
        adapter = self._map.adapter(gather_evidence(comparisons, f0)).without_memory()
        voice = _cloned(voice, adapter, aligned, clips)
        voice = yield from adapt(network, features, voice, comparisons)
        return (yield from with_filter(network, voice, comparisons, REFINED_CONTRAST))

    def _compare(self, voice: CalibratedVoice, examples: list[Example]) -> Steps[list[Comparison]]:
        comparisons = []
        for example in examples:
            decoded = self._pipeline.network.decode(example.inputs, voice.adain).cpu()
            comparisons.append(Comparison(example, decoded, self._map.sketch(decoded).power))
            yield []
        return comparisons

    def align(
        self, voice: CalibratedVoice, references: Sequence[AnalysedReference], seconds: float
    ) -> Steps[list[Aligned]]:
        """Each reference that says its transcript, with the voice's reading of up to that much."""
        aligned = []
        for each in references:
            # A reading must not outlast its recording, so that of a cut one keeps well within it.
            limit = min(seconds, 2 * REFERENCE_SECONDS if each.whole else REFERENCE_SECONDS / 2)
            phonemes = round(limit * PHONEMES_PER_SECOND)
            reading = yield from read(self._pipeline, voice, each.transcript, phonemes)
            if reading is None:
                continue
            sketch = self._map.sketch(reading.decoded)
            if pairs := pair_by_dtw(sketch, each.speech, complete=reading.complete):
                aligned.append((reading, pairs))
            yield []
        return aligned

    def _unaligned_example(self, voice: CalibratedVoice, speech: SpeechAnalysis) -> Steps[Example]:
        words = tuple(Word(f"{word} ", word, 0) for word in FALLBACK_TEXT.split())
        text, phonemes = [Segment(words, "en")], INSTANT_SECONDS * PHONEMES_PER_SECOND
        reading = yield from read(self._pipeline, voice, text, phonemes)
        assert reading is not None
        return Example(reading.inputs, speech)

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


def _cloned(
    voice: CalibratedVoice,
    adapter: Adapter,
    aligned: Sequence[Aligned],
    clips: Sequence[SpeechAnalysis],
) -> CalibratedVoice:
    pace = rhythm.pace([pairs for _, pairs in aligned])
    return replace(voice, adapters=(adapter,), pace=pace, pause=rhythm.pause(clips))
