"""Symbols, and the marks between numbers."""

import unicodedata

from sonorant.text.normalise.english.numbers import number
from sonorant.text.normalise.rules import (
    MINUS,
    RANGE,
    SUBTRACTION,
    TIMES,
    Match,
    rule,
    symbol_rules,
)
from sonorant.text.normalise.tables import ENGLISH

_SYMBOLS: dict[str, str] = ENGLISH["signs"]

_POWERS = {"2": "squared", "3": "cubed"}

WORDS = frozenset({"x"})
"""Between two numbers it is a sign."""

_IN_A_NAME = r"(?<= \p{L} (?<!\dx|\b[Qv]|\bmid) -? \d+ )"
"""After the digits of a name, as in x86-64 or GPT-4-32k."""
_VARIABLE = r"(?<![\p{L}'’]) [b-z] (?![\p{L}'’])"


def _say_power(match: Match) -> str:
    exponent = unicodedata.normalize("NFKC", match["exponent"])
    said = "minus " * bool(match["minus"]) + number(exponent)
    named = None if match["minus"] else _POWERS.get(exponent)
    return f" {named or 'to the power of ' + said}"


def _say_charge(match: Match) -> str:
    """Of an ion, as in Ca²⁺."""
    size = number(unicodedata.normalize("NFKC", match[1]))
    return f" {size} {'plus' if match[2] == '⁺' else 'minus'}"


_FORMULAS = [
    rule(SUBTRACTION, " minus "),
    rule(
        rf"""- (?: (?<=(?:{_VARIABLE}|\^\d|[²³])[ ]-) (?=[ ](?:[\d(]|{_VARIABLE}))
                 | (?<=\({_VARIABLE}-) (?=\d+\)) | (?<=\b[ijkn]-) (?=[12]\b)
                 | (?<=\b(?:UTC|GMT)-) (?=\d) )""",
        " minus ",
    ),
    # In algebra these letters are variables, and not "thousand", "meters" or "times".
    rule(
        r"(\d{1,3}) ([kmx]) \b (?: (?=[ ]?[+^²³][ ]?\w|[ ]=) | (?<=[+][ ]\w+|[-=][ ]\d+x) )",
        lambda m: f"{number(m[1])} {m[2].upper()}",
    ),
    rule(r"\^ (?<=[\w)]\^) (?P<minus>-)? (?P<exponent>\d++) (?!\.\d)", _say_power),
    rule(r"\^ (?<=[\w)]\^) (?=[-(]?\w)", " to the power of "),
    rule(r"([²³]?) ([⁺⁻]) (?<=\p{L}[²³]?.) (?![⁰¹²³⁴-⁹])", _say_charge),
    rule(r"(?<=[\d)]|\b\p{L}) (?P<minus>⁻)? (?P<exponent>[⁰¹²³⁴-⁹]+)", _say_power),
]
_RANGES = [
    rule(rf"(?=-\d) {_IN_A_NAME} -", " "),
    rule(RANGE, " to "),
    # Both ends have a suffix: $1.5M-$2M, 1960s-80s, 1st-3rd.
    rule(
        r"""[-–] (?<= (?<![\p{L}\d]) \d+ (?:\p{L}{1,3}|°[CF]) [ ]? . )
            (?= [ ]? \p{Sc}? [\d.,]+ (?:\p{L}{1,3}\b|°) )""",
        " to ",
    ),
    rule(r"[-–] (?<=\d(?:th|s)?[ ]?.) (?=[ ]?(?i:present|early|mid|late)\b)", " to "),
]
OPERATOR_RULES = [
    *_FORMULAS,
    *_RANGES,
    rule(MINUS, " minus "),
    rule(TIMES + r"(?=[ ]?[\d.]{1,20}[ ]?[=^]) | (?<=\d[ ]?) \* (?=[ ]?\d)", " times "),
    rule(
        rf"""(?!x(?<=\b0x)) {TIMES} | (?<=\d) × (?=\d++(?<!×10)(?![ ]?=))
           | [x×] (?<=\d(?:["”'’]|[ ]?(?:in|ft|[cm]?m))[ ]?.) (?=[ ]?\d)""",
        " by ",
    ),
    rule(r"(?<=\d) x\b", " times"),
    rule(r"(?<=\d) : (?=\d)", " to "),
    rule(r"(?<=\d) , (?=\d)", ", "),
    rule(r"(?<=\d[ ]?) / (?=[ ]?\d)", " over "),
    rule(r"\. (?: (?<=\d\.)(?=\p{L}\b(?!\.\p{L})) | (?<=\b\p{Lu}\.)(?=\d) )", " dot "),  # 3.x, M.2
    rule(r"""> (?<=\p{L}{2}["”]?[ ]>) (?=[ ]["“]?\p{Lu}\p{Ll})""", ","),  # Settings > General
    rule(r"\# (?=\d*\p{L}{2}|\p{L})", " hashtag "),
]
RULES = symbol_rules(_SYMBOLS)
