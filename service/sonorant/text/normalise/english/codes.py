"""Numbers that name something and count nothing: telephones, rooms, versions, web addresses."""

import regex

from sonorant.text.normalise.english.numbers import (
    NUMBER_END,
    digits,
    in_pairs,
    number,
    pair,
    short_number,
)
from sonorant.text.normalise.rules import PHONE, Match, address_rule, any_word, rule
from sonorant.text.normalise.tables import ENGLISH

_WEB_MARKS: dict[str, str] = ENGLISH["web_marks"]

# The word before a number shows how it is said.
_DIGIT_BY_DIGIT = any_word(
    "call dial code pin passcode password OTP ID zip extension ext ext. CVV digits"
)
_DIGIT_BY_DIGIT_IF_LONG = any_word(
    """order account ticket invoice confirmation reference tracking booking case policy serial phone
    license licence claim member routing"""
)
_CARD_ENDING = any_word("ending ending_in ends_in ending_with ends_with")
_IN_PAIRS = any_word(
    """room rm. suite ste ste. apartment apt apt. flat unit box flight gate seat platform bus route
    highway hwy hwy. interstate HTTP error error_code status status_code port form model RFC ISO
    Boeing Airbus RTX GTX Xbox"""
)
_VERSIONED = any_word(
    """version release update Python Java Ruby PHP Perl Rust Node Node.js Django React Angular
    TypeScript Kubernetes CUDA PyTorch TensorFlow Linux kernel Ubuntu Debian Windows macOS iOS
    Android Minecraft section chapter figure fig. table rule clause exercise"""
)
_SCRIPTURE = any_word(
    """Genesis Exodus Leviticus Numbers Deuteronomy Joshua Judges Samuel Kings Chronicles Job Psalm
    Psalms Proverbs Ecclesiastes Isaiah Jeremiah Ezekiel Daniel Matthew Mark Luke John Acts Romans
    Corinthians Galatians Ephesians Philippians Colossians Thessalonians Timothy Hebrews James Peter
    Revelation Quran Surah"""
)
_NUMBER_SIGN = r"(?: [ ](?i:number|no\.) (?:[ ]is|:)? [ ]\#? | :?[ ]\# )"
_LINK = rf"(?: {_NUMBER_SIGN} | (?:[ ]is|[ ]are|:)? [ ] )"
"""What may stand between that word and its number."""
_STATUS = any_word("error errors status response OK Not_Found Forbidden Unauthorized Bad")
_TOLL_FREE = r"8(?:00|33|44|55|66|77|88)"


def _say_groups(match: Match) -> str:
    groups = regex.findall(r"\d+", match[0])
    said = ("eight hundred" if group == "800" else digits(group) for group in groups)
    return "plus " * match[0].startswith("+") + ", ".join(said)


def _say_version(parts: str) -> str:
    return " point ".join(
        pair(int(part)) if len(part) == 2 else number(part) for part in parts.split(".")
    )


def _say_lettered(match: Match) -> str:
    return f"{in_pairs(match['number'])} {match['letter'].upper()}"


def _say_colour(match: Match) -> str:
    return "hash " + " ".join(digits(each) if each.isdigit() else each for each in match[1].upper())


WEB_ADDRESS_RULE = address_rule(_WEB_MARKS, short_number)

