"""The answer to `describe`: the voices and the languages that Home Assistant may choose from."""

from pathlib import PurePath
from typing import Any

from wyoming.info import AsrModel, AsrProgram, Attribution, Info, TtsProgram, TtsVoice

from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.voices.ids import readable

_PROGRAM = "Sonorant"
# Written out because the library that has this table takes seconds to import.
_WHISPER_LANGUAGES = """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi
    hr ht hu hy id is it ja jv ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn
    no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi
    yi yo zh
"""


def describe(service: Synthesizer, asr_model: str) -> Info:
    tts = TtsProgram(
        **_artifact(_PROGRAM, ", ".join(model.name for model in service.models)),
        voices=_voices(service),
        supports_synthesize_streaming=True,
    )
    name = PurePath(asr_model).name
    languages = ["en"] if name.endswith(".en") else _WHISPER_LANGUAGES.split()
    whisper = AsrModel(**_artifact(name, name), languages=languages)
    return Info(tts=[tts], asr=[AsrProgram(**_artifact(_PROGRAM, name), models=[whisper])])


def _voices(service: Synthesizer) -> list[TtsVoice]:
    """Home Assistant shows a voice's description in place of its name, under its languages."""
    spoken = tuple(dict.fromkeys(t for model in service.models for t in model.installed_languages))
    listed: dict[str, tuple[str, tuple[str, ...]]] = {}
    built_in = service.voices.built_in()
    # The default voice speaks the languages that have no voice, or nobody could choose them.
    left_over = tuple(tag for tag in spoken if all(voice.language != tag for voice in built_in))
    for voice in built_in:
        own = (voice.language,) if voice.language in spoken else ()
        if languages := own + (left_over if voice is built_in[0] or not voice.language else ()):
            listed[voice.name] = f"{voice.name}: {voice.description}", languages
    for stored in service.voices.stored():
        listed[readable(stored.id)] = readable(stored.details.title or stored.id), spoken
    return [
        TtsVoice(**_artifact(name, description), languages=list(map(_with_region, languages)))
        for name, (description, languages) in listed.items()
    ]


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
