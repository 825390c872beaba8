"""The voices of one request: which models know them, their languages, and who speaks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sonorant.engines.catalogue import Model
from sonorant.errors import SonorantError
from sonorant.scheduling.caller import Caller
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.names import Mix, Single, VoiceNames, native_voice
from sonorant.voices.resolver import Choice, Voice, VoiceResolver
from sonorant.voices.store import Recording


@dataclass(frozen=True)
class _NamesFoundOnce(VoiceNames):
    _found: dict[str, Single | Mix] = field(default_factory=dict)

    def find(self, name: str) -> Single | Mix:
        if name not in self._found:
            self._found[name] = super().find(name)
        return self._found[name]


class Casting:
    """It keeps none of the request's audio, since a live utterance may last a conversation."""

    def __init__(self, request: SpeechRequest, resolver: VoiceResolver) -> None:
        self._request = replace(request, references=())
        self._resolver = resolver
        self._choice = Choice(request.refine, request.seed is not None, request.session)
        self._names: dict[str, VoiceNames] = {}

    def names(self, model: Model) -> VoiceNames:
        new = _NamesFoundOnce(model, self._resolver.store, self._request.aliases)
        return self._names.setdefault(model.name, new)

    def those_with_the_voice(self, models: Sequence[Model]) -> Sequence[Model]:
        """A stock name is one model's alone. If none has the name, the first says so later."""
        found = []
        for model in models if self._request.voice_id and models[1:] else ():
            with suppress(SonorantError):
                self.names(model).find(self._request.voice_id or "")
                found.append(model)
        return found or models

    def language(self, model: Model, name: str | None) -> str | None:
        """That of a voice that a tag names, or for None of the request's own."""
        return self.names(model).language(name or self._request.voice_id)

    def own(
        self, model: Model, references: tuple[Recording, ...], language: str, caller: Caller
    ) -> Voice:
        """The named voice, else that of the references, else a built-in one of the language."""
        request, resolver, choice = self._request, self._resolver, self._choice
        if request.voice_id:
            return resolver.by_name(self.names(model), request.voice_id, caller, choice)
        is_designed = "voice design" in model.capabilities and request.instructions.strip()
        if references or is_designed or not model.voices:
            return resolver.by_references(model, references, caller, choice)
        named = native_voice(model.voices, language) or model.voices[0]
        voice = resolver.resolve(model, named.name, caller, choice)
        if language and named.language and not native_voice([named], language):
            warning = (
                f"there is no built-in voice for the language {language!r}, so {named.name} "
                f"({named.description}) speaks it with an accent: clone a native speaker"
            )
            return replace(voice, warnings=(warning,))
        return voice

    def tagged(self, model: Model, name: str, caller: Caller) -> Voice:
        """Only the request's own voice is waited for."""
        choice = replace(self._choice, refine=None) if self._choice.refine else self._choice
        return self._resolver.by_name(self.names(model), name, caller, choice)
