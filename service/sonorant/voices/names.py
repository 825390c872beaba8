"""What a voice's name means: a stored voice, one of the engine's, or a mix of those."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches

from sonorant.engines.catalogue import Model
from sonorant.engines.interface import NamedVoice
from sonorant.errors import InvalidInput, SonorantError, TooLarge, UnknownVoice
from sonorant.text.languages import closest_language
from sonorant.voices.ids import MAX_ID_BYTES, caseless, quoted
from sonorant.voices.store import StoredVoice, VoiceStore

MAX_MIX_PARTS = 16

_SEPARATOR = re.compile("[+,]")
_WEIGHTED = re.compile(r"(?P<name>.+)\( *(?P<weight>-?(?:\d{1,9}(?:\.\d*)?|\.\d+)) *\)", re.ASCII)

Single = StoredVoice | str
"""A stored voice, or the name of a built-in or stock voice."""


@dataclass(frozen=True)
class Mix:
    parts: tuple[Single, ...]
    shares: tuple[float, ...]
    """Each is above zero, and they sum to one."""


def native_voice(voices: Sequence[NamedVoice], language: str) -> NamedVoice | None:
    """The first voice of that language, or else of another dialect of it."""
    natives = {voice.language: voice for voice in reversed(voices) if voice.language}
    return natives.get(closest_language(language, list(natives)) or "")


@dataclass(frozen=True)
class VoiceNames:
    """Looks names up for one model, without loading it."""

    model: Model
    store: VoiceStore
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names for built-in voices."""

    def language(self, name: str | None) -> str | None:
        """That of a built-in or stock voice, or of a mix's largest share. Else it is unknown."""
        with suppress(SonorantError):
            found = self.find(name) if name else None
            if isinstance(found, Mix):
                found = found.parts[found.shares.index(max(found.shares))]
            if isinstance(found, str):
                return next(voice.language for voice in self._listed() if voice.name == found)
        return None

    def find(self, name: str) -> Single | Mix:
        """A name is read as a mix, such as `wren(2)+heron(1)`, only if no voice has all of it."""
        if single := self._single(name):
            return single
        written = [part.strip() for part in _SEPARATOR.split(name, MAX_MIX_PARTS)]
        if len(written) > MAX_MIX_PARTS:
            raise TooLarge(f"a mix may have at most {MAX_MIX_PARTS} voices")
        if not all(0 < len(part) <= 2 * MAX_ID_BYTES for part in written):
            raise self._unknown(name, name)
        weighted = [self._weighted(part, name) for part in written]
        total = sum(weight for _, weight in weighted)
        if not total or any(weight < 0 for _, weight in weighted):
            raise InvalidInput(f"the weights in {quoted(name)} must not be negative, or all zero")
        parts, shares = zip(*((part, w / total) for part, w in weighted if w), strict=True)
        return Mix(parts, shares) if len(parts) > 1 else parts[0]

    def _weighted(self, part: str, mix: str) -> tuple[Single, float]:
        if single := self._single(part):
            return single, 1.0
        if (match := _WEIGHTED.fullmatch(part)) is None:
            raise self._unknown(part, mix)
        if single := self._single(match["name"].strip()):
            return single, float(match["weight"])
        raise self._unknown(match["name"].strip(), mix)

    def _single(self, name: str) -> Single | None:
        with suppress(UnknownVoice):
            return self.store.get(name)
        if any(voice.name == name for voice in self._listed()):
            return name
        return self._single(self.aliases[name]) if name in self.aliases else None

    def _listed(self) -> Iterator[NamedVoice]:
        yield from self.model.voices
        yield from self.model.stock_voices()

    def _unknown(self, name: str, asked: str) -> UnknownVoice:
        message = f"there is no voice {quoted(name)}"
        if name != asked:
            message += f" to mix as {quoted(asked)}"
        if nearest := self._nearest(name):
            return UnknownVoice(f"{message} (did you mean {quoted(nearest)}?)")
        return UnknownVoice(message)

    def _nearest(self, name: str) -> str | None:
        if len(name) > MAX_ID_BYTES:
            return None
        listed = [voice.name for voice in self._listed()]
        known = {caseless(each): each for each in (*listed, *self.store.ids()) if each != name}
        return next(map(known.get, get_close_matches(caseless(name), known, n=1)), None)
