"""Numbers, dates, money, symbols and addresses as a person would read them.

Each language is a list of rules. At each place in a token, the first rule that matches reads it.
"""

from collections.abc import Sequence

import regex

from sonorant.text.normalise import english, mandarin, others
from sonorant.text.normalise.rules import apply_rules

_RULES = {**english.RULES, "zh": mandarin.RULES, **others.RULES, **others.AS_WRITTEN_RULES}
_PLAIN = regex.compile(r"""[\p{Pi}"(]*[\p{L}\p{M}'’]+[\p{Pf}"),;:!?]*|[，、；：,;]""")


def needs_context(token: str, behind: str = "") -> bool:
    """Whether the words after a token can change how it is read. Live text waits for them."""
    return not _PLAIN.fullmatch(token) or english.looks_ahead(token, behind)


def keeps_stops(language: str) -> bool:
    """Whether abbreviations and ordinals stay as written, with their full stops."""
    return language in others.AS_WRITTEN_RULES


def read_aloud(behind: str, pieces: Sequence[str], language: str) -> tuple[str, int]:
    """How the first piece is said, and how many pieces that reading covers, as with `5 km`.

    `behind` is the text before it, and the other pieces are the tokens after it.
    """
    if language not in _RULES:
        return pieces[0], 1
    return apply_rules(_RULES[language], behind, pieces)
