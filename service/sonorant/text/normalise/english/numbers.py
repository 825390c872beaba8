"""The ways to say a number, and the rules for one that its context does not explain."""

import unicodedata

import regex
from num2words import num2words

from sonorant.text.normalise.rules import any_word, is_code, rule

_GROUPED = r"(?: \d{1,3}(?:,\d{3})+ | \d\d?(?:,\d\d){1,3},\d{3} ) (?!\d)"
"""In thousands, or as in India: 1,50,000."""
NUMBER = rf"(?> (?:{_GROUPED}|\d+) (?:\.\d+)? | (?<![\w.])\.\d+ )"
NUMBER_END = r"(?!\w|[.,]\d)"
SIMPLE_FRACTION = r"(?: [1-9][/⁄](?:[2-9]|1[02]|100) | [1-6]?\d[/⁄](?:16|32|64) ) (?![\d/]|\.\d)"
FRACTION = rf"""(?<!/) (?: (?P<whole>\d{{1,3}}) (?:[ -]|[ ]and[ ]|(?!\d)) )?
                (?P<part> [¼-¾⅐-⅞] | (?!(?P<same>\d+)/(?P=same)\b) {SIMPLE_FRACTION} )"""
"""With any whole number before it. `fraction` says a match."""
FUNCTION_WORD = any_word(
    """a an the and or but nor so as at by for from in into of off on per to with than that which
    who when while if until after before is are was were has had have will would can could he she
    it we they you I there this each more less"""
)
"""A number before one of these does not count it or describe it."""

_MOST_COMMAS = 11
"""A long number with commas is an amount, up to the decillions."""
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def cardinal(value: int) -> str:
    return str(num2words(value)).replace(",", "").replace(" and ", " ")


def ordinal(value: int) -> str:
    return str(num2words(value, to="ordinal")).replace(",", "").replace(" and ", " ")


def digits(text: str) -> str:
    return " ".join(_DIGITS[int(digit)] for digit in text)


def number(text: str) -> str:
    """Anything that `NUMBER` matches."""
    whole, _, decimals = text.replace(",", "").partition(".")
    counted = whole and (not is_code(whole) or 1 < text.count(",") <= _MOST_COMMAS)
    said = cardinal(int(whole)) if counted else digits(whole)
    return f"{said} point {digits(decimals)}".strip() if decimals else said


def short_number(text: str) -> str:
    """Digits inside a name or an address: a number while it is short, then one by one."""
    return number(text) if len(text) <= 2 else digits(text)


def pair(value: int) -> str:
    """The second half of a time or a year: `oh five`, `forty`."""
    return f"oh {cardinal(value)}" if value < 10 else cardinal(value)


def in_pairs(text: str) -> str:
    """The number of a room, a house or a flight: `four oh four`, `twelve hundred`."""
    if len(text) not in (3, 4) or is_code(text):
        return short_number(text)
    if int(text) % 1000 == 0:
        return number(text)
    hundreds, rest = divmod(int(text), 100)
    return f"{cardinal(hundreds)} {pair(rest) if rest else 'hundred'}"


def year(text: str) -> str:
    return number(text) if 2000 < int(text) < 2010 else in_pairs(text)


def plural(said: str) -> str:
    """Of a number in words: `eighties`, `sixes`."""
    return regex.sub("y$", "ie", said) + ("es" if said.endswith("x") else "s")


def fraction(part: str, whole: str | None = None) -> str:
    numerator, denominator = map(int, regex.split("[/⁄]", unicodedata.normalize("NFKC", part)))
    name = {2: "half", 4: "quarter"}.get(denominator) or ordinal(denominator).removeprefix("one ")
    if numerator != 1:
        said = f"{cardinal(numerator)} {'halves' if denominator == 2 else name + 's'}"
    else:
        said = with_article(name) if whole else f"one {name}"
    return f"{number(whole)} and {said}" if whole else said


def with_article(noun: str) -> str:
    return f"{'an' if noun.startswith(('a', 'e', 'i', 'o', 'hour')) else 'a'} {noun}"


_ORDINAL_ENDING = r"(?i:st|nd|rd|th)"
_SCORED = any_word("rated rating score scored scores grade gave_it give_it")

RULES = [
    rule(
        rf"""(?=\d) (?: (?<={_SCORED}(?:[ ](?:of|is|an?)|:)?[ ]) | (?=[\d./]+[ ]stars)
                      | (?=(?:\d\.\d/5|\d\.\d/10|(?:[2-9]|10)/10)(?![\w/]|\.\d|[ ]of\b)) )
             ({NUMBER}) / (\d+)""",
        lambda m: f"{number(m[1])} out of {number(m[2])}",
    ),
    rule(rf"{FRACTION} (?:{_ORDINAL_ENDING}s?\b)?", lambda m: fraction(m["part"], m["whole"])),
    rule(
        rf"(\d{{1,3}}(?:,\d{{3}}){{1,3}}|\d{{1,12}}) {_ORDINAL_ENDING} (s?) \b",
        lambda m: ordinal(int(m[1].replace(",", ""))) + m[2],
    ),
    rule(
        rf"(?<!\w) ({NUMBER}) [eE] ([-+]?) (\d{{1,3}}) \b",
        lambda m: f"{number(m[1])} times ten to the {'minus ' * (m[2] == '-')}{number(m[3])}",
    ),
    rule(r"(\d[69]) ers\b", lambda m: number(m[1]).removesuffix("e") + "ers"),  # The 49ers.
    rule(r"\d{7,}+ (?<!000) (?!\.\d)", lambda m: digits(m[0])),
    rule(NUMBER, lambda m: number(m[0])),
]
