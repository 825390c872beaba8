"""Numbers as English words."""

import regex
from num2words import num2words

from sonorant.text.normalise.common import LONGEST_NUMBER

NUMBER = r"(?> (?:\d{1,3}(?:,\d{3})+(?!\d)|\d+) (?:\.\d+)? | (?<![\w.])\.\d+ )"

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
    is_code = len(whole) > LONGEST_NUMBER or (len(whole) > 1 and int(whole[0]) == 0)
    said = digits(whole) if is_code or not whole else cardinal(int(whole))
    return f"{said} point {digits(decimals)}".strip() if decimals else said


def short_number(text: str) -> str:
    """Digits inside a name or an address: a number while it is short, then one by one."""
    return number(text) if len(text) <= 2 else digits(text)


def pair(value: int) -> str:
    """The second half of a time or a year: `oh five`, `forty`."""
    return f"oh {cardinal(value)}" if value < 10 else cardinal(value)


def year(value: int) -> str:
    century, rest = divmod(value, 100)
    if century < 10 or (century % 10 == 0 and rest < 10):
        return cardinal(value)
    return f"{cardinal(century)} {pair(rest) if rest else 'hundred'}"


def decade(text: str) -> str:
    return regex.sub("y$", "ie", year(int(text))) + "s"


def fraction(numerator: int, denominator: int) -> str:
    name = {2: "half", 4: "quarter"}.get(denominator) or ordinal(denominator).removeprefix("one ")
    if numerator != 1:
        name = "halves" if denominator == 2 else f"{name}s"
    return f"{cardinal(numerator)} {name}"
