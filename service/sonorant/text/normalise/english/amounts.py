"""Money, measures and lengths of time."""

import regex

from sonorant.text.normalise.english.numbers import (
    FRACTION,
    FUNCTION_WORD,
    NUMBER,
    cardinal,
    fraction,
    number,
    with_article,
)
from sonorant.text.normalise.rules import Match, Rule, any_of, any_word, rule
from sonorant.text.normalise.tables import ENGLISH

_CURRENCIES: dict[str, list[str]] = ENGLISH["currencies"]
_SCALES: dict[str, str] = ENGLISH["scales"]
_UNITS: dict[str, str] = ENGLISH["units"]
_SPELT_UNITS = "cup teaspoon tablespoon pound ounce inch mile pint quart gallon acre hour stick"
"""After a fraction these need "of a", as the short forms do."""
_TIME_UNITS = {"d": "day~", "h": "hour~", "m": "minute~", "s": "second~"}
_PERIODS = "second minute hour day night week month year person serving"
_DIVISORS = _UNITS | {"d": "day"} | {word: word for word in _PERIODS.split()}
_POWERS = {"²": "square ", "2": "square ", "³": "cubic ", "3": "cubic ", None: ""}

WORDS = frozenset({*_CURRENCIES, *_UNITS})

_CURRENCY = f"(?P<currency>{any_of(_CURRENCIES)})"
_SCALE = rf"(?: (?P<scale>{any_of(_SCALES)} | [ ](?i:thousand|[mb]illion|trillion)) \b )?"
_ARTICLE = r"\b[Aa]n?[ ] (?: [\d.]+ \S{0,2} [ ]? [x×–-] [ ]? )?"
"""With the first number of a size or a range, as in "a 9x13 in pan"."""
_QUANTITY = rf"""(?=[\d.¼-¾⅐-⅞]) (?P<article>(?<={_ARTICLE}))? (?<!\p{{L}}(?<!\dx))
                 (?: {FRACTION} | (?P<amount>{NUMBER}) )"""
_UNIT_END = r"(?![\p{L}\d'’&])"
_OUTSIDE_QUOTES = r"""(?<! (?:^|[ (=]) ["“] [^"”]* )"""

_DETERMINER = regex.compile(
    rf"""(?rx) (?: {any_word("a an the its his their our my your")}
                 | (?<!{any_word("it that there here what he she who")}) ['’]s ) [ ]"""
)
_NOUN = regex.compile(rf"(?x) - \p{{L}} | [ ] (?!{FUNCTION_WORD}) \p{{L}}")
_PRICED_THING = regex.compile(
    " " + any_word("deal bill fee fine loan grant budget contract prize investment gift discount")
)


def _inflect(name: str, *, one: bool) -> str:
    singular, _, plural = name.partition("|")
    return singular.replace("~", "") if one else plural or singular.replace("~", "s")


def _count(amount: str, name: str) -> str:
    return f"{number(amount)} {_inflect(name, one=amount == '1')}"


def _describes_a_noun(price: Match) -> bool:
    """As in "a $5 bill", where the currency stays singular."""
    text, (start, end) = price.string, price.span()
    determined = _DETERMINER.match(text, 0, start) and _NOUN.match(text, end)
    return bool(determined or _PRICED_THING.match(text, end))


def _say_money(match: Match) -> str:
    major, minor = _CURRENCIES[match["currency"]]
    if _describes_a_noun(match):
        major, minor = _inflect(major, one=True), _inflect(minor, one=True)
    amount, scale, low = match["amount"], match["scale"], match.groupdict().get("low")
    whole, _, cents = amount.partition(".")
    if scale:
        said = f"{number(amount)} {_SCALES.get(scale, scale.lower())} {_inflect(major, one=False)}"
    elif len(cents) != 2 or not minor:
        said = _count(amount, major)
    elif not int(cents):
        said = _count(whole or "0", major)
    elif not whole.strip("0"):
        said = _count(str(int(cents)), minor)
    elif int(cents) < 10:
        said = f"{_count(whole, major)} and {_count(cents[1], minor)}"
    else:
        said = f"{_count(whole, major)} {cardinal(int(cents))}"
    return f"{number(low)} to {said}" if low else said


def _say_measure(match: Match, name: str) -> str:
    """A match of `_QUANTITY`, and its unit. "A 5 km run" and "5-kg bags" keep the singular."""
    describes = match["article"] is not None or match.groupdict().get("gap") == "-"
    if amount := match["amount"]:
        return f"{number(amount)} {_inflect(name, one=describes or amount == '1')}"
    said = fraction(match["part"], match["whole"])
    if match["whole"]:
        return f"{said} {_inflect(name, one=describes)}"
    unit = _inflect(name, one=True)
    if describes:
        return f"{said.removeprefix('one ')} {unit}"
    if said == "one half":
        return f"half {with_article(unit)}"
    return f"{said.replace('one quarter', 'a quarter')} of {with_article(unit)}"


def _say_unit(match: Match) -> str:
    name = _UNITS.get(match["unit"], match["unit"])
    power = _POWERS[match["power"]]
    return _say_measure(match, power + name.replace("|", f"|{power}"))


