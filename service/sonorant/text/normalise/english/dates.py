"""Dates, times of day, years and decades."""

from functools import partial

from sonorant.text.normalise.english.numbers import (
    FUNCTION_WORD,
    NUMBER_END,
    SIMPLE_FRACTION,
    cardinal,
    number,
    ordinal,
    pair,
    plural,
    year,
)
from sonorant.text.normalise.rules import STOPWATCH, Match, Rule, any_of, any_word, rule

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SHORT_MONTHS = {month[:3]: month for month in _MONTHS if month != "May"} | {"Sept": "September"}
_SHORT_MONTHS |= {short.upper(): month for short, month in _SHORT_MONTHS.items()}
_SHORT_WEEKDAYS = {day[:3]: day for day in _WEEKDAYS} | {
    "Tues": "Tuesday", "Weds": "Wednesday", "Thur": "Thursday", "Thurs": "Thursday",
}  # fmt: skip
_SHORT_NAMES = _SHORT_MONTHS | _SHORT_WEEKDAYS
_MONTH_NUMBERS = {month[:3].lower(): index for index, month in enumerate(_MONTHS, 1)}

WORDS = frozenset(_SHORT_NAMES)
_AMBIGUOUS = {"Jan", "Mar", "Jun", "Mon", "Wed", "Sat", "Sun", *filter(str.isupper, _SHORT_MONTHS)}
"""These are also names or words, so they are expanded only beside the rest of a date."""

_MONTH_NAMES = [*_MONTHS, *map(str.upper, _MONTHS), *_SHORT_MONTHS]
_MONTH = rf"(?: \b{any_of(_MONTH_NAMES)}\b \.? )"
_WEEKDAY = rf"(?: \b{any_of([*_WEEKDAYS, *_SHORT_WEEKDAYS])}\b \.? )"
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_DAY_NUMBER = r"(?:3[01]|[12]\d|0?[1-9])"
_DAY = rf"(?P<day>{_DAY_NUMBER}) (?:st|nd|rd|th)? (?![\w%]|[.,:]\d)"
_DAY_AND_MONTH = rf"""(?={_MONTH_NUMBER}\D | \d\d\D{_MONTH_NUMBER}\b)
                      (?P<first>{_DAY_NUMBER}) (?P<mark>[-/.]) (?P<second>{_DAY_NUMBER})"""
"""In either order."""
_LISTED = r"(?: [ ]?[-–/&][ ]? | ,[ ] | ,?[ ](?:to|through|thru|and|or)[ ] )"
_HALF_DAY = r"(?:[ ]? (?P<half>[AaPp]) (?:\.[ ]?[Mm]\.?|[Mm]) (?!\w))"

_BEFORE_A_DATE = any_word(
    """on due until till since dated date starting ends effective born today_is date_is deadline_is
    birthday_is scheduled_for booked_for moved_to"""
)
_BEFORE_A_DATE_OR_FRACTION = any_word("by from before after through")
_ARITHMETIC = any_word("multiply multiplied divide divided subtract subtracted")
_BEFORE_AN_EXPIRY = any_word("expires expired expiry expiration exp exp. thru")
_AFTER_A_FRACTION = any_word(
    "of cup cups tsp tbsp teaspoon tablespoon inch mile pound lb oz acre scale time power tank"
)
_BEFORE_A_YEAR = any_word(
    "in since year circa c. ca. until till before after born died early late mid AD A.D."
)
_BEFORE_A_YEAR_OR_AMOUNT = any_word("of by from to around between and")
_AMOUNT_OF = any_word("total sum average maximum minimum population score cost price rate limit")
_COUNTED = any_word(
    """people men soldiers calories words pages steps points miles feet meters metres kilometers
    pounds dollars hours years times items units tokens characters square"""
)
_ERA = r"(?:AD|BCE?|CE|A\.D|B\.C)\b"
_BEFORE_A_DECADE = any_word("the my your his her our their early mid late low high lower upper")


