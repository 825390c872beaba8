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
from sonorant.text.normalise.rules import Rule

_AMBIGUOUS_WORDS = frozenset[str]().union(
    *(module.AMBIGUOUS_WORDS for module in (addresses, amounts, dates, short_forms, symbols))
)


def looks_ahead(token: str, behind: str) -> bool:
    """Whether a token that is only a word has a rule that depends on the words after it."""
    word = token.lstrip('"“‘(')
    return word in _AMBIGUOUS_WORDS or roman.looks_ahead(word, behind)


def _rules(*, british: bool) -> list[Rule]:
    """The first rule that matches wins, so those that need the most evidence come first."""
    return [
        codes.WEB_ADDRESS_RULE,
        *dates.rules(day_first=british),
        *addresses.RULES,
        *codes.RULES,
        *symbols.OPERATOR_RULES,
        *amounts.RULES,
        *roman.RULES,
        *short_forms.RULES,
        *dates.YEAR_RULES,
        *codes.MODEL_NUMBER_RULES,
        *numbers.RULES,
        *symbols.RULES,
    ]


RULES = {"en": _rules(british=False), "en-gb": _rules(british=True)}
