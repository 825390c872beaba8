"""Roman numerals. Most are also letters or words, so the words around one decide."""

import regex

from sonorant.text.normalise.english.numbers import cardinal, ordinal
from sonorant.text.normalise.rules import Match, any_word, roman_value, rule

_DIVISION = any_word(
    """chapter chap. ch. part pt. book volume vol. vols. act scene section article art. canto psalm
    sonnet stave letter adventure episode appendix annex table figure fig. plate no. war"""
)
_RANK = any_word(
    "phase stage type class grade level tier title division schedule category Super_Bowl"
)
"""Unlike a division, a rank may follow an article: "a Phase I trial", but "the Book I read"."""
_MONARCH = any_word(
    """Albert Alexander Alfonso Amenhotep Benedict Boniface Carlos Catherine Charles Christian
    Clement Constantine Cyrus Darius David Edward Elizabeth Felipe Ferdinand Francis Frederick
    George Gregory Gustav Harald Harold Henri Henry Innocent Isabella Ivan James John Joseph Julius
    Justinian Leo Leopold Louis Ludwig Martin Mary Mehmed Napoleon Nicholas Otto Paul Pedro Peter
    Philip Pius Ptolemy Rameses Ramesses Ramses Richard Robert Thutmose Urban Wilhelm William
    Xerxes"""
)
_TITLE = any_word("King Queen Pope Emperor Empress Tsar Czar Kaiser Sultan Pharaoh Prince Duke")
_ARTICLE = any_word("the a this that every any first last only best my")
_FIRST_PERSON_VERB = any_word(
    """am have do don't can can't cannot will think know need want love hope mean guess feel see
    wish said say told thought just really"""
)
_RANKED_THING = any_word("cancer diabetes trial trials study error errors")
_GIVEN_BY_VEIN = any_word(
    "drip line bag pole fluid fluids therapy infusion antibiotics access push drug drugs"
)

_TENS = r"(?:XL|L?X{0,3})"
_ONES = r"(?:IX|IV|V?I{0,3})"
_END = r"(?<=[IVXLCDM]) (?![\w&+\#]|['’](?!s\b)|\.\p{L}|-(?![IVX]+\b))"
_ANY = rf"(?: \b (?=[IVXLCDM]) M{{0,3}} (?:C[MD]|D?C{{0,3}}) (?:XC|{_TENS}) {_ONES} {_END} )"
_SMALL = rf"(?: \b (?=[IVX]|L[IVX]) {_TENS} {_ONES} {_END} | [Ⅰ-ⅿ]{{1,8}} )"
"""Up to 89, and not L alone. Larger ones are seldom numerals: CD, DC, MD, MIX, Type C."""
_NOT_I = r"(?!I\b)"
_PHRASE_END = r"(?= [^\w ] | [ ](?:of\b|and\b|[(–—-]) )"
_NOT_AN_INITIAL = r"(?![VX]\.[ ]\p{Lu})"
_START = r"(?<=^[ ]?)"

WORDS = frozenset({"ii", "iii", "vii", "viii"})

_NUMERAL = regex.compile(r"[IVXL]+")
_BEFORE_THE_NUMERAL_I = regex.compile(rf"(?r)^ ?|(?:{_DIVISION}|{_RANK}|{_MONARCH}) ?")


def looks_ahead(word: str, behind: str) -> bool:
    """The pronoun "I" is so common that it waits for more text only where it may be a numeral."""
    if word == "I":
        return _BEFORE_THE_NUMERAL_I.match(behind) is not None
    return _NUMERAL.fullmatch(word) is not None


def _say_cardinal(match: Match) -> str:
    return cardinal(roman_value(match[0]))


def _say_ordinal(match: Match) -> str:
    return f"the {ordinal(roman_value(match[0]))}"


def _after(words: str, numeral: str) -> str:
    """It checks the first letter before the words behind, because that is much quicker."""
    return rf"(?=[IVXLCDMⅠ-ⅿ]) (?<=(?:{words})[ ]) {numeral}"


_NAME = r"\p{Lu}\p{Ll}+"
_CAPITALISED = r"(?=\p{Lu})"
_NUMERAL_I = rf"I {_END} (?![ ]{_FIRST_PERSON_VERB})"

RULES = [
    # Henry VIII; King Zog I; Henry Ford II.
    rule(
        _after(rf"{_CAPITALISED}{_MONARCH}|{_TITLE}[ ]{_NAME}", _NOT_I + _NOT_AN_INITIAL + _SMALL),
        _say_ordinal,
    ),
    rule(
        _after(rf"{_MONARCH}(?:[ ]{_NAME}|[ ]\p{{Lu}}\.){{1,2}},?", r"(?:III?|IV)\b"), _say_ordinal
    ),
    # Elizabeth I, but not "I told Elizabeth I was late".
    rule(
        _after(rf"(?:{_START}|{_TITLE}[ ]|\b(?:of|under|by|and)[ ]){_MONARCH}", _NUMERAL_I),
        _say_ordinal,
    ),
    rule(_after(_MONARCH, _NUMERAL_I + _PHRASE_END), _say_ordinal),
    # Chapter CIV; Stage IV; ACT I; type I diabetes.
    rule(_after(any_word("chapter psalm sonnet canto"), _NOT_I + _ANY), _say_cardinal),
    rule(_after(f"{_DIVISION}|{_RANK}", r"(?!I\b|(?<=letter.)[VX]\b)" + _SMALL), _say_cardinal),
    rule(
        _after(rf"{_CAPITALISED}(?:(?<!{_ARTICLE}[ ]){_DIVISION}|{_RANK})", _NUMERAL_I),
        _say_cardinal,
    ),
    rule(_after(_RANK, rf"I (?=[ ]{_RANKED_THING})"), _say_cardinal),
    # A heading, or the label of one.
    rule(rf"{_START} (?!I$(?!\n)) (?:{_SMALL}|(?=C[IVXL]{{3}}){_ANY}) (?=\.?$)", _say_cardinal),
    # Rocky IV, but not "Start IV fluids".
    rule(_after(rf"(?!{_ARTICLE}|An\b){_NAME}", rf"IV\b (?![ ]{_GIVEN_BY_VEIN})"), _say_cardinal),
    # Those that can be nothing else: VIII, MMXXIV, Ⅷ, (ii).
    rule(rf"(?!(?:[IVX]|IV|X+|XL|L[IVX]|LIV)\b) {_SMALL} | (?=\w{{5}}) {_ANY}", _say_cardinal),
    rule(r"\b (?: v?iii? | (?<=(?:^|[ ])\() (?:i|iv|vi|ix) (?=\)) ) \b (?!['’])", _say_cardinal),
]
