"""English. Each module reads one kind of thing; this one puts their rules in order."""

from sonorant.text.normalise.english import (
    addresses,
    amounts,
    codes,
    dates,
    numbers,
    roman,
    short_forms,
    symbols,
)
from sonorant.text.normalise.rules import Rule, any_of, rule

_KNOWN_WORDS = frozenset(
    word
    for module in (addresses, amounts, dates, roman, short_forms, symbols)
    for word in module.WORDS
    if word.isalpha()
)
"""The words that some rule may change. A module lists its own in `WORDS`."""
_ORDINARY_WORD = rule(
    rf"(?!{any_of(_KNOWN_WORDS)}\b) (?:[A-Za-z][a-z]+|a) ,? (?![^ ])", lambda m: m[0]
)
"""Most words are these, and this saves trying every other rule on them."""


def looks_ahead(token: str, behind: str) -> bool:
    """Whether a token that is only a word has a rule that depends on the words after it."""
    word = token.lstrip('"“‘(')
    if word.rstrip(",:") in dates.WORDS:  # Sat, Jan 4
        return True
    return word in _KNOWN_WORDS or roman.looks_ahead(word, behind)


def _rules(*, british: bool) -> list[Rule]:
    """The first rule that matches wins, so those that need the most evidence come first."""
    return [
        _ORDINARY_WORD,
        codes.WEB_ADDRESS_RULE,
        *dates.rules(day_first=british),
        *addresses.RULES,
        *codes.RULES,
        *symbols.OPERATOR_RULES,
        *amounts.RULES,
        *codes.LABELLED_NUMBER_RULES,
        *roman.RULES,
        *short_forms.RULES,
        *dates.YEAR_RULES,
        *codes.MODEL_NUMBER_RULES,
        *numbers.RULES,
        *symbols.RULES,
    ]


RULES = {"en": _rules(british=False), "en-gb": _rules(british=True)}