def _unit_in_context(pattern: str, name: str) -> Rule:
    """A letter or a mark that is a unit only in some places."""
    return rule(f"{_QUANTITY} (?:{pattern})", lambda m: _say_measure(m, name))


def _say_rate(match: Match) -> str:
    unit = _inflect(_DIVISORS[match["unit"]], one=True)
    if match["power"] and unit == "second":
        return " per second squared"
    return f" per {_POWERS[match['power']]}{unit}"


def _say_duration(match: Match) -> str:
    parts = zip(match.captures("amount"), match.captures("unit"), strict=True)
    return " ".join(_count(str(int(amount)), _TIME_UNITS[unit]) for amount, unit in parts)


_MONEY = [
    rule(
        rf"""{_CURRENCY} [ ]? (?: (?P<low>[\d,]{{1,12}}(?:\.\d)?) [-–] (?P=currency)? )?
             (?P<amount>{NUMBER}) {_SCALE}""",
        _say_money,
    ),
    rule(rf"(?P<amount>{NUMBER}) {_SCALE} [ ]? {_CURRENCY} (?![ ]?\d|\w)", _say_money),
    # Shillings and pence: £4 10s., 2s. 6d.
    _unit_in_context(
        r"(?<=(?:£[ ]?\d+|\d[ ]pounds),?[ ]\d\d?) s\b | s\. (?=,|[ ]?\d\d?d\b)", "shilling~"
    ),
    _unit_in_context(r"(?<=\d[sd]\..*) d\b", "penny|pence"),
    _unit_in_context(r"(?<=(?<![\d.,])[1-9]\d?) p\b", "penny|pence"),
]
_COUNTED_IN_MILLIONS = any_word("people users customers subscribers viewers views copies years")
_DIMENSION = r"(?: [x×][ ]?\d | (?:long|wide|tall|high|deep|thick)\b )"
_MEASURES = [
    rule(
        r"""(?<![\w.]) (?= \d+d[ ]?\d+h | \d+h[ ]?\d+m | \d+m[ ]?\d+s )
            (?: [ ]? (?P<amount>\d{1,3}) (?P<unit>[dhms]) ){2,4} \b""",
        _say_duration,
    ),
    _unit_in_context(r"m (?=[ ](?:ago|later|left|remaining)\b)", "minute~"),
    _unit_in_context(rf"m (?=[ ]{_COUNTED_IN_MILLIONS})", "million"),
    rule(
        r"""([1-8]) ['’′] [ ]? (1[01]|\d) (?:["”″]|''|(?![\w.]))""",
        lambda m: f"{number(m[1])} foot {number(m[2])}",
    ),
    _unit_in_context(rf"""(?<!\d{{3}}) {_OUTSIDE_QUOTES} ["”] (?![^\Wx])""", "inch|inches"),
    _unit_in_context(rf"in\b | [ ]in (?=\)|\.[ ]\p{{Ll}}|[ ]{_DIMENSION})", "inch|inches"),
    _unit_in_context(r"[ ]c (?=\.?[ ]\p{Ll}{3})", "cup~"),
    _unit_in_context(rf"['’] (?=[ ]?{_DIMENSION})", "foot|feet"),
    _unit_in_context(r"(?<=\b\d{2,3}(?:\.\d)?) [ ]? F (?![\w'’]|[-.]\w)", _UNITS["°F"]),
    _unit_in_context(r"(?<=\b\d{2,3}(?:\.\d)?) [ ]? C (?![\w'’+\#]|[-.]\w)", _UNITS["°C"]),
    rule(
        rf"""{_QUANTITY} (?P<gap>[ -])?
             (?P<unit> {any_of(_UNITS)} | (?(part){any_of(_SPELT_UNITS.split())}|(*FAIL)) )
             (?P<power> [²³] | (?<=m|ft)[23] )? {_UNIT_END}""",
        _say_unit,
    ),
    rule(
        rf"(?<!\p{{L}}) ({NUMBER}) (k|M|bn|(?<=\.\d+)[KB]) \b",
        lambda m: f"{number(m[1])} {_SCALES[m[2]]}",
    ),
    rule(
        rf"""(?=\p{{L}}{{2}}) (?: (?<=(?:illion|thousand|hundred)[ ]) | (?<!\w) (?=..[²³]) )
             (?P<unit>{any_of(_UNITS)}) (?P<power>[²³])? {_UNIT_END}""",
        lambda m: _POWERS[m["power"]] + _inflect(_UNITS[m["unit"]], one=False),
    ),
]
_RATES = [
    rule(
        rf"""/ (?<= [\d¼-¾] [^ ]{{0,12}} (?:[ ][^ ]{{1,16}})? / )
             (?P<unit>{any_of(_DIVISORS)}) (?P<power>[²³23])? {_UNIT_END}""",
        _say_rate,
    ),
    rule(r"/ (?<=\d[ ]?\p{L}{1,3}/) (?=\d+[ ]?(?:h|hrs?|m[lL]|g)\b)", " per "),
    rule(r"/ (?<=\p{Sc}[\d.,]+[kKM]?[ ]?/) (?=[ ]?\p{Ll})", " per "),
]
RULES = [*_MONEY, *_MEASURES, *_RATES]
