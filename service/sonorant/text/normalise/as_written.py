"""Languages whose numbers change with case, gender or the thing counted.

The models that speak them read digits in context, so only markup is taken out.
"""

from num2words import num2words

from sonorant.text.characters import WIDE_MARKS
from sonorant.text.normalise import common
from sonorant.text.normalise.rules import Rule, rule

_COUNT = r"(?<!\S|[\d\p{Sc}][ ]) (?:[2-9]|[1-9]\d|[1-9](?!01)\d\d) (?=[ ]\p{L}{3})"
"""From 2 to 999, before a word: no year, no ordinal, and no final 1, which would inflect."""
_UNCHANGED = [
    *common.markup_rules({}),
    rule(r"(?i:https?)://", ""),
    rule(
        rf"[^\s|<>&\p{{Han}}\p{{Hiragana}}\p{{Katakana}}{WIDE_MARKS}]+ | [<>&{WIDE_MARKS}]",
        lambda m: m[0],
    ),
]


def _counts_in(language: str) -> Rule:
    return rule(_COUNT, lambda m: str(num2words(int(m[0]), lang=language)))


RULES = {
    **dict.fromkeys(("ja", "ko", "ru", "ar", "pl"), _UNCHANGED),
    **{language: [_counts_in(language), *_UNCHANGED] for language in ("de", "nl")},
}
