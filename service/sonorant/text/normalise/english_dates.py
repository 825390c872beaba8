"""Dates and times in English."""

from functools import partial

from sonorant.text.normalise.english_numbers import cardinal, decade, number, ordinal, pair, year
from sonorant.text.normalise.rules import Match, Rule, any_of, rule

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_SHORT_MONTHS = {month[:3]: month for month in _MONTHS if month != "May"} | {"Sept": "September"}
_DAYS = {
    "Mon": "Monday", "Tue": "Tuesday", "Tues": "Tuesday", "Wed": "Wednesday", "Thu": "Thursday",
    "Thur": "Thursday", "Thurs": "Thursday", "Fri": "Friday", "Sat": "Saturday", "Sun": "Sunday",
}  # fmt: skip

SHORT_MONTH = any_of(_SHORT_MONTHS)
_MONTH = rf"\b(?:{any_of(_MONTHS)}|{SHORT_MONTH}\.?)"
_DAY = r"(?P<day> 3[01] | [12]\d | 0?[1-9] ) (?:st|nd|rd|th)? (?![\w%]|[.,:]\d)"
_HALF_DAY = r"(?:[ ]? (?P<half>[AaPp]) (?:\.[Mm]\.?|[Mm]) (?!\w))"
_YEAR_CUE = rf"""(?: \b(?i:in|since|year|circa|until|before|after|born|died|early|late)[ ]
                   | {_MONTH}[ ](?:\d\d?(?:st|nd|rd|th)?,?[ ])? | \b1\d{{3}}[-–] )"""
_DECADE_CUE = r"\b(?:(?i:the|my|your|his|her|our|their|early|mid|late)|\d0s(?:,|[ ]and|[ ]or))[ -]"
_YEAR_END = r"(?!\w|[.,]\d)"


def date_rules(*, day_first: bool) -> list[Rule]:
    """`day_first` settles dates such as 03/05/2031, which can be read either way."""
    say_date = partial(_say_date, day_first=day_first)
    return [
        rule(
            r"""(?P<year>\d{4}) ([-/.]) (?P<month>1[0-2]|0?[1-9]) \2 (?P<day>3[01]|[12]\d|0?[1-9])
                (?![\d-])""",
            lambda m: say_date(int(m["month"]), int(m["day"]), m["year"]),
        ),
        rule(r"(?<=\d-\d\d) T (?=\d\d:)", " at "),
        rule(r"(?<=:\d\d) Z\b", " UTC"),
        rule(
            r"""(?=(?:1[0-2]|0?[1-9])\D | \d\d\D(?:1[0-2]|0?[1-9])\D)
                (3[01]|[12]\d|0?[1-9]) ([-/.]) (3[01]|[12]\d|0?[1-9]) \2
                ([12]\d{3} | (?<=/)\d\d) (?!\d)""",
            lambda m: say_date(*_month_and_day(int(m[1]), int(m[3]), day_first), m[4]),
        ),
        rule(
            rf"(?: (?<=\d(?:st|nd|rd|th)?[ ](?:of[ ])?) | (?=\w+\.?[ ]\d) ) ({SHORT_MONTH}) \b\.?",
            lambda m: _SHORT_MONTHS[m[1]],
        ),
        rule(rf"({any_of(_DAYS)}) \. (?=,|[ ](?:\d|{_MONTH}))", lambda m: _DAYS[m[1]]),
        rule(
            rf"(?<={_MONTH}[ ](?:\d\d?[-–])?) {_DAY}",
            lambda m: "the " * day_first + ordinal(int(m["day"])),
        ),
        rule(rf"(?P<the>(?<=\b[Tt]he[ ]))? {_DAY} (?=[ ]{_MONTH}(?!\w))", _say_day_of),
        rule(
            rf"""(?P<hour>2[0-4]|[01]?\d) : (?P<minute>[0-5]\d) (?::(?P<second>[0-5]\d))? (?!\d)
                 {_HALF_DAY}?""",
            _say_time,
        ),
        rule(rf"(?P<hour>1[0-2]|0?[1-9]) (?:\.(?P<minute>[0-5]\d))? {_HALF_DAY}", _say_time),
        rule(r"(?<=\d[ ]?[AaPp]\.?[Mm]\.?[ ]?) [-–] (?=[ ]?\d)", " to "),
        rule(
            rf"(?: ['’] | (?<={_DECADE_CUE}) | (?=\d{{4}}) ) ([12]\d\d0|[1-9]0) ['’]?s\b",
            lambda m: decade(m[1]),
        ),
    ]


def year_rules() -> list[Rule]:
    """These come after money and units, which claim their own four-digit numbers."""
    return [
        rule(
            rf"""(?: (?:1[7-9]|20)\d\d | (?<={_YEAR_CUE}) [12]\d{{3}}
                   | 1\d{{3}} (?=[ ](?:AD|BCE?|CE)\b|[-–]1\d\d[1-9]\b) ) {_YEAR_END}""",
            lambda m: year(int(m[0])),
        )
    ]


def _month_and_day(first: int, second: int, day_first: bool) -> tuple[int, int]:
    return (second, first) if first > 12 or (day_first and second <= 12) else (first, second)


def _say_date(month: int, day: int, year_text: str, *, day_first: bool) -> str:
    name = _MONTHS[month - 1]
    date = f"the {ordinal(day)} of {name}" if day_first else f"{name} {ordinal(day)}"
    return f"{date}, {year(int(year_text)) if len(year_text) == 4 else pair(int(year_text))}"


def _say_day_of(match: Match) -> str:
    return f"{'the ' * (match['the'] is None)}{ordinal(int(match['day']))} of"


def _say_time(match: Match) -> str:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = int(match.groupdict().get("second") or 0)
    parts = [cardinal(hour)]
    if minute:
        parts.append(pair(minute))
    elif not match["half"]:
        parts.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if second:
        parts.append(f"and {number(str(second))} second{'s' * (second != 1)}")
    if match["half"]:
        parts.append(f"{match['half'].upper()} M")
    return " ".join(parts)