def rules(*, day_first: bool) -> list[Rule]:
    """`day_first` settles dates such as 03/05/2031, which can be read either way."""
    say_date = partial(_say_date, day_first=day_first)
    dates = [
        rule(
            rf"""(?P<year>\d{{4}}) ([-/.]) (?P<month>{_MONTH_NUMBER}) \2 (?P<day>{_DAY_NUMBER})
                 (?![\d-])""",
            say_date,
        ),
        rule(rf"{_DAY_AND_MONTH} (?P=mark) (?P<year>[12]\d{{3}}|(?<=/)\d\d) (?!\d)", say_date),
        rule(
            rf"""(?: (?P<month>{_MONTH}) - (?P<day>{_DAY_NUMBER})
                   | (?P<day>{_DAY_NUMBER}) - (?P<month>{_MONTH}) )
                 (?: - (?P<year>\d{{4}}|\d\d) )? {NUMBER_END}""",
            say_date,
        ),
        # "December twenty-six" is right for a card, where 26 is the year, and clear for a day.
        rule(
            rf"""({_MONTH_NUMBER}) /
                 ( (?:19|20)\d\d | (?<={_BEFORE_AN_EXPIRY}(?:[ ](?:date|on|in))?:?[ ]\d+/) [2-9]\d )
                 (?![\w/]) (?<!\b1/2000)""",
            lambda m: f"{_MONTHS[int(m[1]) - 1]} {year(m[2])}",
        ),
        # With no year it may be a fraction, so the words before it or its form must show a date.
        rule(
            rf"""(?=\d\d?/) (?!24/7|9/11)
                 (?: (?<=(?:{_BEFORE_A_DATE}|{_BEFORE_AN_EXPIRY}|{_WEEKDAY})[,:]?[ ])
                   | (?<={_BEFORE_A_DATE_OR_FRACTION}[ ] | \d/\d\d?(?:[ ]to[ ]|[ ]?[-–][ ]?))
                     (?<!{_ARITHMETIC}.*) (?!{SIMPLE_FRACTION})
                   | (?=0\d/\d\d | \d\d/0\d | [\d/]+[ ]at[ ]\d) )
                 {_DAY_AND_MONTH} (?![\w/]|[.,]\d|[ -]{_AFTER_A_FRACTION})""",
            say_date,
        ),
        # The day in "March 5-7", and then in "5-7 March".
        rule(
            rf"(?=\d) (?<={_MONTH}[ ](?:\d\d?[ ]?[-–][ ]?)?) {_DAY}",
            lambda m: "the " * day_first + ordinal(int(m["day"])),
        ),
        rule(
            rf"""(?P<the>(?<=\b[Tt]he[ ]))? {_DAY}
                 (?= (?P<until>[-–]\d\d?(?:st|nd|rd|th)?)? [ ]{_MONTH} )""",
            _say_day,
        ),
    ]
    return [*dates, *_NAME_RULES, *_TIME_RULES, *_DECADE_RULES]


def _say_date(match: Match, *, day_first: bool) -> str:
    parts = match.groupdict()
    if "first" in parts:
        month, day = int(match["first"]), int(match["second"])
        if month > 12 or (day_first and day <= 12):
            month, day = day, month
    else:
        month = _MONTH_NUMBERS.get(match["month"][:3].lower()) or int(match["month"])
        day = int(match["day"])
    name = _MONTHS[month - 1]
    date = f"the {ordinal(day)} of {name}" if day_first else f"{name} {ordinal(day)}"
    if written := parts.get("year"):
        return f"{date}, {year(written) if len(written) == 4 else pair(int(written))}"
    return date


def _say_day(match: Match) -> str:
    said = "the " * (match["the"] is None) + ordinal(int(match["day"]))
    return said if match["until"] else f"{said} of"


def _say_time(match: Match) -> str:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = match.groupdict().get("second") or "0"
    parts = [cardinal(hour)]
    if minute:
        parts.append(pair(minute))
    elif not match["half"]:
        parts.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if float(second):
        parts.append(f"and {_count(second, 'second')}")
    if match["half"]:
        parts.append(f"{match['half'].upper()} M")
    return " ".join(parts)


def _count(amount: str, unit: str) -> str:
    amount = amount.removeprefix("0") if amount[1:2].isdigit() else amount
    return f"{number(amount)} {unit}{'s' * (amount != '1')}"


def _say_stopwatch(match: Match) -> str:
    parts = [_count(match[unit], unit) for unit in ("hour", "minute") if int(match[unit] or 0)]
    return " ".join([*parts, _count(f"{match['second']}.{match['decimals']}", "second")])


def _short_name(pattern: str) -> Rule:
    return rule(rf"\b {pattern} (?:\.|(?!['’]))", lambda m: _SHORT_NAMES[m["name"]])


