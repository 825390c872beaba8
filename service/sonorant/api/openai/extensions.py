"""The fields that the clients of Xinference and Kokoro-FastAPI add to OpenAI's speech request."""

import math
import re
from typing import Annotated, Any

from kui.wsgi import UploadFile
from pydantic import BaseModel, Field, StringConstraints, field_validator

from sonorant.api.http import context
from sonorant.api.http.bodies import check_json
from sonorant.engines.kokoro.stock_names import LANGUAGES
from sonorant.errors import Unsupported
from sonorant.synthesis.request import MAX_SPEED, MAX_VOLUME_DB, MIN_SPEED
from sonorant.synthesis.text_buffer import check_length
from sonorant.voices.ids import caseless
from sonorant_client.schema import ServeReferenceAudio, _WireModel

_NAME = r'[^\[\]<>"\n]{1,300}'
_VOICE_TAG = re.compile(rf"""(?i)(\[voice:|<voice\s+name=["'])({_NAME})?(\]|["']\s*>)""")

VoiceName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=f"^{_NAME}$")]
"""A voice or a mix that can be written in a tag."""


class XinferenceKwargs(BaseModel, use_attribute_docstrings=True):
    prompt_text: str | None = None
    """What `prompt_speech` says. If empty, the server transcribes it."""
    reference_text: str | None = None
    """The same as `prompt_text`."""
    instruct_text: str | None = None
    """The same as `instructions`."""
    reference_id: str | None = None
    """The id of a voice. It wins over `prompt_speech` and `voice`."""
    language: str | None = None
    normalize: bool = True
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    max_new_tokens: int | None = None
    chunk_length: float | None = None


class XinferenceFields(BaseModel, use_attribute_docstrings=True):
    prompt_speech: UploadFile | None = None
    """A recording of the voice to speak in, as the file of a multipart form. Wins over `voice`."""
    prompt_latent: UploadFile | None = None
    """Refused: a voice comes from a recording."""
    kwargs: XinferenceKwargs = Field(default_factory=XinferenceKwargs)
    """An object, or its JSON in a string."""

    @field_validator("kwargs", mode="before")
    @classmethod
    def _parse(cls, kwargs: Any) -> Any:
        if isinstance(kwargs, str):
            check_json(kwargs, context.settings())
            return XinferenceKwargs.model_validate_json(kwargs or "{}")
        return kwargs

    def references(self) -> list[ServeReferenceAudio]:
        if self.prompt_latent is not None:
            raise Unsupported("`prompt_latent` cannot be used: send a recording as `prompt_speech`")
        audio = b"" if self.prompt_speech is None else self.prompt_speech.read()
        text = self.kwargs.prompt_text or self.kwargs.reference_text or ""
        return [ServeReferenceAudio(audio=audio, text=text)] if audio else []


class NormalizationOptions(BaseModel):
    normalize: bool = True


class VoiceAlias(_WireModel):
    voice: VoiceName
    rate: float = Field(default=1.0, ge=MIN_SPEED, le=MAX_SPEED)
    """A factor on `speed` whenever this alias speaks."""


class KokoroFastAPIFields(BaseModel, use_attribute_docstrings=True):
    lang_code: str | None = None
    """The same as `language`, or one of Kokoro's letters: a, b, e, f, h, i, j, p or z."""
    volume_multiplier: float = Field(default=1.0, ge=0, le=100)
    """A factor on the amplitude, 0 to 100. Peaks are limited, and never clip."""
    normalization_options: NormalizationOptions = Field(default_factory=NormalizationOptions)
    """`normalize` is as in `/v1/tts`."""
    voice_aliases: dict[str, VoiceName | VoiceAlias] = {}
    """Names, in any case, that stand for a voice or a mix in `voice` and in the text's tags."""

    @field_validator("lang_code")
    @classmethod
    def _as_language_tag(cls, code: str | None) -> str | None:
        return LANGUAGES[code.lower()][0] if code and code.lower() in LANGUAGES else code

    @property
    def volume_db(self) -> float:
        factor = self.volume_multiplier
        return max(20 * math.log10(factor), -MAX_VOLUME_DB) if factor else -MAX_VOLUME_DB

    def expand_aliases(self, voice: str, text: str) -> tuple[str, str]:
        """The voice and the text with each alias replaced, and its rate written as a tag."""
        aliases = {
            caseless(name.strip()): VoiceAlias(voice=alias) if isinstance(alias, str) else alias
            for name, alias in self.voice_aliases.items()
        }
        own = aliases.get(caseless(voice))

        def expand(tag: re.Match[str]) -> str:
            opening, name, closing = tag.groups("")
            alias = aliases.get(caseless(name.strip())) if name.strip() else own
            return f"{opening}{alias.voice}{closing}[baserate:{alias.rate}]" if alias else tag[0]

        check_length(len(text), context.settings().max_text_length)  # Before it grows.
        text = _VOICE_TAG.sub(expand, text)
        opening = f"[baserate:{own.rate}]\n" if own and own.rate != 1 else ""
        return own.voice if own else voice, opening + text
