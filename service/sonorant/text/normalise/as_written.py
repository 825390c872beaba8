"""The languages whose text stays as written, with only its markup taken out.

In these a number changes with case, gender or the thing counted, and the models that speak them
read digits in context.
"""

from num2words import num2words

from sonorant.text.characters import WIDE_MARKS
from sonorant.text.normalise import japanese
from sonorant.text.normalise.rules import MARKUP_RULES, rule

_COUNT = r"(?<!\S|[\d\p{Sc}][ ]) (?:[2-9]|[1-9]\d|[1-9](?!01)\d\d) (?=[ ]\p{L}{3})"
"""From 2 to 999, before a word: no year, no ordinal, and no final 1, which would inflect."""
_UNCHANGED = [
    *MARKUP_RULES,
    rule(r"(?i:https?)://", ""),
    rule(
        rf"[^\s|<>&\p{{Han}}\p{{Hiragana}}\p{{Katakana}}{WIDE_MARKS}]+ | [<>&{WIDE_MARKS}]",
        lambda m: m[0],
    ),
]
RULES = {
    **dict.fromkeys(("ko", "ru", "ar", "pl"), _UNCHANGED),
    "ja": [*japanese.RULES, *_UNCHANGED],
    "nl": [rule(_COUNT, lambda m: str(num2words(int(m[0]), lang="nl"))), *_UNCHANGED],
}
