"""Symbols, and the marks between numbers."""

from sonorant.text.normalise.rules import MINUS, RANGE, SUBTRACTION, TIMES, rule, symbol_rules

_SYMBOLS = {
    "&": "and", "@": "at", "%": "percent", "+": "plus", "=": "equals", "==": "equals",
    "×": "times", "÷": "divided by", "±": "plus or minus", "≈": "approximately",
    "≠": "is not equal to", "!=": "is not equal to", "<": "less than", ">": "greater than",
    "≤": "less than or equal to", "<=": "less than or equal to", "≥": "greater than or equal to",
    ">=": "greater than or equal to", "→": "to", "->": "to", "=>": "to", "°": "degrees",
    "√": "the square root of", "∞": "infinity", "²": "squared", "³": "cubed", "©": "copyright",
    "§": "section", "$": "dollars", "€": "euros", "£": "pounds", "¥": "yen", "₹": "rupees",
}  # fmt: skip

_IN_A_CODE = r"(?<= \p{L} (?<!\dx|\b[Qv]|\bmid|\d-inch) -? \d+ )"
"""After the digits of a name, as in x86-64 or GPT-4-32k."""


AMBIGUOUS_WORDS = frozenset({"x"})
"""Between two numbers it is a sign."""


OPERATOR_RULES = [
    rule(SUBTRACTION, " minus "),
    rule(rf"(?=-\d) {_IN_A_CODE} -", " "),
    rule(RANGE, " to "),
    # A range whose ends both have a suffix: $1.5M-$2M, 1960s-80s, 1st-3rd.
    rule(
        r"""[-–] (?<= (?<![\p{L}\d]) \d+ (?:\p{L}{1,3}|°[CF]) [ ]? . )
            (?= [ ]? \p{Sc}? [\d.,]+ (?:\p{L}{1,3}\b|°) )""",
        " to ",
    ),
    rule(MINUS, " minus "),
    rule(TIMES + r"(?=[ ]?[\d.]{1,20}[ ]?=) | (?<=\d[ ]?) \* (?=[ ]?\d)", " times "),
    rule(
        rf"""(?!x(?<=\b0x)) {TIMES} | x (?<=\d(?:["”'’]|[ ]?(?:in|ft|[cm]?m))[ ]?x) (?=[ ]?\d)""",
        " by ",
    ),
    rule(r"(?<=\d) x\b", " times"),
    rule(r"(?<=\d) : (?=\d)", " to "),
    rule(r"(?<=\d) , (?=\d)", ", "),
    rule(r"(?<=\d[ ]?) / (?=[ ]?\d)", " over "),
    rule(r"(?<=[\w)]) \^ 2 (?!\w|\.\d)", " squared"),
    rule(r"(?<=[\w)]) \^ (?=[-(]?\w)", " to the power of "),
    rule(r"\# (?=\p{L})", " hashtag "),
]
RULES = symbol_rules(_SYMBOLS)
