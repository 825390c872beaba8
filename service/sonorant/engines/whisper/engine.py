"""Whisper behind the engine interface: a clip is transcribed window by window."""

import re
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

import torch

from sonorant.audio.speech import has_speech
from sonorant.engines.devices import pick_device, pick_dtype, pick_kernels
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
from sonorant.engines.whisper.checkpoint import find_checkpoint, read_model
from sonorant.engines.whisper.decoding import decode_window
from sonorant.engines.whisper.model import Vocabulary, WhisperNetwork, quantise_decoder
from sonorant.engines.whisper.windows import AudioWindow, windows
from sonorant.errors import ModelError, Unsupported
from sonorant.text.cedict import load_cedict

STEP_SECONDS = 0.05
"""A step ends with the first layer or token to finish after this. The text never depends on it."""

_MIN_SPLIT_SECONDS = 5.0
_TIMESTAMP_ERROR_SECONDS = 0.4
_MIN_REMAINDER_SECONDS = 1.0
# Speech is about 15 bytes of UTF-8 a second, in Chinese as in English.
_SPARSE_BYTES_PER_SECOND = 4
_UNSPACED_LANGUAGES = ("zh", "yue", "ja")
_SIMPLIFIED = re.compile("zh[-_](?:cn|sg|hans)", re.IGNORECASE)
_TRADITIONAL = re.compile("zh[-_](?:tw|hk|mo|hant)", re.IGNORECASE)
_TRADITIONAL_PROMPT = "這是一段用繁體字記錄的對話。"
_TINY_WIDTH = 384  # Unlike the base model, the tiny one hears worse when its padding is pooled.


def load(options: LoadOptions) -> "WhisperEngine":
    device = pick_device(options.device)
    # In bfloat16 the decoder drops words, so it never gets it. The encoder respells some names,
    # so it gets it only on request.
    encoder_dtype = pick_dtype(device, "bf16" if options.precision == "bf16" else "fp32")
    fast = device.type == "cpu" and options.compile and options.precision != "fp32"
    kernels = pick_kernels(device, compile=fast, log=False)
    try:
        folder = find_checkpoint(options.source, options.revision)
        model = read_model(folder, device)
        model.model.encoder.type(encoder_dtype)
        if kernels:
            quantise_decoder(model, kernels)
        network = WhisperNetwork(model, pooling=fast and model.config.d_model > _TINY_WIDTH)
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
        self._language = vocabulary.language_code(spec.language)
        tag = (spec.language or "").strip()
        self._prompt = spec.prompt or (_TRADITIONAL_PROMPT if _TRADITIONAL.match(tag) else "")
        self._asks_simplified = _SIMPLIFIED.match(tag) is not None
        self.progress = 0.0

    def run(self) -> Steps[Transcript]:
        phrases: list[Phrase] = []
        for window in windows(self._clip):
            for phrase in (yield from self._transcribe(window)):
                phrases += yield from self._retry_if_sparse(phrase)
            self.progress = window.end / self._clip.seconds
        if self._language == "zh":
            phrases = self._in_one_script(phrases)
        separator = "" if self._language in _UNSPACED_LANGUAGES else " "
        text = separator.join(phrase.text for phrase in phrases)
        return Transcript(text, self._language, tuple(phrases))

    def _in_one_script(self, phrases: list[Phrase]) -> list[Phrase]:
        """Whisper picks a Chinese script at random, unless a prompt shows it one."""
        simplified = load_cedict().simplified
        ending = self._prompt[-100:]
        if simplified(ending) != ending and not self._asks_simplified:
            return phrases
        return [replace(phrase, text=simplified(phrase.text)) for phrase in phrases]

    def _transcribe(self, window: AudioWindow) -> Steps[list[Phrase]]:
        yield []
        clip = window.clip
        if window.is_steady() or not has_speech(clip):
            return []
        result = yield from decode_window(
            self._network, self._vocabulary, clip, self._language, self._prompt
        )
        if result.cut_off and window.seconds > _MIN_SPLIT_SECONDS:
            # Less audio rarely loops again, and words that were really repeated survive.
            return (yield from self._transcribe_halves(window))
        if not result.phrases:
            return []
        self._language = result.language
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
    return Phrase(phrase.text, round(span.start, 3), round(span.end, 3))


def _text_bytes(phrases: Sequence[Phrase]) -> int:
    return sum(len(phrase.text.encode()) for phrase in phrases)
