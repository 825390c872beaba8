"""Money and measures in English."""

from sonorant.text.normalise.english_numbers import NUMBER, cardinal, number
from sonorant.text.normalise.rules import Match, Rule, any_of, rule

# In a name, `|` divides an irregular singular from its plural, and `~` marks where the "s" goes.
_CURRENCIES = {
    "$": ("dollar~", "cent~"), "US$": ("US dollar~", "cent~"), "USD": ("US dollar~", "cent~"),
    "A$": ("Australian dollar~", "cent~"), "AUD": ("Australian dollar~", "cent~"),
    "C$": ("Canadian dollar~", "cent~"), "CAD": ("Canadian dollar~", "cent~"),
    "€": ("euro~", "cent~"), "EUR": ("euro~", "cent~"),
    "£": ("pound~", "penny|pence"), "GBP": ("pound~", "penny|pence"),
    "¥": ("yen", ""), "JPY": ("yen", ""), "CNY": ("yuan", ""), "RMB": ("yuan", ""),
    "₹": ("rupee~", "paisa|paise"), "INR": ("rupee~", "paisa|paise"),
    "Rs": ("rupee~", "paisa|paise"), "Rs.": ("rupee~", "paisa|paise"),
    "R$": ("real|reais", "centavo~"), "CHF": ("Swiss franc~", ""), "₩": ("won", ""),
    "₽": ("ruble~", ""), "₿": ("bitcoin", ""),
}  # fmt: skip
_SCALES = {
    "k": "thousand", "K": "thousand", "m": "million", "M": "million", "mn": "million",
    "b": "billion", "B": "billion", "bn": "billion", "T": "trillion", "tn": "trillion",
}  # fmt: skip
_UNITS = {
    "km": "kilometer~", "m": "meter~", "cm": "centimeter~", "mm": "millimeter~",
    "µm": "micrometer~", "nm": "nanometer~", "mi": "mile~", "yd": "yard~", "ft": "foot|feet",
    "sq ft": "square foot|square feet", "′": "foot|feet", "″": "inch|inches",
    "kg": "kilogram~", "g": "gram~", "mg": "milligram~", "µg": "microgram~", "mcg": "microgram~",
    "lb": "pound~", "lbs": "pound~", "oz": "ounce~", "fl oz": "fluid ounce~", "gal": "gallon~",
    "L": "liter~", "l": "liter~", "ml": "milliliter~", "mL": "milliliter~", "dL": "deciliter~",
    "tsp": "teaspoon~", "tbsp": "tablespoon~", "kcal": "kilocalorie~", "cal": "calorie~",
    "h": "hour~", "hr": "hour~", "hrs": "hour~", "min": "minute~", "mins": "minute~",
    "s": "second~", "sec": "second~", "secs": "second~", "ms": "millisecond~",
    "µs": "microsecond~", "ns": "nanosecond~", "yr": "year~", "yrs": "year~",
    "mph": "mile~ per hour", "kph": "kilometer~ per hour", "mpg": "mile~ per gallon",
    "rpm": "revolution~ per minute", "bpm": "beat~ per minute", "fps": "frame~ per second",
    "°": "degree~", "°C": "degree~ Celsius", "℃": "degree~ Celsius", "° C": "degree~ Celsius",
    "°F": "degree~ Fahrenheit", "℉": "degree~ Fahrenheit", "° F": "degree~ Fahrenheit",
    "KB": "kilobyte~", "kB": "kilobyte~", "MB": "megabyte~", "GB": "gigabyte~", "TB": "terabyte~",
    "KiB": "kibibyte~", "MiB": "mebibyte~", "GiB": "gibibyte~", "px": "pixel~",
    "kbps": "kilobit~ per second", "Mbps": "megabit~ per second", "Gbps": "gigabit~ per second",
    "Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz", "dB": "decibel~",
    "W": "watt~", "kW": "kilowatt~", "MW": "megawatt~", "GW": "gigawatt~", "Wh": "watt hour~",
    "kWh": "kilowatt hour~", "V": "volt~", "kV": "kilovolt~", "mA": "milliamp~", "Ω": "ohm~",
    "mAh": "milliamp hour~", "kPa": "kilopascal~", "hPa": "hectopascal~", "hp": "horsepower",
    "㎡": "square meter~", "%": "percent", "‰": "per mille", "¢": "cent~",
}  # fmt: skip
_PERIODS = {"mo": "month", "wk": "week"} | {
    word: word
    for word in ("second", "minute", "hour", "day", "night", "week", "month", "year", "person")
}
_POWERS = {"²": "square ", "³": "cubic ", None: ""}

