"""Which languages and scripts a model can be asked for."""

import unicodedata
from collections.abc import Sequence

import regex

from sonorant.errors import Unsupported

_SCRIPTS = {
    "zh": ["Han"], "ja": ["Han", "Hiragana", "Katakana"], "ko": ["Hangul"],
    "hi": ["Devanagari"], "ru": ["Cyrillic"], "ar": ["Arabic"],
}  # fmt: skip
"""Every language also admits Latin letters, for names and borrowed words."""

_ALIASES = {"en-uk": "en-gb", "cmn": "zh"}
_SCRIPT_NAMES = {
    "CJK": "Chinese", "IDEOGRAPHIC": "Chinese", "HIRAGANA": "Japanese kana",
    "KATAKANA": "Japanese kana", "HALFWIDTH": "Japanese kana", "HANGUL": "Korean Hangul",
}  # fmt: skip


def resolve_language(asked: str | None, languages: Sequence[str]) -> str | None:
    """The model's tag for `en-US`, `EN` or `pt_BR`, or None when it is to be detected."""
    tag = (asked or "").strip().lower().replace("_", "-")
    if tag in ("", "auto"):
        return None
    for candidate in (tag, tag.partition("-")[0]):
        if (known := _ALIASES.get(candidate, candidate)) in languages:
            return known
    raise Unsupported(
        f"The model does not speak the language {tag[:40]!r}. It speaks {', '.join(languages)}."
    )


class ScriptCheck:
    def __init__(self, languages: Sequence[str]) -> None:
        self._languages = languages
        scripts = ["Latin", "Common", "Inherited", "Greek"]
        scripts += [script for language in languages for script in _SCRIPTS.get(language, [])]
        known = "".join(rf"\p{{Script={script}}}" for script in scripts)
        # One or two Greek letters are symbols, as in 5 μs or Δθ; three in a row are Greek.
        self._foreign = regex.compile(rf"[\p{{L}}--[{known}]]|\p{{Script=Greek}}{{3}}", regex.V1)

    def check(self, text: str) -> None:
        if not text.isascii() and (found := self._foreign.search(text)):
            letter = found[0][0]
            name = regex.split("[ -]", unicodedata.name(letter, "an unknown"))[0]
            script = _SCRIPT_NAMES.get(name, name.capitalize())
            raise Unsupported(
                f"The text has {script} letters (U+{ord(letter):04X}), which the model cannot "
                f"read. It speaks {', '.join(self._languages)}."
            )
