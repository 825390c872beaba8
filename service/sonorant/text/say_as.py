"""Putting into words a text whose kind the markup gave: SSML's `say-as` and `sub`, and TeX."""

import calendar

import regex
from num2words import num2words

from sonorant.text.characters import has_speech
from sonorant.text.normalise import read_aloud

_SPELT = ("characters", "spell-out", "verbatim", "letters", "digits", "number_digit")
_WHOLE_NUMBER = regex.compile(r"[0-9]{1,12}")
_DATE_FIELDS = ("mdy", "dmy", "ymd", "md", "dm", "ym", "my")
_NUMBER_LOCALES = {"en-gb": "en", "pt": "pt_BR", "pt-pt": "pt"}
_ORDINALS = {"zh": "第{}", "ja": "第{}", "es": "{}.º", "fr": "{}e"}
"""As they are written, in the languages that num2words lacks or misspells."""


def say_as(kind: str, text: str, language: str) -> str:
    """Text of an unknown kind, or that does not fit its kind, is read like any other."""
    text = text.strip()
    number = int(text) if _WHOLE_NUMBER.fullmatch(text) else None
    if kind == "tex":
        return _say_formula(text, language)
    if kind in _SPELT:
        return _spell(text, language)
    if kind == "telephone":
        return ", ".join(_spell(group, language) for group in regex.findall(r"\+?\w+", text))
    if kind == "ordinal" and number is not None:
        return _say_ordinal(number, language)
    if kind in ("cardinal", "number") and number is not None and language.startswith("en"):
        text = f"{number:,}"  # Without its commas it could be a year or a code.
    if kind.startswith("date:"):
        text = _unambiguous_date(text, kind.removeprefix("date:"), language)
    return _say_text(text, language)


def _say_text(text: str, language: str) -> str:
    words, said, index = text.split(), [], 0
    while index < len(words):
        behind = "".join(f"{word} " for word in words[:index][-4:])
        ahead = [f" {word}" for word in words[index + 1 : index + 5]]
        spoken, count = read_aloud(behind, [words[index], *ahead], language)
        said.append(spoken)
        index += count
    return " ".join(filter(None, said))


def _spell(text: str, language: str) -> str:
    said = (each.upper() if each.isalpha() else _say_text(each, language) for each in text)
    return " ".join(filter(has_speech, said))


def _say_ordinal(number: int, language: str) -> str:
    if language in _ORDINALS:
        return _say_text(_ORDINALS[language].format(number), language)
    try:
        said: str = num2words(number, lang=_NUMBER_LOCALES.get(language, language), to="ordinal")
    except (NotImplementedError, LookupError, OverflowError):  # Not for this language or size.
        return _say_text(str(number), language)
    return said.replace(",", "")


def _unambiguous_date(text: str, order: str, language: str) -> str:
    numbers = regex.findall(r"[0-9]+", text)
    if order not in _DATE_FIELDS or len(numbers) != len(order):
        return text
    year, month, day = (dict(zip(order, numbers, strict=True)).get(key, "") for key in "ymd")
    if not 1 <= int(month) <= 12:
        return text
    if language.startswith("en"):
        return f"{calendar.month_name[int(month)]} {', '.join(filter(None, (day, year)))}"
    return f"{year}-{month:0>2}-{day:0>2}" if day and len(year) == 4 else text


_TEX_ATOM = regex.compile(
    r"""\\(?:text\w*|mathrm|operatorname) \{ (?P<words>[^{}]*) \} | \\(?:begin|end) \{\w*\*?\}
      | (?P<sign> \^ (?:[23](?!\d)|\{[23]\}|\\circ|\{\\circ\}) | \\[A-Za-z]+ | \\?[^\p{L}\d\s] )
      | (?P<number> \d+(?:[.,]\d+)* ) | (?P<letters> \p{L}+ )""",
    regex.VERBOSE,
)
_TEX_FRACTION = regex.compile(
    r"\\[dt]?frac \s* (\{ (?:[^{}]++|(?1))*+ \}) \s* (?=\{)", regex.VERBOSE
)
_TEX_SYMBOLS = {
    "times": "×", "cdot": "×", "*": "×", "div": "÷", "pm": "±", "le": "≤", "leq": "≤", "ge": "≥",
    "geq": "≥", "ne": "≠", "neq": "≠", "approx": "≈", "lt": "<", "gt": ">", "to": "→",
    "rightarrow": "→", "Rightarrow": "→", "sqrt": "√", "infty": "∞", "^2": "²", "^3": "³",
    "^circ": "°",
}  # fmt: skip
"""Commands as the symbols that the normaliser knows. Any other is said by its name."""
_TEX_ENGLISH = {
    "-": "minus", "/": "over", "^": "to the power of", "_": "sub", "!": "factorial", "'": "prime",
    "int": "integral", "prod": "product", "lim": "limit", "sin": "sine", "cos": "cosine",
    "tan": "tangent", "ln": "natural log", "ldots": "and so on", "dots": "and so on",
    "cdots": "and so on",
}  # fmt: skip
_TEX_LAYOUT = regex.compile(
    r"\\(?:left|right|[Bb]igg?|q?quad|math\w+|\w*style|boxed|[dt]?frac|[^A-Za-z%&$])|&"
)


def _say_formula(formula: str, language: str) -> str:
    """Atom by atom, because the normaliser would take `2m` for two metres."""
    for _ in range(3):  # Once for each level of fractions inside fractions.
        formula = _TEX_FRACTION.sub(r"\1/", formula)
    said = (_say_atom(atom, language) for atom in _TEX_ATOM.finditer(formula))
    return " ".join(filter(None, said)).replace(" ,", ",")


def _say_atom(atom: regex.Match[str], language: str) -> str:
    if (letters := atom["letters"]) and letters.isascii() and len(letters) <= 2:
        return " ".join(letters.upper())
    if (sign := atom["sign"]) is None:
        return _say_text(atom["words"] or atom["number"] or letters or "", language)
    if _TEX_LAYOUT.fullmatch(sign):
        return ""
    name = regex.sub(r"[\\{}]", "", sign)
    if language.startswith("en") and name in _TEX_ENGLISH:
        return _TEX_ENGLISH[name]
    said = _say_text(_TEX_SYMBOLS.get(name, name), language)
    return said if has_speech(said) or said in (",", "-", "=", "+") else ""
