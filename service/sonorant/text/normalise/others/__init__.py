"""One set of rules for every language that has a table. This module puts them in order."""

from collections.abc import Mapping

import regex

from sonorant.text.normalise.others import amounts, dates
from sonorant.text.normalise.others.numbers import (
    Numbers,
    bare_number_rules,
    code_rules,
    ordinal_rules,
)
from sonorant.text.normalise.rules import (
    MINUS,
    RANGE,
    SUBTRACTION,
    TIMES,
    Rule,
    address_rule,
    any_of,
    rule,
    symbol_rules,
)
from sonorant.text.normalise.tables import Table, spellings

_ORDINARY_WORD = rule(r"(?![IVXL]) \p{L}\p{Ll}* ,? (?![^ ])", lambda m: m[0])
"""Most words are these, and this saves trying every later rule on them."""
_SIGNS_BETWEEN_NUMBERS = (
    (SUBTRACTION, "minus"),
    (rf"{RANGE} | [-–] (?: (?<=\d[ ]?[h.ºª][ ]?.) (?=[ ]?\d) | (?<=[IVX].) (?=[IVX]+\b) )", "to"),
    (MINUS, "minus"),
    (TIMES, "×"),
    (r"(?<=\d) : (?=\d)", "against"),
    (r"/ (?: (?<=\d/) (?=(?:10|20|100)\b(?![/.,]\d)) | (?<=\d[.,]\d/) (?=5\b) )", "out of"),
)


def rules(table: Table) -> list[Rule]:
    """The first rule that matches wins, so those that need the most evidence come first."""
    numbers, signs = Numbers(table), table.signs
    symbols = {sign: name for sign, name in signs.items() if regex.match(r"[\p{S}@%&§‰]", sign)}
    return [
        _short_form_rule(table, {**table.titles, **table.short_forms}, r"(?!(?<=\w)[\w'’-])"),
        _ORDINARY_WORD,
        _short_form_rule(
            table, table.before_numbers, r"(?=[ ]?\d|[ ][IVXL]+\b(?!['’]|\.[ ]?\p{Lu}))"
        ),
        address_rule(signs, numbers.spelt),
        *dates.date_rules(numbers),
        dates.weekday_rule(numbers),
        *dates.time_rules(numbers),
        *code_rules(numbers),
        *(rule(pattern, f" {signs[name]} ") for pattern, name in _SIGNS_BETWEEN_NUMBERS),
        *ordinal_rules(numbers),
        *amounts.rules(numbers),
        *bare_number_rules(numbers),
        *symbol_rules(symbols),
    ]


def _short_form_rule(table: Table, short_forms: Mapping[str, str], ahead: str) -> Rule:
    """The M of `J. M. Dupont` is not one."""
    forms = spellings(short_forms)
    return rule(
        rf"""(?<! \w | \b\p{{Lu}}\.[ -]?(?=\p{{Lu}}\.) )
             (?P<prefix>{table.prefix}|) (?P<form>{any_of(forms)}) {ahead}""",
        lambda m: m["prefix"] + forms[m["form"]],
    )
