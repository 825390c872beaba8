"""The built-in voice for a request that names none: one that is native to the text's language."""

from collections import Counter
from dataclasses import replace
from threading import Lock

from sonorant.engines.interface import Speak
from sonorant.scheduling.caller import Caller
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


class PendingVoice:
    """Gives an utterance its voice once its text has words. Its job must not start before that."""

    def __init__(self, resolver: VoiceResolver, utterance: Utterance, caller: Caller) -> None:
        assert isinstance(utterance.spec, Speak)
        self._spec = utterance.spec
        self._resolver = resolver
        self._utterance = utterance
        self._caller = caller
        self._lock = Lock()
        self._chosen = False

    def choose(self) -> bool:
        """Choose the voice if the text now allows it. True once the job may start."""
        text = self._utterance.text
        with self._lock:
            ended = text.ended
            if not self._chosen and (language := _opening_language(text, self._spec.live)):
                self._use_voice_of(language)
                self._chosen = True
            return self._chosen or ended

    def _use_voice_of(self, language: str) -> None:
        """The first built-in voice of the language. If it has none, the default stays."""
        voices = self._resolver.engine.voices
        if name := next((voice.name for voice in voices if voice.language == language), None):
            voice = self._resolver.built_in(name, self._caller)
            self._utterance.spec = replace(self._spec, voice=voice)
