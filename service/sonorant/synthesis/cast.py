"""Who speaks a text: the voices that its tags name, and a native one if the request names none."""

from collections import Counter
from threading import Lock

from sonorant.scheduling.caller import Caller
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.utterance import TextBuffer, Utterance
from sonorant.text.characters import count_words, spoken_size
from sonorant.voices.resolver import VoiceResolver

_TELLING_WORDS = 4
"""A first segment with fewer may be a title or an "OK", which says little about the rest."""
_OPENING_SIZE = 200
_MOST_OPENING_PAUSES = 16


def _opening_language(text: TextBuffer, live: bool) -> str | None:
    """The language that a text starts in, or None while it has no words.

    Live text is judged by its first segment alone, because that must not wait for a second.
    """
    sizes: Counter[str] = Counter()
    for index, segment in enumerate(text.peek()):
        if not segment.words and index < _MOST_OPENING_PAUSES:
            continue
        if not sizes and (live or count_words(segment.text) >= _TELLING_WORDS):
            return segment.language
        sizes[segment.language] += spoken_size(segment.text)
        if sizes.total() >= _OPENING_SIZE or not segment.words:
            break
    return max(sizes, key=sizes.__getitem__, default=None)


class Cast:
    """Prepares an utterance's voices, on the threads that feed it and read it.

    A whole text's are all prepared before it starts, so that it neither fails nor stalls for one.
    Live text's are prepared as their turns come.
    """

    def __init__(
        self,
        resolver: VoiceResolver,
        request: SpeechRequest,
        utterance: Utterance,
        caller: Caller,
        *,
        has_voice: bool,
    ) -> None:
        self._resolver = resolver
        self._stand_ins = request.stand_ins
        self._utterance = utterance
        self._caller = caller
        self._live = not utterance.text.ended
        self._lock = Lock()
        self._chosen = has_voice or not any(v.language for v in resolver.engine.voices)

    def prepare_all(self) -> None:
        """Before the utterance is submitted."""
        text = self._utterance.text
        for name in text.voices:
            self.prepare(name)
        self.choose_native()
        if text.voices and (first := next(text.peek(), None)):
            self._utterance.open_in(first.voice)

    def prepare(self, name: str | None) -> None:
        if name not in self._utterance.voices:
            voice = self._resolver.resolve(name, (), self._caller, self._stand_ins)
            self._utterance.voices[name] = voice

    def choose_native(self) -> bool:
        """Give a request that names no voice the first built-in one of its text's language.

        True once the job may start, which it must not until the text has shown its language.
        """
        text = self._utterance.text
        with self._lock:
            ended = text.ended
            if not self._chosen and (language := _opening_language(text, self._live)):
                voices = self._resolver.engine.voices
                if name := next((each.name for each in voices if each.language == language), None):
                    self._utterance.voices[None] = self._resolver.built_in(name, self._caller)
                    self._utterance.open_in(None)
                self._chosen = True
            return self._chosen or ended
