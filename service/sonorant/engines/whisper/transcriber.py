"""One job: finding a clip's speech, decoding it, and decoding again where Whisper lost words."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from sonorant.audio import vad
from sonorant.engines.interface import Phrase, Transcribe, Transcript
from sonorant.engines.stepping import Advance, Steps
from sonorant.engines.transcripts import joined, shifted
from sonorant.engines.whisper.alignment import fitted_to_words, with_word_times
from sonorant.engines.whisper.decoding import generate
from sonorant.engines.whisper.languages import LanguageTracker
from sonorant.engines.whisper.model import WindowDecoder
from sonorant.engines.whisper.scripts import in_one_script
from sonorant.engines.whisper.ties import Pass, TokenChooser
from sonorant.engines.whisper.vocabulary import Vocabulary
from sonorant.engines.whisper.windows import AudioWindow, windows

_WINDOWS_AT_ONCE = 8
_DETECTED_AT_ONCE = 10 * vad.SAMPLE_RATE
_MOST_LANGUAGES = 100
# Whisper's published thresholds: a window is silent when it is above one and below the other.
_NO_SPEECH_THRESHOLD, _LOG_PROBABILITY_THRESHOLD = 0.6, -1.0
# A lower probability of no speech will do, if the detector was sure of only a small share of it.
_DOUBTFUL_NO_SPEECH, _SURE_PROBABILITY, _SURE_SHARE = 0.4, 0.9, 0.25
_MIN_SPLIT_SECONDS = 5.0
_TIMESTAMP_ERROR_SECONDS = 0.4
_MIN_REMAINDER_SECONDS = 0.8
# Speech is about 15 bytes of UTF-8 a second, in Chinese as in English.
_SPARSE_BYTES_PER_SECOND = 4


class ClipTranscriber:
    """All of a job's state."""

    def __init__(self, passes: Sequence[Pass], vocabulary: Vocabulary, spec: Transcribe) -> None:
        self._passes = passes
        self._vocabulary = vocabulary
        self._spec = spec
        self._tags = (spec.language or "").split(",", _MOST_LANGUAGES - 1)
        allowed = tuple(filter(None, map(vocabulary.language_code, self._tags)))
        self._languages = LanguageTracker(vocabulary, allowed)
        self._preceding = vocabulary.preceding(spec.prompt or "")
        self._probabilities = np.empty(0, np.float32)
        """Of speech, for each of the detector's frames."""
        self.progress = 0.0

    def run(self) -> Steps[Transcript]:
        clip, detector = self._spec.clip.resampled(vad.SAMPLE_RATE), vad.VoiceDetector()
        for start in range(0, len(clip.samples), _DETECTED_AT_ONCE):
            found = detector.feed(clip.samples[start : start + _DETECTED_AT_ONCE])
            self._probabilities = np.append(self._probabilities, found)
            yield []
        speech = tuple(vad.speech_spans(self._probabilities))
        phrases = yield from self._together(AudioWindow(clip, 0.0, clip.seconds, speech))
        if self._spec.word_times:
            phrases = fitted_to_words(phrases)
        language = "en" if self._spec.translate else self._languages.main_language()
        return Transcript(joined(phrases), language, tuple(phrases))

    def _together(self, whole: AudioWindow) -> Steps[list[Phrase]]:
        """Run each window until it needs the decoder, and then run the decoder for them all."""
        waiting = windows(whole)
        running: dict[AudioWindow, Steps[list[Phrase]]] = {}
        finished: dict[float, list[Phrase]] = {}
        while True:
            for window in islice(waiting, _WINDOWS_AT_ONCE - len(running)):
                running[window] = self._transcribe_window(window)
            if not running:
                return [phrase for start in sorted(finished) for phrase in finished[start]]
            decoders: list[WindowDecoder] = []
            for window, steps in tuple(running.items()):
                try:
                    while not isinstance(pause := next(steps), Advance):
                        yield []
                    decoders.append(pause.state)
                except StopIteration as end:
                    finished[window.start] = end.value
                    del running[window]
                    self.progress += window.speech_seconds / whole.speech_seconds
            for network in dict.fromkeys(decoder.network for decoder in decoders):
                yield []
                network.advance([decoder for decoder in decoders if decoder.network is network])

    def _transcribe_window(self, window: AudioWindow) -> Steps[list[Phrase]]:
        """Whisper sometimes writes only a heading, timed to cover sentences that it left out."""
        phrases: list[Phrase] = []
        for phrase in (yield from self._transcribe(window)):
            span = window.part(phrase.start - window.start, phrase.end - window.start)
            retried: list[Phrase] = []
            is_sparse = _text_bytes([phrase]) < _SPARSE_BYTES_PER_SECOND * span.speech_seconds
            if is_sparse and span.seconds > _MIN_SPLIT_SECONDS:
                retried = yield from self._transcribe_parts(span, span.middle())
            phrases += retried if _text_bytes(retried) > 2 * _text_bytes([phrase]) else [phrase]
        return phrases

    def _transcribe_parts(self, window: AudioWindow, cut: float) -> Steps[list[Phrase]]:
        first = yield from self._transcribe(window.part(0.0, cut))
        return first + (yield from self._transcribe(window.part(cut, window.seconds)))

    def _transcribe(self, window: AudioWindow) -> Steps[list[Phrase]]:
        if not window.speech:
            return []
        window = window.trimmed()
        outcome = yield from self._decode(window)
        if isinstance(outcome, float):
            return (yield from self._transcribe_parts(window, outcome))
        phrases = [shifted(phrase, window.start) for phrase in outcome]
        end = outcome[-1].end if outcome else 0.0
        if end >= _TIMESTAMP_ERROR_SECONDS and _has_speech_after(window, end):
            # Whisper sometimes stops before the speech does.
            pause = window.quietest(end, end + _TIMESTAMP_ERROR_SECONDS)
            phrases += yield from self._transcribe(window.part(pause, window.seconds))
        return phrases

    def _decode(self, window: AudioWindow) -> Steps[list[Phrase] | float]:
        """A window's phrases, or the time at which it must be cut in two and decoded again."""
        vocabulary, spec = self._vocabulary, self._spec
        chooser = TokenChooser(self._passes, vocabulary, window.clip)
        decoder = yield from chooser.decoder()
        logits = yield from decoder.logits_after([vocabulary.start])
        no_speech = float(logits.softmax(0)[vocabulary.no_speech])
        if no_speech > _DOUBTFUL_NO_SPEECH and self._is_doubtful(window):
            return []
        if change := (yield from self._languages.find_change(decoder, window)):
            return change
        language = yield from self._languages.detect(chooser, window)
        task = vocabulary.prompt(language, translate=spec.translate)
        opening, limit = [*self._preceding, vocabulary.start, *task], decoder.network.max_tokens
        result = yield from generate(chooser, vocabulary, opening, limit, window.seconds)
        unsure = result.cut_off or result.mean_log_probability < _LOG_PROBABILITY_THRESHOLD
        if unsure and no_speech > _NO_SPEECH_THRESHOLD:
            return []
        if result.cut_off and window.seconds > _MIN_SPLIT_SECONDS:
            return window.middle()  # Less audio rarely loops again, and true repeats survive.
        if not (phrases := list(result.phrases)):
            return []
        self._languages.count(language, _text_bytes(phrases))
        if phrases[0].start < (onset := window.speech[0][0]) < phrases[0].end:
            phrases[0] = replace(phrases[0], start=onset)
        if spec.word_times or _has_speech_after(window, phrases[-1].end):
            decoder = yield from chooser.decoder()
            timed = yield from with_word_times(phrases, language, window, decoder, vocabulary)
            phrases = timed if spec.word_times else phrases
            # The last timestamp may be early, and the words after it must not be decoded twice.
            phrases[-1] = replace(phrases[-1], end=max(phrases[-1].end, timed[-1].words[-1].end))
        if language == "zh" and not spec.translate:
            return in_one_script(phrases, self._tags, spec.prompt or "")
        return phrases

    def _is_doubtful(self, window: AudioWindow) -> bool:
        """Whether the detector was seldom sure, as with whispers, but also notes and barks."""
        first, last = (round(time / vad.FRAME_SECONDS) for time in (window.start, window.end))
        sure = np.count_nonzero(self._probabilities[first:last] > _SURE_PROBABILITY)
        return bool(sure * vad.FRAME_SECONDS < _SURE_SHARE * window.speech_seconds)


def _has_speech_after(window: AudioWindow, time: float) -> bool:
    return window.part(time, window.seconds).speech_seconds >= _MIN_REMAINDER_SECONDS


def _text_bytes(phrases: Sequence[Phrase]) -> int:
    return sum(len(phrase.text.encode()) for phrase in phrases)