_CURRENCY = f"(?P<currency>{any_of(_CURRENCIES)})"
_SCALE = rf"(?: (?P<scale>{any_of(_SCALES)} | [ ](?:thousand|[mb]illion|trillion)) \b )?"
_PER = rf"(?: / (?P<per>{any_of([*_PERIODS, *_UNITS])}) (?!\p{{L}}) )?"


def amount_rules() -> list[Rule]:
    return [
        rule(
            rf"""{_CURRENCY} [ ]? (?: (?P<low>{NUMBER}) [-–] (?P=currency)? )? (?P<amount>{NUMBER})
                 {_SCALE} {_PER}""",
            _say_money,
        ),
        rule(rf"(?P<amount>{NUMBER}) {_SCALE} [ ]? {_CURRENCY} (?![ ]?\d|\w) {_PER}", _say_money),
        rule(
            r"""([1-8]) ['’′] [ ]? (1[01]|\d) (?:["”″]|'')""",
            lambda m: f"{number(m[1])} foot {number(m[2])}",
        ),
        rule(
            rf"""(?P<article>(?<=\b[Aa]n?[ ]))? (?<!\p{{L}}) (?P<amount>{NUMBER}) (?P<gap>[ -])?
                 (?P<unit>{any_of(_UNITS)}) (?P<power>[²³])? (?![\p{{L}}\d'’]) {_PER}""",
            _say_measure,
        ),
        rule(
            rf"(?<!\p{{L}}) ({NUMBER}) (k|M|bn|(?<=\.\d+)[KB]) \b",
            lambda m: f"{number(m[1])} {_SCALES[m[2]]}",
        ),
        rule(
            rf"(?<=(?:\d/\d|[¼-¾⅐-⅞])[ ]) ({any_of(_UNITS)}) (?![\w'’])",
            lambda m: _inflect(_UNITS[m[1]], one=True),
        ),
    ]


def _inflect(name: str, *, one: bool) -> str:
    singular, _, plural = name.partition("|")
    return singular.replace("~", "") if one else plural or singular.replace("~", "s")


def _count(amount: str, name: str) -> str:
    return f"{number(amount)} {_inflect(name, one=amount == '1')}"


def _say_per(match: Match) -> str:
    per = match["per"]
    return f" per {_PERIODS.get(per) or _inflect(_UNITS[per], one=True)}" if per else ""


def _say_money(match: Match) -> str:
    major, minor = _CURRENCIES[match["currency"]]
    amount, scale, low = match["amount"], match["scale"], match.groupdict().get("low")
    whole, _, cents = amount.partition(".")
    if scale:
        said = f"{number(amount)} {_SCALES.get(scale, scale)} {_inflect(major, one=False)}"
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
    return (f"{number(low)} to " if low else "") + said + _say_per(match)


def _say_measure(match: Match) -> str:
    # "A 5 km run" and "5-kg bags" keep the singular.
    one = match["amount"] == "1" or match["article"] is not None or match["gap"] == "-"
    unit = _POWERS[match["power"]] + _inflect(_UNITS[match["unit"]], one=one)
    return f"{number(match['amount'])} {unit}{_say_per(match)}"
