"""How a list of rules reads a token aloud, and the patterns that every language shares."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate

import regex

from sonorant.text.characters import would_merge

Match = regex.Match[str]
Rule = tuple[regex.Pattern[str], Callable[[Match], str]]
"""One kind of written thing, and how to say a match of it."""

_WORD = regex.compile(r"[\p{L}\p{M}][\p{L}\p{M}\p{Cf}]*(?:['’][\p{L}\p{M}]+)*|\d+")
_KEPT_PUNCTUATION = regex.compile(
    r"""[.,;:!?…‽'"()—–\-\p{Pi}\p{Pf}¿¡।॥。｡！？，、；：（）《》「」『』]"""
)
_PLAIN_FORMS = str.maketrans(
    "０１２３４５６７８９₀₁₂₃₄₅₆₇₈₉①②③④⑤⑥⑦⑧⑨％＄￥＋－＝．／＠＆～−‐‑μ\u2126",
    "01234567890123456789123456789%$¥+-=./@&~---µΩ",
)


def rule(pattern: str, say: str | Callable[[Match], str]) -> Rule:
    """A verbose pattern, which may look behind and ahead at the words around its match."""
    return regex.compile(pattern, regex.VERBOSE), (lambda _: say) if isinstance(say, str) else say


def any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of the texts that fits."""
    return f"(?:{'|'.join(map(regex.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})"


def any_word(words: str) -> str:
    """A pattern for any of the words, whole and in any case. `_` joins the words of a phrase."""
    return rf"(?i:\b{any_of(word.replace('_', ' ') for word in words.split())}(?!\w))"


def apply_rules(rules: Sequence[Rule], behind: str, pieces: Sequence[str]) -> tuple[str, int]:
    """Read the first piece, and any later ones that a match extends into. Also returns how many."""
    text = (behind + "".join(pieces)).translate(_PLAIN_FORMS)
    position, *ends = accumulate(map(len, pieces), initial=len(behind))
    spoken, count = "", 1
    while position < ends[count - 1]:
        said, position = _read_at(rules, text, position)
        spoken += f" {said}" if would_merge(spoken, said) else said
        while position > ends[count - 1]:
            count += 1
    return " ".join(spoken.split()), count


def _read_at(rules: Sequence[Rule], text: str, position: int) -> tuple[str, int]:
    for pattern, say in rules:
        if match := pattern.match(text, position):
            return say(match), match.end()
    if kept := _WORD.match(text, position) or _KEPT_PUNCTUATION.match(text, position):
        return kept[0], kept.end()
    return "", position + 1


# What every language shares. Only the words differ.

_LONGEST_NUMBER = 15
PHONE = r"""(?: \+\d{1,3} (?:[ .-]?\(\d{1,4}\))? (?:[ .-]?\d){7,12}
              | (?:1[ .-])? (?: \(\d{3}\)[ ]? | \d{3}[.-] ) \d{3}[.-]\d{4} ) (?!\d)"""
MINUS = r"(?<![\p{Latin}\d%°)\]/-]) - (?=\p{Sc}?\.?\d)"
RANGE = r"(?<=\d[%°]?[ ]?) (?:[–~]|(?<![ ])[—-]|-(?=[ ])) (?=[ ]?\p{Sc}?\d)"
SUBTRACTION = r"(?<=\d[ ]?) - (?=[ ]?[\d.]{1,20}[ ]?=)"
TIMES = r"(?<=\d[ ]?) [x*] (?=[ ]?\d)"
STOPWATCH = r"""(?<![\d:]) (?:(?P<hour>0?\d):)? (?P<minute>[0-5]?\d) : (?P<second>[0-5]\d)
                [.,] (?!000) (?P<decimals>\d{1,3}) (?![.:]?\d)"""
"""A length of time with parts of a second: 01:23.456."""
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}

_SUFFIXES = """com org net edu gov io ai co dev app info me tv xyz uk us ca au cn de fr es it br in
    eu jp txt md pdf py js ts json yaml yml toml html css csv png jpg wav mp3 zip exe docx sh"""
_ADDRESS = rf"""(?a) (?<![\w@])
    (?: (?i:https?|ftp):// | (?=www\.) | (?=[\w.+-]{{1,64}}@[\w-]{{1,63}}\.\w)
      | (?=(?:[\w-]{{1,63}}\.){{1,5}}{any_of(_SUFFIXES.split())}\b) )
    (?P<body> [\w.+@:/?=&%\#~-]*\w ) /?"""
_SPELT = regex.compile("www|io|ai|uk|us|au|cn|fr|br|eu|jp|tv|md|js|ts|sh|txt|pdf|csv|png|api")
_ADDRESS_PART = regex.compile(r"[A-Za-z]+|\d+|.")


def address_rule(marks: Mapping[str, str], say_digits: Callable[[str], str]) -> Rule:
    """URLs, e-mail addresses and file names. Nobody says the `https://`."""

    def say_part(part: str) -> str:
        if part.isdigit():
            return say_digits(part)
        if _SPELT.fullmatch(part):
            return " ".join(part.upper())
        return part if part.isalpha() else marks.get(part, "")

    return rule(_ADDRESS, lambda m: " ".join(map(say_part, _ADDRESS_PART.findall(m["body"]))))


MARKUP_RULES = [
    # A control token such as <|im_end|> is only its words, and not a comparison.
    rule(r"<\| | \|>", " "),
    rule(r"\|+", ", "),
    rule(r"< (?=/?\p{L}) | (?<=</?\p{L}[^<>]{0,30})(?<![ ]) > | [=+<>]{3,} | [<>]{2}", " "),
]


def symbol_rules(symbols: Mapping[str, str]) -> list[Rule]:
    """The last resort for what is not a letter or a digit."""
    return [
        *MARKUP_RULES,
        rule(rf"(?>{any_of(symbols)}) (?=[.,;:!?)](?!\w))", lambda m: f" {symbols[m[0]]}"),
        rule(any_of(symbols), lambda m: f" {symbols[m[0]]} "),
        rule(r"\.{3,}", "..."),
        rule(r"([!?,;:])\1+", lambda m: m[1]),
        rule(r"-{2,}", "—"),
        rule(r"\p{Script=Greek}", _name_greek),
        # These carry meaning, so those without a name here are left to the engine.
        rule(r"[\p{No}\p{Nl}\p{Sc}×÷±°<>≤≥≠≈]", lambda m: m[0]),
    ]


def is_code(digits: str) -> bool:
    """Whether digits are read one by one, because they are very many or start with a zero."""
    return len(digits) > _LONGEST_NUMBER or (len(digits) > 1 and int(digits[0]) == 0)


def roman_value(numeral: str) -> int:
    letters = unicodedata.normalize("NFKC", numeral).upper()
    values = [_ROMAN_VALUES.get(letter, 0) for letter in letters]
    following = [*values[1:], 0]
    return sum(-v if v < after else v for v, after in zip(values, following, strict=True))


def say_groups(text: str, say_digits: Callable[[str], str], separator: str = ", ") -> str:
    return separator.join(map(say_digits, regex.findall(r"\d+", text)))


def _name_greek(match: Match) -> str:
    name = regex.search(r"LETTER (?:FINAL )?(\w+)", unicodedata.name(match[0], ""))
    return name[1].lower().replace("lamda", "lambda") if name else match[0]
