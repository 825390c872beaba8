"""One clip's way through Whisper, window by window, with a second listen where it slips."""

from collections.abc import Sequence

from sonorant.audio.clip import Clip
from sonorant.audio.speech import has_speech
from sonorant.engines.interface import Phrase, Transcript
from sonorant.engines.whisper.decoding import hear
from sonorant.engines.whisper.network import Network, Work
from sonorant.engines.whisper.vocabulary import Vocabulary
from sonorant.engines.whisper.windows import Window, windows

_SHORTEST_HALVED_SECONDS = 5.0
_TIMESTAMP_ERROR_SECONDS = 0.4
_UNHEARD_SECONDS = 1.0
# Speech is about 15 bytes of UTF-8 a second, in Chinese as in English.
_SPARSE_BYTES_PER_SECOND = 4
_UNSPACED_LANGUAGES = ("zh", "yue", "ja")


class Transcription:
    def __init__(
        self, network: Network, vocabulary: Vocabulary, clip: Clip, language: str | None
    ) -> None:
        self._network = network
        self._vocabulary = vocabulary
        self._clip = clip
        self._language = vocabulary.language_code(language)
        self.progress = 0.0

    def run(self) -> Work[Transcript]:
        phrases: list[Phrase] = []
        for window in windows(self._clip):
            for phrase in (yield from self._transcribe(window)):
                phrases += yield from self._filled_in(phrase)
            self.progress = window.end / self._clip.seconds
        separator = "" if self._language in _UNSPACED_LANGUAGES else " "
        text = separator.join(phrase.text for phrase in phrases)
        return Transcript(text, self._language, tuple(phrases))

    def _transcribe(self, window: Window) -> Work[list[Phrase]]:
        yield
        if window.is_still() or not has_speech(window.clip):
            return []
        hearing = yield from hear(self._network, self._vocabulary, window.clip, self._language)
        if hearing.ran_away and window.seconds > _SHORTEST_HALVED_SECONDS:
            # Less audio rarely loops again, and words that were really repeated survive.
            return (yield from self._in_halves(window))
        if not hearing.phrases:
            return []
        self._language = hearing.language
        phrases = [_placed(phrase, window) for phrase in hearing.phrases]
        return phrases + (yield from self._after(hearing.phrases[-1].end, window))

    def _after(self, heard: float, window: Window) -> Work[list[Phrase]]:
        """Whisper sometimes stops before the speech does."""
        if heard < _TIMESTAMP_ERROR_SECONDS or window.seconds - heard < _UNHEARD_SECONDS:
            return []
        pause = window.quietest(heard, heard + _TIMESTAMP_ERROR_SECONDS)
        return (yield from self._transcribe(window.part(pause, window.seconds)))

    def _filled_in(self, phrase: Phrase) -> Work[list[Phrase]]:
        """Whisper sometimes gives a heading the time of the sentences that follow it too."""
        span = Window(self._clip, phrase.start, phrase.end)
        is_sparse = _size([phrase]) < _SPARSE_BYTES_PER_SECOND * span.seconds
        if is_sparse and span.seconds > _SHORTEST_HALVED_SECONDS:
            again = yield from self._in_halves(span)
            if _size(again) > 2 * _size([phrase]):
                return again
        return [phrase]

    def _in_halves(self, window: Window) -> Work[list[Phrase]]:
        middle = window.quietest(window.seconds / 3, window.seconds * 2 / 3)
        first = yield from self._transcribe(window.part(0.0, middle))
        return first + (yield from self._transcribe(window.part(middle, window.seconds)))


def _placed(phrase: Phrase, window: Window) -> Phrase:
    span = window.part(phrase.start, phrase.end)
    return Phrase(phrase.text, round(span.start, 3), round(span.end, 3))


def _size(phrases: Sequence[Phrase]) -> int:
    return sum(len(phrase.text.encode()) for phrase in phrases)
