"""Street addresses: house numbers, kinds of street, points of the compass, states and ZIP codes."""

from sonorant.text.normalise.english.numbers import NUMBER_END, digits, in_pairs
from sonorant.text.normalise.rules import any_of, rule, say_groups

_STREETS = {
    "Ave": "Avenue", "Blvd": "Boulevard", "Rd": "Road", "Hwy": "Highway", "Pkwy": "Parkway",
    "Expy": "Expressway", "Fwy": "Freeway", "Tpke": "Turnpike", "Rte": "Route",
}  # fmt: skip
_STREETS_AFTER_A_NAME = {
    "St": "Street", "Dr": "Drive", "Ln": "Lane", "Ct": "Court", "Pl": "Place", "Sq": "Square",
    "Ter": "Terrace", "Cir": "Circle", "Cres": "Crescent", "Trl": "Trail",
}  # fmt: skip
_COMPASS = {
    "N": "North", "S": "South", "E": "East", "W": "West",
    "NE": "Northeast", "NW": "Northwest", "SE": "Southeast", "SW": "Southwest",
}  # fmt: skip
_STATES = {
    "AK": "Alaska", "AZ": "Arizona", "CA": "California", "DC": "D C", "FL": "Florida",
    "GA": "Georgia", "IA": "Iowa", "IL": "Illinois", "KS": "Kansas", "KY": "Kentucky",
    "MN": "Minnesota", "MO": "Missouri", "NC": "North Carolina", "ND": "North Dakota",
    "NH": "New Hampshire", "NJ": "New Jersey", "NM": "New Mexico", "NV": "Nevada",
    "NY": "New York", "RI": "Rhode Island", "TN": "Tennessee", "TX": "Texas", "UT": "Utah",
    "VT": "Vermont", "WA": "Washington", "WI": "Wisconsin", "WV": "West Virginia", "WY": "Wyoming",
}  # fmt: skip
_STATES_BEFORE_A_ZIP = {
    "AL": "Alabama", "AR": "Arkansas", "CO": "Colorado", "CT": "Connecticut", "DE": "Delaware",
    "HI": "Hawaii", "ID": "Idaho", "IN": "Indiana", "LA": "Louisiana", "MA": "Massachusetts",
    "MD": "Maryland", "ME": "Maine", "MI": "Michigan", "MS": "Mississippi", "MT": "Montana",
    "NE": "Nebraska", "OH": "Ohio", "OK": "Oklahoma", "OR": "Oregon", "PA": "Pennsylvania",
    "SC": "South Carolina", "SD": "South Dakota", "VA": "Virginia",
}  # fmt: skip
"""These have other meanings after a name and a comma, as in "Jo Lee, MD"."""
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
