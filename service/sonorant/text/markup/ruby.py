"""Japanese ruby: kana that give the reading of the kanji before them, and are said instead."""

import regex

from sonorant.text.markup.forms import Form, Match
from sonorant.text.tokens import Token

LONGEST_BASE = 12

_KANA = r"[\p{Hiragana}\p{Katakana}ー]{1,24}+"
_IS_KANA = regex.compile(_KANA)
_AFTER_KANJI = rf"(?<= (?<!\p{{Han}}) (?P<base>\p{{Han}}{{1,{LONGEST_BASE}}}) )"
_BRACKET = r"(?: <rp> [^<]{0,3} </rp> )?"


def _read_after_kanji(ruby: Match, offset: int) -> list[Token]:
    """Too few kana for all of the kanji are the reading of some, so the kanji are read."""
    base, kana = ruby["base"], ruby["kana"]
    if len(base) > min(len(kana), max(2, len(kana) // 2 + 1)):
        return []
    return [Token(kana, offset + ruby.start("base"), "ruby", length=len(base))]


def _read_pairs(ruby: Match, offset: int) -> list[Token]:
    pairs = zip(ruby.captures("base"), ruby.starts("base"), ruby.captures("kana"), strict=True)
    return [
        Token(kana if _IS_KANA.fullmatch(kana) else base, offset + start, length=len(base))
        for base, start, kana in pairs
    ]


FORMS = (
    Form("《", rf"{_AFTER_KANJI} 《 (?P<kana>{_KANA}) 》", _read_after_kanji),
    # Katakana in round brackets are more often a gloss than a reading.
    Form("(（", rf"{_AFTER_KANJI} [(（] (?P<kana>[\p{{Hiragana}}ー]{{2,24}}+) [)）]",
         _read_after_kanji),
    Form("｜", rf"｜ (?P<base>[^\s｜《。、]{{1,24}}+) 《 (?P<kana>{_KANA}) 》", _read_pairs),
    Form("<", rf"""<ruby> (?: \s{{0,20}}+ (?:<rb>)? (?P<base>[^\s<]{{1,24}}+) (?:</rb>)?
         \s{{0,20}}+ {_BRACKET} <rt> (?P<kana>[^<]{{0,40}}+) </rt> {_BRACKET} ){{1,12}}
         \s{{0,20}}+ </ruby>""", _read_pairs),
)  # fmt: skip
