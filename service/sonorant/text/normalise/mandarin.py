"""Mandarin: numbers, dates, times, money, units and symbols as Chinese characters."""

import unicodedata

import regex

from sonorant.text.normalise.english.numbers import NUMBER
from sonorant.text.normalise.rules import (
    MINUS,
    PHONE,
    RANGE,
    STOPWATCH,
    SUBTRACTION,
    TIMES,
    Match,
    address_rule,
    any_of,
    is_code,
    rule,
    say_groups,
    symbol_rules,
)

_DIGITS = "零一二三四五六七八九"
_PLACES = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
_CURRENCIES = {
    "¥": "元", "RMB": "元", "CNY": "元", "$": "美元", "US$": "美元", "USD": "美元", "HK$": "港元",
    "€": "欧元", "EUR": "欧元", "£": "英镑", "GBP": "英镑", "₹": "卢比", "₩": "韩元",
}  # fmt: skip
_UNITS = {
    "km": "公里", "m": "米", "cm": "厘米", "mm": "毫米", "µm": "微米", "nm": "纳米",
    "m²": "平方米", "㎡": "平方米", "km²": "平方公里", "m³": "立方米", "kg": "公斤", "g": "克",
    "mg": "毫克", "t": "吨", "L": "升", "ml": "毫升", "mL": "毫升", "h": "小时", "min": "分钟",
    "s": "秒", "ms": "毫秒", "°": "度", "°C": "摄氏度",
    "℃": "摄氏度", "°F": "华氏度", "℉": "华氏度", "W": "瓦", "kW": "千瓦", "kWh": "千瓦时",
    "V": "伏", "mAh": "毫安时", "Hz": "赫兹", "kHz": "千赫", "MHz": "兆赫", "GHz": "吉赫",
    "dB": "分贝", "kcal": "千卡", "J": "焦", "kJ": "千焦", "MW": "兆瓦", "GW": "吉瓦", "kV": "千伏",
    "mV": "毫伏", "mA": "毫安", "Ω": "欧姆", "Pa": "帕", "hPa": "百帕", "kPa": "千帕",
    "MPa": "兆帕", "mmHg": "毫米汞柱", "mol": "摩尔", "mmol": "毫摩尔", "µmol": "微摩尔",
    "µg": "微克", "ng": "纳克", "dL": "分升", "dl": "分升", "IU": "国际单位", "cm²": "平方厘米",
    "cm³": "立方厘米", "ha": "公顷", "rpm": "转每分钟", "bpm": "次每分钟", "㎏": "公斤",
    "㎞": "公里", "㎝": "厘米", "㎜": "毫米", "㎎": "毫克",
}  # fmt: skip
_DIVISORS = _UNITS | {"l": "升", "d": "天"}
"""After a slash, these letters can only be units."""
_PER_UNIT = rf"(?: / (?P<per>{any_of(_DIVISORS)}) (?![A-Za-z\d]) )"
_SYMBOLS = {
    "&": "和", "@": "艾特", "%": "百分号", "+": "加", "=": "等于", "×": "乘", "÷": "除以",
    "±": "正负", "≈": "约等于", "≠": "不等于", "<": "小于", ">": "大于", "≤": "小于等于",
    "≥": "大于等于", "<=": "小于等于", ">=": "大于等于", "→": "到", "->": "到", "°": "度",
    "√": "根号", "∞": "无穷大", "²": "的平方", "³": "的立方", "π": "派", "＜": "小于", "＞": "大于",
    "≦": "小于等于", "≧": "大于等于", "⩽": "小于等于", "⩾": "大于等于", "℃": "摄氏度",
}  # fmt: skip
_ADDRESS_MARKS = {
    ".": "点", "/": "斜杠", "@": "艾特", "-": "杠", "_": "下划线", ":": "冒号", "?": "问号",
    "=": "等于", "&": "和", "#": "井号", "+": "加", "%": "百分号", "~": "波浪号",
}  # fmt: skip
_COUNTED = (
    "(?:[个只本张条件位名次天周岁种家台辆块元杯瓶份双对套把支根片颗棵场部首篇封间座人倍斤米吨克秒点"
    "百千万亿遍句页碗头匹架個隻張條週歲種輛塊雙對顆場間噸點萬億頁頭]"
    "|年(?![级級])|小[时時]|分[钟鐘]|公[里斤]|星期|[美欧歐]元)"
)
"""Measure words, before which 2 is 两."""
_DIALLED = """(?: 电话|手机|号码|拨打|致电|热线|验证码|邮编|编号|尾号|房间号?
                | 電話|手機|號碼|撥打|致電|熱線|驗證碼|編號|尾號|房間號? ) [是为為：:]? [ ]?"""
_SERVICE = r"(?: 1[12]\d | 911 | 999 | 1[02]\d{3} | 9[56]\d{3} ) (?![\d%]|[.,]\d)"
"""The short numbers of emergency services and help lines."""


def _digits(text: str) -> str:
    return "".join(_DIGITS[int(digit)] for digit in text)


def _dialled(text: str) -> str:
    return _digits(text).replace("一", "幺")


def _by_places(value: int) -> str:
    for place, name in _PLACES:
        if value >= place:
            count, rest = divmod(value, place)
            head = "两" if count == 2 and place >= 1000 else _by_places(count)
            gap = "零" if rest < place // 10 else ""
            return head + name + (gap + _by_places(rest) if rest else "")
    return _DIGITS[value]


def _cardinal(value: int) -> str:
    return regex.sub("^一十", "十", _by_places(value))


def _number(text: str) -> str:
    whole, _, decimals = text.replace(",", "").partition(".")
    said = _digits(whole) if is_code(whole) else _cardinal(int(whole or 0))
    return f"{said}点{_digits(decimals)}" if decimals else said


