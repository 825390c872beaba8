"""Japanese: the signs around numbers, as words.

The digits stay. Their sound depends on the counter after them, which the engine knows better.
"""

from sonorant.text.normalise.rules import MINUS, STOPWATCH, Match, any_of, rule

_NUMBER = r"\d++(?:[.,]\d++)*+"
_CURRENCIES = {"¥": "円", "$": "ドル", "€": "ユーロ", "£": "ポンド"}
_UNITS = {
    "km": "キロメートル", "m": "メートル", "cm": "センチ", "mm": "ミリ", "m²": "平方メートル",
    "㎡": "平方メートル", "kg": "キロ", "g": "グラム", "mg": "ミリグラム", "L": "リットル",
    "ml": "ミリリットル", "mL": "ミリリットル", "km/h": "キロメートル毎時", "℃": "度", "°C": "度",
    "°": "度", "W": "ワット", "kW": "キロワット", "V": "ボルト", "Hz": "ヘルツ", "MB": "メガバイト",
    "GB": "ギガバイト", "TB": "テラバイト", "kcal": "キロカロリー",
}  # fmt: skip
_OPERATORS = {"+": "プラス", "×": "かける", "÷": "わる", "=": "イコール"}


def _say_time(match: Match) -> str:
    return f"{int(match[1])}時" + (f"{int(match[2])}分" if int(match[2]) else "")


def _say_stopwatch(match: Match) -> str:
    parts = ((int(match["hour"] or 0), "時間"), (int(match["minute"]), "分"))
    said = "".join(f"{value}{unit}" for value, unit in parts if value)
    return f"{said}{int(match['second'])}.{match['decimals']}秒"


RULES = [
    rule(
        r"(\d{4}) ([-/.]) (1[0-2]|0?[1-9]) \2 (3[01]|[12]\d|0?[1-9]) (?!\d)",
        lambda m: f"{m[1]}年{int(m[3])}月{int(m[4])}日",
    ),
    rule(STOPWATCH, _say_stopwatch),
    rule(r"(2[0-4]|[01]?\d) [:：] ([0-5]\d) (?![\d:])", _say_time),
    rule(r"\d++ (?:-\d++)+", lambda m: m[0]),
    rule(r"(?<=\d\D{0,2}) [~〜–] (?=\p{Sc}?\d)", "から"),
    rule(MINUS, "マイナス"),
    rule(rf"({any_of(_CURRENCIES)}) ({_NUMBER} [万億]?) 円?", lambda m: m[2] + _CURRENCIES[m[1]]),
    rule(rf"({_NUMBER}) [ ]? ({any_of(_UNITS)}) (?![A-Za-z\d])", lambda m: m[1] + _UNITS[m[2]]),
    rule(rf"(?<=\d[ ]?) {any_of(_OPERATORS)}", lambda m: _OPERATORS[m[0]]),
    rule(rf"{_NUMBER} (?:%|[A-Za-z]*)", lambda m: m[0]),
]
