"""Abbreviations and the words that they stand for."""

from sonorant.text.normalise.english.numbers import number
from sonorant.text.normalise.rules import any_of, rule
from sonorant.text.normalise.tables import ENGLISH

_ANYWHERE: dict[str, str] = ENGLISH["short_forms"]
_BEFORE_NUMBERS: dict[str, str] = ENGLISH["before_numbers"]
_AFTER_ORDINALS = {"ed": "edition", "fl": "floor"}

WORDS = frozenset({*_ANYWHERE, *_BEFORE_NUMBERS})

RULES = [
    rule(
        rf"({any_of(_BEFORE_NUMBERS)}) (?= [ ]?[\p{{Sc}}\#]?\d | (?<=\.)[ ][IVX]+\b(?!['’]) )",
        lambda m: _BEFORE_NUMBERS[m[1]],
    ),
    rule(rf"(?<!\w) ({any_of(_ANYWHERE)}) (?![\w'’]|/\w)", lambda m: _ANYWHERE[m[1]]),
    rule(r"(?<=\d(?:st|nd|rd|th)[ ]) (ed|[Ff]l) \.", lambda m: _AFTER_ORDINALS[m[1].lower()]),
    rule(r"q (\d\d?) h\b", lambda m: f"every {number(m[1])} hour{'s' * (m[1] != '1')}"),
    rule(r"St\b\.? (?=[ ]\p{Lu}) | ST\. (?=[ ]\p{Lu})", "Saint"),
    rule(r"St\.", "Street"),
    rule(r"v\. (?<=\p{Lu}[\w.]+[ ]v\.) (?=[ ]\p{Lu})", "versus"),
    rule(r"(?:\p{Lu}\.){2,}", lambda m: m[0].replace(".", " ").strip()),
]