def _count(text: str) -> str:
    return "两" if text == "2" else _number(text)


def _say_time(match: Match) -> str:
    hour, minute, second = (int(part or 0) for part in match.groups())
    said = _count(str(hour)) + "点"
    if minute or second:
        said += "零" * (0 < minute < 10) + _cardinal(minute) + "分"
    return said + (_cardinal(second) + "秒" if second else "")


def _say_stopwatch(match: Match) -> str:
    parts = ((int(match["hour"] or 0), "小时"), (int(match["minute"]), "分"))
    said = "".join(_count(str(value)) + unit for value, unit in parts if value)
    return said + _number(f"{int(match['second'])}.{match['decimals']}") + "秒"


def _say_money(match: Match) -> str:
    amount = regex.sub(r"\.0+$|(?<=\.\d)0$", "", match["amount"]) or "0"
    return _count(amount) + (match["scale"] or "") + _CURRENCIES[match["currency"]]


def _say_measure(match: Match) -> str:
    return _count(match["amount"]) + _UNITS[match["unit"]] + _say_per(match)


def _say_per(match: Match) -> str:
    return "".join("每" + _DIVISORS[unit] for unit in match.captures("per"))


def _say_share(match: Match) -> str:
    name = "百分之" if match["sign"] == "%" else "千分之"
    return "到".join(name + _number(part) for part in match.captures("amount"))


def _say_fraction(match: Match) -> str:
    numerator, denominator = regex.split("[/⁄]", unicodedata.normalize("NFKC", match[0]))
    return f"{_number(denominator)}分之{_number(numerator)}"


def _say_phone(match: Match) -> str:
    return "加" * match[0].startswith("+") + say_groups(match[0], _dialled, "，")


RULES = [
    address_rule(_ADDRESS_MARKS, _digits),
    rule(SUBTRACTION, "减"),
    rule(RANGE + r"| (?<=\d[ ]?[年月日号點號点℃]) [-–—~] (?=\d)", "到"),
    rule(rf"{MINUS} (?={NUMBER}[ ]?(?:°|℃|度|摄氏))", "零下"),
    rule(MINUS, "负"),
    rule(TIMES, "乘"),
    rule(
        r"(\d{4}) ([-/.]) (1[0-2]|0?[1-9]) \2 (3[01]|[12]\d|0?[1-9]) (?!\d)",
        lambda m: f"{_digits(m[1])}年{_cardinal(int(m[3]))}月{_cardinal(int(m[4]))}日",
    ),
    rule(r"(?:1\d|20)\d\d (?=(?:[-–—~至到]\d{4})?[ ]?[年届屆])", lambda m: _digits(m[0])),
    rule(r"0(\d) (?=[月日号点时號點時])", lambda m: _digits(m[1])),
    rule(STOPWATCH, _say_stopwatch),
    rule(r"(2[0-4]|[01]?\d) [:：] ([0-5]\d) (?:[:：]([0-5]\d))? (?!\d) 分?", _say_time),
    rule(r"(?<=\d) [:：] (?=\d)", "比"),
    rule(
        r"(1[3-9]\d) (\d{4}) (\d{4}) (?!\d)",
        lambda m: say_groups(" ".join(m.groups()), _dialled, "，"),
    ),
    rule(rf"{PHONE} | 0\d{{2,3}}-\d{{7,8}} | \d++(?:-\d++){{2,}}", _say_phone),
    rule(rf"(?<={_DIALLED}) \d{{3,}}", lambda m: _dialled(m[0])),
    rule(
        rf"""(?<=[打拨撥叫][了通过過]?[ ]?) {_SERVICE} (?![ ]?(?:{_COUNTED}|[分字下多]))
           | {_SERVICE} (?=[ ]?(?:[报報火]警|急救|[电電][话話]|[热熱][线線]|客服))""",
        lambda m: _dialled(m[0]),
    ),
    rule(r"\d++(?:\.\d++){2,}", lambda m: "点".join(map(_number, m[0].split(".")))),
    rule(
        rf"""(?P<currency>{any_of(_CURRENCIES)}) [ ]? (?P<amount>{NUMBER})
             (?P<scale>[万亿萬億]+)? 元?""",
        _say_money,
    ),
    rule(rf"(?:(?P<amount>{NUMBER})[-–~])? (?P<amount>{NUMBER}) [ ]? (?P<sign>[%‰])", _say_share),
    # A blood pressure is not a fraction.
    rule(
        r"(?<=血[压壓]\D{0,4}) \d+/ (?=\d) | \d+/ (?=\d+[ ]?(?:mmHg|毫米))",
        lambda m: _number(m[0][:-1]) + "比",
    ),
    rule(r"\d{1,4} / \d{1,4} (?![\d/]) | [¼-¾⅐-⅞]", _say_fraction),
    rule(
        rf"(?P<amount>{NUMBER}) [ ]? (?P<unit>{any_of(_UNITS)}) (?![A-Za-z\d]) {_PER_UNIT}*",
        _say_measure,
    ),
    rule(rf"(?<=\p{{Han}}) {_PER_UNIT}+", _say_per),
    rule(rf"(?<![第\d.A-Za-z][ ]?) 2 (?=[ ]?{_COUNTED})", "两"),
    rule(r"(?<=[A-Za-z]) \d{3,}", lambda m: _digits(m[0])),
    rule(NUMBER, lambda m: _number(m[0])),
    rule(r"(?<=[\d元米里克升次转轉]|\d[ ]?[A-Za-z]{1,4}) / (?=\p{Han})", "每"),
    rule(rf"{any_of(_SYMBOLS)} (?=\d)", lambda m: _SYMBOLS[m[0]]),
    *symbol_rules(_SYMBOLS),
]
