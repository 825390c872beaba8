"""Stage directions, as Fish, CosyVoice and Higgs write them: `(happy)`, `[laugh]`, `[SPEAKER1]`.

Brackets hold a direction only if all of their words are in the tables below.
"""

import regex

from sonorant.text.markup.forms import PAUSE, Match, form
from sonorant.text.tokens import Token

_PAUSES = {
    "pause": PAUSE, "break": PAUSE, "short pause": 0.25, "long pause": 1.0, "long break": 1.0,
}  # fmt: skip
_SOUNDS = {
    "laughter": "laugh laughs laughing chuckle chuckles chuckling giggle giggles giggling",
    "breath": "breathes breathing inhale inhales exhale exhales",
    "quick breath": "gasp gasps gasping panting",
    "sigh": "sighs sighing",
    "cough": "coughs coughing",
    "clucking": "tsk",
    "lipsmack": "",
    "hissing": "",
    "mn": "",
}
"""Each sound that a model makes, with the other words for it."""
_NAMES = {word: name for name, words in _SOUNDS.items() for word in (name, *words.split())}

_ACTIONS = frozenset(_NAMES) | frozenset(
    """applause cheering clearing clears crying groan groaning groans humming moaning screaming
    screams shouting shouts smacking sniff sniffs snoring snorts sobbing sobs whisper whispering
    whispers yawning yawns""".split()  # noqa: SIM905
)
"""These are directions anywhere."""
_MANNERS = frozenset(
    """accent amused angry anxious ashamed astonished awkward bored calm cheerful comforting
    compassionate conciliative confident confused contemptuous curious delight delighted denying
    depressed determined disappointed disapproving disdainful disgusted doubtful dramatic echo
    embarrassed empathetic emphasis envious excited friendly frustrated furious gentle grateful
    guilty happy hesitating hopeful hysterical impatient indifferent interested interrupting
    jealous joyful keen lonely loud moved music negative nervous noise nostalgic optimistic painful
    panicked pessimistic pitch playful proud quietly regretful relaxed reluctant resigned sad
    sarcastic satisfied scared scornful serious shocked sincere sing singing sneering softly
    surprised sympathetic tender tone uncertain unhappy upset voice volume warm worried
    yielding""".split()  # noqa: SIM905
)
"""In round brackets after a word these are ordinary, as in "the test (negative) was repeated"."""
_MODIFIERS = frozenset(
    """a and audience background broadcast crowd deep down end high hurry in lip low narrator
    professional quick quiet small soft start strong super throat up very vocalized
    with""".split()  # noqa: SIM905
)
_AFTER_WORD = regex.compile(r"(?<=[\p{Latin}\d] ?)")
_PHRASE = r"(?P<phrase> [A-Za-z]{1,14}+ (?: [ _-] [A-Za-z]{1,14}+ ){0,4}+ )"


def _read_direction(match: Match, offset: int) -> list[Token] | None:
    words = match["phrase"].lower().replace("_", " ").replace("-", " ").split()
    phrase, start = " ".join(words), offset + match.start()
    if phrase in _PAUSES:
        return [Token("", start, "stop", pause=_PAUSES[phrase])]
    in_prose = match[0][0] == "(" and _AFTER_WORD.match(match.string, match.start())
    others = [word for word in words if word not in _ACTIONS and (in_prose or word not in _MANNERS)]
    if others == words or not all(word in _MODIFIERS or word.endswith("ly") for word in others):
        return None
    return [Token(_NAMES.get(phrase, phrase), start, "direction")]


def _read_speaker(match: Match, offset: int) -> list[Token]:
    start = offset + match.start()
    return [Token("", start, "close"), Token(f"speaker {int(match[1])}", start, "direction")]


FORMS = (
    form("[", r"\[SPEAKER ([0-9]{1,2}) \]", _read_speaker, always=True),
    form("<", r"<\|speaker: ([0-9]{1,2}) \|>", _read_speaker, always=True),
    # Before an address, square brackets hold the text of a link.
    form("[", rf"\[ {_PHRASE} \] (?= [^(] | \( [A-Za-z ]{{1,30}} \) )", _read_direction,
         always=True),
    form("(", rf"\( {_PHRASE} \)", _read_direction, always=True),
)  # fmt: skip
