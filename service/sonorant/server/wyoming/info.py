"""The answer to `describe`: the voices and the languages that Home Assistant may choose from."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from wyoming.info import AsrModel, AsrProgram, Attribution, Info, TtsProgram, TtsVoice

from sonorant.api.translation import listed_voices, spoken_languages
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.text.languages import closest_language
from sonorant.voices.ids import readable
from sonorant.voices.names import native_voice
from sonorant_client.schema import ListedVoice

_PROGRAM = "Sonorant"
# Written out because the library that has this table takes seconds to import.
_WHISPER_LANGUAGES = """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi
    hr ht hu hy id is it ja jv ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn
    no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi
    yi yo zh zh-CN zh-HK zh-TW
"""


def describe(service: Synthesizer, asr_model: str) -> Info:
    tts = TtsProgram(
        **_artifact(_PROGRAM, ", ".join(model.name for model in service.models)),
        voices=list(_voices(service)),
        supports_synthesize_streaming=True,
    )
    name = PurePath(asr_model).name
    languages = ["en"] if name.endswith(".en") else _WHISPER_LANGUAGES.split()
    whisper = AsrModel(**_artifact(name, name), languages=languages)
    return Info(tts=[tts], asr=[AsrProgram(**_artifact(_PROGRAM, name), models=[whisper])])


def _voices(service: Synthesizer) -> Iterator[TtsVoice]:
    """Home Assistant offers only languages that have a voice, and sends no language with a text.

    So each language has a default voice and all the stored ones, and a voice that is listed under
    a language other than its own has that in its name, as in `wren/de`. No id has a slash.
    """
    built_in, spoken = service.voices.built_in(), spoken_languages(service)
    voices = listed_voices(service, service.voices.stored())
    for language in spoken:
        default = native_voice(built_in, language) or next(iter(built_in), None)
        for voice in voices:
            own = closest_language(voice.language or spoken[0], spoken)
            is_default = default is not None and voice.id == default.name
            if language == own or is_default or voice.kind == "stored":
                name = voice.id if language == own else f"{voice.id}/{language}"
                artifact = _artifact(readable(name), readable(_label(voice, is_default)))
                yield TtsVoice(**artifact, languages=[_with_region(language)])


def _label(voice: ListedVoice, is_default: bool) -> str:
    """Home Assistant shows these sorted, and picks the first. The space does not show."""
    label = voice.name.strip() if voice.kind == "stored" else f"{voice.id}: {voice.description}"
    return f" {label} (default)" if is_default else label


def _with_region(tag: str) -> str:
    """`en-gb` as Home Assistant writes it: `en-GB`."""
    language, dash, region = tag.partition("-")
    return language + dash + region.upper()


def _artifact(name: str, description: str) -> dict[str, Any]:
    """The fields that every program, model and voice has."""
    return {
        "name": name,
        "description": description,
        "attribution": Attribution(name=_PROGRAM, url=""),
        "installed": True,
        "version": None,
    }