_TELEPHONES = [
    rule(PHONE, _say_groups),
    rule(r"(?: 0\d{2,4} (?:[ ]\d{3,6}){1,2} | \d{3}[ ]\d{3}[ ]\d{4} ) (?![\w,]\d|\w)", _say_groups),
    rule(r"\d{5,6} \b (?<=\b[Tt]ext[ ]\p{Lu}+[ ]to[ ]\d+)", _say_groups),
    rule(rf"(?:1-)? {_TOLL_FREE} - (?=\p{{Lu}}{{2}})", lambda m: f"{_say_groups(m)}, "),
    rule(
        r"[1-9]\d? (?:-[1-9]\d?){2,}+ (?!-?\d)",  # A 30-60-90 plan, or 10-2-1 in the league.
        lambda m: ", ".join(map(number, m[0].split("-"))),
    ),
    # Round numbers, as in 750-1000, are a range.
    rule(
        r"""(?!\d\d[05]-[1-9]\d[05]0)
            (?: \d{3}-\d{4} | \d{5}-\d{4} | \d+(?:-\d+){2,} | \d{1,3}-\d{5,}+(?<!00) ) (?!\d)""",
        _say_groups,
    ),
]
_VERSIONS_AND_HOSTS = [
    rule(r"[vV] (\d+(?:\.\d+)+)", lambda m: f"version {_say_version(m[1])}"),
    rule(
        r"\d{1,3} (?:\.\d{1,3}){3} (?!\.?\d)",
        lambda m: " dot ".join(map(short_number, m[0].split("."))),
    ),
    rule(r"\d++ (?:\.\d++){2,}", lambda m: _say_version(m[0])),
    rule(
        r": (?<=(?:\d\.\d+\.\d+\.\d+|localhost):) (\d{2,5}) \b", lambda m: f" port {in_pairs(m[1])}"
    ),
]
_OTHER_SHAPES = [
    rule(r"(?P<number>[45]0\d|457) [ ]? \( (?P<letter>[a-k]) \)", _say_lettered),
    rule(r"(?<!\p{Sc}) (?P<number>401|403(?=b)) (?P<letter>[kKb]) \b", _say_lettered),
    rule(r"(?P<number>[234][468]0|720|1080|1440|2160) (?P<letter>[pi]) (?!\p{L})", _say_lettered),
    rule(rf"(?P<number>\d++) (?<={_IN_PAIRS}{_LINK}\d+) (?P<letter>[A-L]) \b", _say_lettered),
    rule(r"\# ((?=\w*\d)(?=\w*[A-Fa-f])[\dA-Fa-f]{6} | [A-F]{6}) \b", _say_colour),
    # Chapter and verse, which is no ratio.
    rule(rf": (?: (?<={_SCRIPTURE}[ ]\d+:) (?=\d) | (?<=\d:) (?=\d\d?[-–]\d\d?\b(?!:)) )", " "),
    rule(
        r"(\d{3,4}) [x×] (\d{3,4}) \b",  # The size of a screen or a picture.
        lambda m: f"{in_pairs(m[1])} by {in_pairs(m[2])}",
    ),
]
RULES = [*_TELEPHONES, *_VERSIONS_AND_HOSTS, *_OTHER_SHAPES]

LABELLED_NUMBER_RULES = [
    rule(rf"\d++\.\d\d\b (?<={_VERSIONED}[ ][\d.]+)", lambda m: _say_version(m[0])),
    rule(rf"\d{{3,}}+ (?<={_IN_PAIRS}{_LINK}\d+) {NUMBER_END}", lambda m: in_pairs(m[0])),
    rule(rf"[2-5][0-2]\d (?=[ ]{_STATUS})", lambda m: in_pairs(m[0])),
    rule(
        rf"""(?=\d) (?: (?<={_DIGIT_BY_DIGIT}{_LINK}|{_DIGIT_BY_DIGIT_IF_LONG}{_NUMBER_SIGN})
                      | (?<={_DIGIT_BY_DIGIT_IF_LONG}{_LINK}|\#) (?=\d{{5}}) (?!\d+000\b)
                      | (?<={_CARD_ENDING}[ ]) (?!19|20) )
             \d{{3,}}+ (?![.,-]\d)""",
        lambda m: digits(m[0]),
    ),
]
"""They come after units, because "the gate 200 m away" has no gate number."""

MODEL_NUMBER_RULES = [
    rule(r"\d{4,}+ (?<=(?:\p{L}(?<!\dx)|\p{Lu}-)\d+) (?<!-\d000)", lambda m: digits(m[0])),
    rule(
        rf"\d{{3}} (?: (?<=(?:\p{{L}}(?<!\dx)|\p{{Lu}}-)...) {NUMBER_END} | (?=\p{{Lu}}\b) )",
        lambda m: in_pairs(m[0]),
    ),
    rule(rf"\d{{3,4}} (?<=\b\p{{Lu}}{{2,3}}[ ]\d+) {NUMBER_END}", lambda m: in_pairs(m[0])),
]
"""Digits with letters, as in A380, 221B and CS 101. Units and years claim theirs first."""
