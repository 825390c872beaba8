"""Dates, times of day and lengths of time. CLDR names the months and the weekdays."""

from functools import partial

from babel.dates import get_day_names, get_month_names

from sonorant.text.normalise.others.numbers import Numbers, text_before
from sonorant.text.normalise.rules import STOPWATCH, Match, Rule, any_of, rule

_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_YEAR = r"(?P<year> [12]\d{3} | (?<=/|\d\d\D\d\d\D)\d\d ) (?![-/.]?\d)"
_HOUR = r"(?P<hour>2[0-4]|[01]?\d)"
_MINUTE = r"(?P<minute>[0-5]\d)"
_HALF_DAY = r"(?: [ ]? (?P<half>[AaPp]) (?:\.[ ]?[Mm]\.?|[Mm]) (?!\w) )"


def date_rules(numbers: Numbers) -> list[Rule]:
    table, link = numbers.table, numbers.table.phrases["date"]
    names = [name for _, name in sorted(get_month_names(locale=numbers.locale).items())]
    short = dict(zip(table.short_months.split(), names, strict=False))
    months = {str(number): name for number, name in enumerate(names, 1)} | short

    def say(match: Match) -> str:
        day, month = int(match["day"]), match["month"]
        month = months.get(month.lower().removeprefix("0"), month)
        said, before = numbers.say(day), text_before(match)
        if day <= table.ordinal_days and not before.endswith(("'", "’")):  # As in l'1 marzo.
            said = numbers.inflect(day, table.ordinals, before, f"{day}. {month}")
        if year := match.groupdict().get("year"):
            return f"{said} {link} {month} {link} {numbers.say(int(year), table.phrases['year'])}"
        return f"{said} {link} {month}"

    gap = rf"[ ] (?:{link}[ ])?"
    patterns = (
        rf"(?P<year>\d{{4}}) ([-/.]) {_MONTH} \2 {_DAY} (?![-/.]?\d)",
        rf"{_DAY} ([-/.]) {_MONTH} \2 {_YEAR}",
        rf"{_MONTH} / {_DAY} / {_YEAR}",  # As in America, if it can be nothing else.
        # With no year it may be a fraction, so the word before it or a zero must show a date.
        rf"""(?: (?=0\d\D\d\d|\d\d\D0\d)
               | (?<={table.lists["before_date"]}[ ]) (?![1-7]/[2-8][ ](?:d|{numbers.noun})) )
             {_DAY} [{table.date_mark}] {_MONTH} (?: (?<=/\d+) | \. ) (?![\w/]|[.,]\d)""",
        rf"{_DAY} \.? {gap} (?P<month>(?i:{any_of(names)})) (?!\w)",
        rf"""{_DAY} (?:\.|er|\.?[º°])? {gap} (?P<month>(?i:{any_of(short)}))
             (?: \.? (?={gap}\d{{4}}) | \. (?=[ ,]) | (?<=de[ ]\w+) \b )""",
    )
    return [numbers.rule(rf"(?=\d) {pattern}", say) for pattern in patterns]


def weekday_rule(numbers: Numbers) -> Rule:
    """A range of their short forms: `lun-vie`, `Mo.–Fr.`"""
    short, full = (get_day_names(width, locale=numbers.locale) for width in ("abbreviated", "wide"))
    days = {short[day].lower().rstrip("."): full[day] for day in full}
    day, to = rf"\b ((?i:{any_of(days)})) \b \.?", numbers.table.signs["to"]
    return rule(f"{day} [-–] {day}", lambda m: f"{days[m[1].lower()]} {to} {days[m[2].lower()]}")


def time_rules(numbers: Numbers) -> list[Rule]:
    table = numbers.table
    hours = any_of(["h", "hs", "hrs", "hrs.", *table.phrases["hour"].split()])
    unit = rf"(?: [ ]? (?P<unit>{hours}) (?!\w) )"
    durations = (STOPWATCH, rf"(?P<hour>\d\d?) : {_MINUTE} : (?!00) (?P<second>[0-5]\d) \b {unit}?")
    times = (
        rf"{_HOUR} : {_MINUTE} (?::00)? (?!:?\d) {unit}? {_HALF_DAY}?",
        # With a point it may be a decimal, so the words around it must show a time.
        rf"""(?=\d) (?: (?<={table.lists["before_time"]}[ ] (?:[\d.,]+[ ]?[-–][ ]?)?)
                      | (?= \d\d?\.\d\d (?:[ ]?[-–][ ]?[\d.]+)? (?:{unit}|{_HALF_DAY}) ) )
             {_HOUR} [.,] {_MINUTE}
             (?: {unit} | (?![.,]?\d|[ ]?(?:[%\p{{Sc}}]|{any_of(table.units)}\b)) ) {_HALF_DAY}?""",
        rf"(?P<hour>1[0-2]|0?[1-9]) (?![ ]{table.lists['not_times']}) {_HALF_DAY}",
        rf"(?P<hour>\d{{1,3}}) [ ]? (?P<unit>h) [ ]? {_MINUTE} (?:[ ]?min)? (?!\w|[.,]\d)",
    )
    return [
        *(numbers.rule(pattern, partial(_say_duration, numbers)) for pattern in durations),
        *(numbers.rule(pattern, partial(_say_time, numbers)) for pattern in times),
    ]


def _say_time(numbers: Numbers, match: Match) -> str:
    phrases, parts = numbers.table.phrases, match.groupdict()
    hour, minute = int(match["hour"]), int(parts.get("minute") or 0)
    name = numbers.name(phrases["hour"], hour)
    # "2:00 h" may be a length of time, so a word for hours that was written is always said.
    on_the_hour = "{hour} {hours}" if parts.get("unit") else phrases["on_the_hour"]
    said = (phrases["time"] if minute else on_the_hour).format(
        hour=numbers.count(str(hour), "", f" {name}"),
        hours=name,
        minute=numbers.count(str(minute), "", phrases["minute"]),
    )
    if not parts.get("half"):
        return said
    hour = hour % 12 + 12 * (match["half"] in "Pp")
    begun = [name for start, name in numbers.table.day_parts.items() if int(start) <= hour]
    return f"{said} {begun[-1]}"


def _say_duration(numbers: Numbers, match: Match) -> str:
    parts = ((int(match[unit] or 0), f"duration-{unit}") for unit in ("hour", "minute"))
    said = [numbers.measure(value, unit, text_before(match)) for value, unit in parts if value]
    seconds = int(match["second"])
    if decimals := match.groupdict().get("decimals"):
        name = numbers.name("duration-second", 2)
        return " ".join([*said, numbers.say(seconds), numbers.decimals(decimals, ","), name])
    return " ".join([*said, numbers.measure(seconds, "duration-second")])
