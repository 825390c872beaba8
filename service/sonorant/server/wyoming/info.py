"""The answer to `describe`: the voices and the languages that Home Assistant may choose from."""

from pathlib import PurePath
from typing import Any

from wyoming.info import AsrModel, AsrProgram, Attribution, Info, TtsProgram, TtsVoice

from sonorant.synthesis.protocol import SpeechService
from sonorant.voices.ids import readable

DEFAULT_VOICE = "<default>"
"""For a model with no built-in voices: Home Assistant needs one. No stored voice can have it."""
_PROGRAM = "Sonorant"
# Written out because the library that has this table takes seconds to import.
_WHISPER_LANGUAGES = """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi
    hr ht hu hy id is it ja jv ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn
    no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi
    yi yo zh
"""


def describe(service: SpeechService, asr_model: str) -> Info:
    """This raises until the model is ready, so that no client keeps a list without its voices."""
    tts = TtsProgram(
        **_artifact(_PROGRAM, service.model.name),
        voices=_voices(service),
        supports_synthesize_streaming=True,
    )
    name = PurePath(asr_model).name
    languages = ["en"] if name.endswith(".en") else _WHISPER_LANGUAGES.split()
    whisper = AsrModel(**_artifact(name, name), languages=languages)
    return Info(tts=[tts], asr=[AsrProgram(**_artifact(_PROGRAM, name), models=[whisper])])


def _voices(service: SpeechService) -> list[TtsVoice]:
    """Home Assistant shows a voice's description in place of its name, under its languages."""
    spoken = service.model.installed_languages
    listed: dict[str, tuple[str, tuple[str, ...]]] = {}
    for voice in service.voices.built_in():
        if voice.language in (None, *spoken):
            languages = (voice.language,) if voice.language else spoken
            listed[voice.name] = f"{voice.name}: {voice.description}", languages
    if not listed:
        listed[DEFAULT_VOICE] = "Default", spoken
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