_NAME_RULES = [
    _short_name(rf"(?P<name>{any_of(sorted(_SHORT_NAMES.keys() - _AMBIGUOUS))}) \b"),
    _short_name(
        rf"""(?P<name>{any_of(_SHORT_MONTHS)}) \b
             (?: (?= \.?[ ]\d | \.?{_LISTED}{_MONTH} )
               | (?<= (?:\d(?:st|nd|rd|th)?[ ](?:of[ ])?|{_MONTH}{_LISTED}|\b[Ii]n[ ]) \w+ ) )"""
    ),
    _short_name(
        rf"""(?P<name>{any_of(_SHORT_WEEKDAYS)}) \b (?<!\b(?i:the|our)[ ]Sun)
             (?: (?= \.?[,:]?[ ](?:\d|{_MONTH}) | \.?{_LISTED}{_WEEKDAY} | \., )
               | (?<= (?:{_WEEKDAY}{_LISTED}|\bon[ ]) \w+ ) (?![ ]\p{{Lu}}) )"""
    ),
    rule(rf"[-–] (?<=(?:{_MONTH}|{_WEEKDAY})[ ]?.) (?=[ ]?(?:{_MONTH}|{_WEEKDAY}))", " to "),
    rule(rf"[-–] (?<={_MONTH}[ ]\d\d?[ ]?.) (?=[ ]?{_MONTH})", " to "),
]
_TIME_RULES = [
    rule(r"T (?<=\d-\d\dT) (?=\d\d:)", " at "),
    rule(r"0(\d)00 (?=[ ]?(?:hours|hrs)\b)", lambda m: f"oh {number(m[1])} hundred"),
    rule(rf"(?<!\d-\d\d[T ]) (?![\d:]+,) {STOPWATCH}", _say_stopwatch),
    rule(
        r"(?<![T\d][ ]?) 00: (\d\d) : (\d\d) (?![\dZ])",
        lambda m: f"{_count(m[1], 'minute')} {_count(m[2], 'second')}",
    ),
    rule(r"Z\b (?<=:[\d.]+Z)", " UTC"),
    rule(
        rf"""(?P<hour>2[0-4]|[01]?\d) : (?P<minute>[0-5]\d) (?::(?P<second>[0-5]\d(?:\.\d+)?))?
             (?!\d) (?<!\bratio[ ]of[ ][\d:]+) (?![ ](?:ratio|scale|odds|dilution)\b)
             {_HALF_DAY}?""",
        _say_time,
    ),
    rule(rf"(?P<hour>1[0-2]|0?[1-9]) (?:\.(?P<minute>[0-5]\d))? {_HALF_DAY}", _say_time),
    rule(r"[-–] (?<=\d[ ]?[AaPp]\.?[Mm]\.?[ ]?.) (?=[ ]?\d)", " to "),
]
_DECADE_RULES = [
    # Plurals that look like decades or seconds: 1s and 0s, 100s of them.
    rule(r"([01]) s[ ]and[ ] ([01]) s\b", lambda m: f"{number(m[1])}s and {number(m[2])}s"),
    rule(r"(10{1,3}) s (?=[ ]of\b)", lambda m: plural(number(m[1]).removeprefix("one "))),
    rule(
        rf"""(?=['’\d])
             (?: ['’] | (?=\d{{4}}|\d0s[ ](?:music|style|movie|rock|pop|fashion))
               | (?<={_BEFORE_A_DECADE}[ -] | \d0['’]?s{_LISTED}) )
             ([12]\d\d0|[1-9]0) ['’]?s\b""",
        lambda m: plural(year(m[1])),
    ),
]

_YEARS = (
    r"(?:1[7-9]|20)\d\d",
    # Other numbers need a sign: in 1066; May 1, 1215; 1564-1616, at either end.
    rf"(?<=(?:{_BEFORE_A_YEAR}|{_MONTH}(?:[ ]\d\d?(?:st|nd|rd|th)?)?,?)[ -]) [12]\d{{3}}",
    r"(?<=\b1\d{3}[ ]?[-–][ ]?) [12]\d{3} | 1\d{3} (?=[ ]?[-–][ ]?1\d\d[1-9]\b)",
    # The fire of 1666, but not a total of 1666 or a crowd of 1666 fans.
    rf"""(?<= (?<!{_AMOUNT_OF}[ ]) {_BEFORE_A_YEAR_OR_AMOUNT}[ ] | \( ) 1\d{{3}}
         (?![ ](?!{FUNCTION_WORD})\p{{L}} | [ ](?:to|and)[ ]\d+[ ]{_COUNTED})""",
    r"(?<=\b[Tt]he[ ]) 1\d\d[1-9] (?![ ]\p{Ll}+s\b)",  # The 1666 fire.
    r"(?<=^[ ]?) 1\d{3} (?=:|[ ][-–—])",  # An entry in a timeline.
    rf"(?<=\bA\.?D\.?[ ]) [1-9]\d\d | [1-9]\d{{2,3}} (?=(?:[-–]\d+)?[ ]{_ERA})",
)
YEAR_RULES = [
    rule(rf"(?=\d) (?:{'|'.join(_YEARS)}) {NUMBER_END} (?![ ]{_COUNTED})", lambda m: year(m[0])),
    rule(r"0\d\b (?<=(?:\b[12]\d{3}[-–]|[ ]['’])..)", lambda m: pair(int(m[0]))),  # 2005-06, '09
]
"""They come after money and units, which claim their own four-digit numbers."""
