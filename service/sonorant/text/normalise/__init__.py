"""Numbers, dates, money, symbols and addresses as a person would read them.

Each language is a list of rules. At each place in a token, the first rule that matches reads it.
"""

from collections.abc import Sequence
from functools import cache

import regex

from sonorant.text.normalise import as_written, english
from sonorant.text.normalise.rules import Rule, apply_rules
from sonorant.text.normalise.tables import TABLES

_PLAIN = regex.compile(r"""[\p{Pi}"(]*[\p{L}\p{M}'’]+[\p{Pf}"),;:!?]*|[，、；：,;]""")


def needs_context(token: str, behind: str = "") -> bool:
    """Whether the words after a token can change how it is read. Live text waits for them."""
    return not _PLAIN.fullmatch(token) or english.looks_ahead(token, behind)


def keeps_stops(language: str) -> bool:
    """Whether abbreviations and ordinals stay as written, with their full stops."""
    return language in as_written.RULES


def read_aloud(behind: str, pieces: Sequence[str], language: str) -> tuple[str, int]:
    """How the first piece is said, and how many pieces that reading covers, as with `5 km`.

    `behind` is the text before it, and the other pieces are the tokens after it.
    """
    rules = _rules_of(language)
    return apply_rules(rules, behind, pieces) if rules else (pieces[0], 1)


@cache
def _rules_of(language: str) -> list[Rule] | None:
    """The larger sets are made at first use, so that English never waits for them or for CLDR."""
    if language == "zh":
        from sonorant.text.normalise import mandarin

        return mandarin.RULES
    if language in TABLES:
        from sonorant.text.normalise import others

        return others.rules(TABLES[language])
    return english.RULES.get(language) or as_written.RULES.get(language)
