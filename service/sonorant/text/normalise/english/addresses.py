"""Street addresses: house numbers, kinds of street, points of the compass, states and ZIP codes."""

from sonorant.text.normalise.english.numbers import NUMBER_END, digits, in_pairs
from sonorant.text.normalise.rules import any_of, rule, say_groups
from sonorant.text.normalise.tables import ENGLISH

_STREETS: dict[str, str] = ENGLISH["streets"]
_STREETS_AFTER_A_NAME: dict[str, str] = ENGLISH["streets_after_a_name"]
_COMPASS: dict[str, str] = ENGLISH["compass"]
_STATES: dict[str, str] = ENGLISH["states"]
_STATES_BEFORE_A_ZIP: dict[str, str] = ENGLISH["states_before_a_zip"]
_ALL_STREETS = _STREETS | _STREETS_AFTER_A_NAME
_ALL_STATES = _STATES | _STATES_BEFORE_A_ZIP

WORDS = frozenset({*_ALL_STREETS, *_COMPASS, *_ALL_STATES})

_NAME = r"(?: \b\p{Lu}[\p{L}'’]+ | \b\d+(?:st|nd|rd|th) )"
_STREET = rf"""(?: \b{any_of([*_ALL_STREETS, *_ALL_STREETS.values(), "Way", "Plaza"])}\b )"""
_NAMED_STREET = rf"(?: (?:{_NAME}[ ]){{1,3}} (?!(?:St|Dr)\.?[ ]\p{{Lu}}\p{{Ll}}) {_STREET} )"
_POINT = any_of(_COMPASS)
_STATE = any_of([*_ALL_STATES, *_ALL_STATES.values(), "D.C."])
_ZIP = rf"\d{{5}} (?:-\d{{4}})? {NUMBER_END}"

_STREET_RULES = [
    rule(
        rf"(?<![\w.,]) \d{{3,5}} (?=[A-D]?,?[ ](?:{_POINT}\.?[ ])?{_NAMED_STREET})",
        lambda m: in_pairs(m[0]),
    ),
    rule(rf"\b ({any_of(_STREETS)}) \b (?![ ]Maria) \.?", lambda m: _STREETS[m[1]]),
    # Before a name, "St" and "Dr" are titles, unless a house number shows that this is an address.
    rule(
        rf"""\b ({any_of(_STREETS_AFTER_A_NAME)}) \b
             (?: (?<= (?:\d[ ](?:{_POINT}\.?[ ])?{_NAME}|\d(?:st|nd|rd|th)) [ ]\w+ )
               | (?<={_NAME}[ ]\w+) (?!\.?[ ](?!{_POINT}\b|Apt|Suite|Station)\p{{Lu}}) ) \.?""",
        lambda m: _STREETS_AFTER_A_NAME[m[1]],
    ),
    rule(
        rf"""\b ({_POINT}) \b
             (?: (?<=\d[ ]\w+) \.? (?=[ ]{_NAMED_STREET})
               | (?<={_STREET}\.?,?[ ]\w\w) (?![ ]{_ZIP})
               | (?<=NW | \b(?i:winds?|from[ ]the|to[ ]the)[ ]\w\w) )""",
        lambda m: _COMPASS[m[1]],
    ),
]
_STATE_RULES = [
    rule(
        rf"\b ({any_of(_STATES)}) \b (?: (?<=\p{{Lu}}\p{{Ll}}+,[ ]..) (?!['’-]) | (?=[ ]{_ZIP}) )",
        lambda m: _STATES[m[1]],
    ),
    rule(
        rf"({any_of(_STATES_BEFORE_A_ZIP)}) (?<=\p{{Lu}}\p{{Ll}}+,[ ]..) (?=,?[ ]{_ZIP})",
        lambda m: _STATES_BEFORE_A_ZIP[m[1]],
    ),
    rule(
        rf"(?=\d{{5}}) (?<=\b{_STATE},?[ ]) {_ZIP}",
        lambda m: say_groups(m[0], digits),
    ),
]
RULES = [*_STREET_RULES, *_STATE_RULES]
