"""Numbers, dates, money, symbols and addresses as a person would read them."""

from collections.abc import Sequence

import regex

from sonorant.text.normalise import as_written, english, mandarin, others
from sonorant.text.normalise.english_dates import SHORT_MONTH
from sonorant.text.normalise.rules import apply_rules

_RULES = {**english.RULES, **mandarin.RULES, **others.RULES, **as_written.RULES}
_PLAIN = regex.compile(
    rf"""[\p{{Pi}}"(]* (?!{SHORT_MONTH}$|Rs$) [\p{{L}}\p{{M}}'’]+ [\p{{Pf}}"),;:!?]*
       | [，、；：,;]""",
    regex.VERBOSE,
)


def needs_context(token: str) -> bool:
    """Whether the words after a token can change how it is read."""
    return not _PLAIN.fullmatch(token)


def keeps_stops(language: str) -> bool:
    """Whether abbreviations and ordinals stay as written, so that the model needs their stops."""
    return language in as_written.RULES


def read_aloud(behind: str, pieces: Sequence[str], language: str) -> tuple[str, int]:
    """How the first piece is said, and how many pieces that reading covers."""
    if language not in _RULES:
        return pieces[0], 1
    return apply_rules(_RULES[language], behind, pieces)
