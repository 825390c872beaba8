"""Whisper behind the engine interface: a clip is transcribed window by window."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

import torch

from sonorant.audio.speech import has_speech
from sonorant.engines.devices import pick_device, pick_kernels
from sonorant.engines.interface import (
    LoadOptions,
    Phrase,
    Progress,
    Result,
    Spec,
    Transcribe,
    Transcript,
)
from sonorant.engines.stepping import GeneratorEngine, Steps
from sonorant.engines.whisper.alignment import fitted_to_words
from sonorant.engines.whisper.checkpoint import find_checkpoint, generation_setting, read_model
from sonorant.engines.whisper.decoding import DecodingOptions, decode_window
from sonorant.engines.whisper.model import Vocabulary, WhisperNetwork, quantise_decoder
from sonorant.engines.whisper.scripts import in_one_script
from sonorant.engines.whisper.windows import AudioWindow, windows
from sonorant.errors import ModelError, Unsupported

STEP_SECONDS = 0.05
"""A step ends with the first layer or token to finish after this. The text never depends on it."""

_MIN_SPLIT_SECONDS = 5.0
_TIMESTAMP_ERROR_SECONDS = 0.4
_MIN_REMAINDER_SECONDS = 1.0
# Speech is about 15 bytes of UTF-8 a second, in Chinese as in English.
_SPARSE_BYTES_PER_SECOND = 4
_UNSPACED_LANGUAGES = ("zh", "yue", "ja")
_MOST_LANGUAGES = 100
_TINY_WIDTH = 384  # Unlike the base model, the tiny one hears worse when its padding is pooled.


def load(options: LoadOptions) -> "WhisperEngine":
    device = pick_device(options.device)
    fast = device.type == "cpu" and options.compile
    kernels = pick_kernels(device, compile=fast, log=False)
    try:
        folder = find_checkpoint(options.source, options.revision)
        model = read_model(folder, device)
        if kernels:
            quantise_decoder(model, kernels)
        network = WhisperNetwork(
            model,
            pooling=fast and model.config.d_model > _TINY_WIDTH,
            alignment_heads=generation_setting(folder, "alignment_heads"),
        )
        return WhisperEngine(network, Vocabulary(folder, model.config.vocab_size))
    except Exception as error:  # The hub, transformers and tokenizers share no narrower class.
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"could not load Whisper from {options.source}: {cause}") from error


class WhisperEngine(GeneratorEngine):
    """Runs `Transcribe` jobs. Only the worker thread calls it."""

    def __init__(self, network: WhisperNetwork, vocabulary: Vocabulary) -> None:
        self._network = network
        self._vocabulary = vocabulary

    def run(self, spec: Spec) -> Steps[None]:
        if not isinstance(spec, Transcribe):
            raise Unsupported("Whisper only transcribes")
        transcriber = ClipTranscriber(self._network, self._vocabulary, spec)
        steps = transcriber.run()
        reported = 0.0
        while (transcript := _run_briefly(steps)) is None:
            previous, reported = reported, transcriber.progress
            yield [Progress(reported)] if previous < reported < 1 else []
        yield [Progress(1.0), Result(transcript)]


def _run_briefly(steps: Steps[Transcript]) -> Transcript | None:
    """Take layers and tokens for `STEP_SECONDS`. The transcript comes back once it is complete."""
    deadline = monotonic() + STEP_SECONDS
    with torch.inference_mode():
        try:
            next(steps)
            while monotonic() < deadline:
                next(steps)
        except StopIteration as finished:
            transcript: Transcript = finished.value
            return transcript
    return None


class ClipTranscriber:
    """One job's state. It decodes each window, and decodes again where Whisper lost words."""

    def __init__(self, network: WhisperNetwork, vocabulary: Vocabulary, spec: Transcribe) -> None:
        self._network = network
        self._vocabulary = vocabulary
        self._clip = spec.clip
        self._tags = (spec.language or "").split(",", _MOST_LANGUAGES - 1)
        codes = tuple(filter(None, map(vocabulary.language_code, self._tags)))
        self._options = DecodingOptions(codes, spec.prompt or "", spec.translate, spec.word_times)
        self.progress = 0.0

    def run(self) -> Steps[Transcript]:
        phrases: list[Phrase] = []
        for window in windows(self._clip):
            for phrase in (yield from self._transcribe(window)):
                phrases += yield from self._retry_if_sparse(phrase)
            self.progress = window.end / self._clip.seconds
        if self._options.word_times:
            phrases = fitted_to_words(phrases)
        languages = ("en",) if self._options.translate else self._options.languages
        language = languages[0] if len(languages) == 1 else None
        if language == "zh":
            phrases = in_one_script(phrases, self._tags, self._options.prompt)
        separator = "" if language in _UNSPACED_LANGUAGES else " "
        text = separator.join(phrase.text for phrase in phrases)
        return Transcript(text, language, tuple(phrases))

    def _transcribe(self, window: AudioWindow) -> Steps[list[Phrase]]:
        yield []
        clip = window.clip
        if window.is_steady() or not has_speech(clip):
            return []
        result = yield from decode_window(self._network, self._vocabulary, clip, self._options)
        if result.cut_off and window.seconds > _MIN_SPLIT_SECONDS:
            # Less audio rarely loops again, and words that were really repeated survive.
            return (yield from self._transcribe_halves(window))
        if not result.phrases:
            return []
        # The first speech settles the language of the whole clip.
        self._options = replace(self._options, languages=(result.language,))
        phrases = [_in_clip_time(phrase, window) for phrase in result.phrases]
        return phrases + (yield from self._transcribe_remainder(window, result.phrases[-1].end))

    def _transcribe_remainder(self, window: AudioWindow, last_end: float) -> Steps[list[Phrase]]:
        """Decode what follows the last phrase: Whisper sometimes stops before the speech does."""
        remainder = window.seconds - last_end
        if last_end < _TIMESTAMP_ERROR_SECONDS or remainder < _MIN_REMAINDER_SECONDS:
            return []
        pause = window.quietest(last_end, last_end + _TIMESTAMP_ERROR_SECONDS)
        return (yield from self._transcribe(window.part(pause, window.seconds)))

    def _retry_if_sparse(self, phrase: Phrase) -> Steps[list[Phrase]]:
        """Decode a long phrase with little text again.

        Whisper sometimes writes only a heading, timed to cover the sentences that it left out.
        """
        span = AudioWindow(self._clip, phrase.start, phrase.end)
        is_sparse = _text_bytes([phrase]) < _SPARSE_BYTES_PER_SECOND * span.seconds
        if is_sparse and span.seconds > _MIN_SPLIT_SECONDS:
            retried = yield from self._transcribe_halves(span)
            if _text_bytes(retried) > 2 * _text_bytes([phrase]):
                return retried
        return [phrase]

    def _transcribe_halves(self, window: AudioWindow) -> Steps[list[Phrase]]:
        middle = window.quietest(window.seconds / 3, window.seconds * 2 / 3)
        first = yield from self._transcribe(window.part(0.0, middle))
        return first + (yield from self._transcribe(window.part(middle, window.seconds)))


def _in_clip_time(phrase: Phrase, window: AudioWindow) -> Phrase:
    span = window.part(phrase.start, phrase.end)
    words = tuple(_in_clip_time(word, window) for word in phrase.words)
    return Phrase(phrase.text, round(span.start, 3), round(span.end, 3), words)


def _text_bytes(phrases: Sequence[Phrase]) -> int:
    return sum(len(phrase.text.encode()) for phrase in phrases)
