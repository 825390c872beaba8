"""Stage directions, as Fish, CosyVoice and Higgs write them: `(happy)`, `[laugh]`, `[SPEAKER1]`.

Brackets hold a direction only if all of their words are in the tables below. Any other words in
brackets are text.
"""

from functools import partial

import regex

from sonorant.text.markup.forms import PAUSE, Form, Match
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
    """applause cheering clearing clears crying groan groaning groans humming moaning screams shouts
    smacking sniff sniffs snoring snorts sobbing sobs whispers yawning yawns""".split()  # noqa: SIM905
)
"""These are directions anywhere."""
_COSYVOICE_TAGS = ("[noise]", "[vocalized-noise]", "[accent]")
_MANNERS = frozenset(
    """accent amused angry anxious ashamed astonished awkward bored calm cheerful comforting
    compassionate conciliative confident confused contemptuous curious delight delighted denying
    depressed determined disappointed disapproving disdainful disgusted doubtful dramatic echo
    embarrassed empathetic emphasis envious excited friendly frustrated furious gentle grateful
    guilty happy hesitating hopeful hysterical impatient indifferent interested interrupting
    jealous joyful keen lonely loud moved music negative nervous noise nostalgic optimistic painful
    panicked pessimistic pitch playful proud quietly regretful relaxed reluctant resigned sad
    sarcastic satisfied scared scornful screaming serious shocked shouting sincere sing singing
    sneering softly surprised sympathetic tender tone uncertain unhappy upset voice volume warm
    whisper whispering worried yielding""".split()  # noqa: SIM905
)
"""These are directions only before a sentence. Inside one they are its own words, as in "the test
(negative) was repeated" and "set it to [low volume]"."""
_MODIFIERS = frozenset(
    """a and audience background broadcast crowd deep down end high hurry in lip low narrator
    professional quick quiet small soft start strong super throat up very vocalized
    with""".split()  # noqa: SIM905
)
_WORDS = _ACTIONS | _MANNERS | _MODIFIERS
_KEY_NAME = regex.compile(r"(?i)(?<=\b(?:press|click|tap|hit|select)(?: the| on)? )")
_PHRASE = r"(?P<phrase> [A-Za-z]{1,14}+ (?: [ _-] [A-Za-z]{1,14}+ ){0,4}+ )"
_BRACKETED = rf"""(?| \( {_PHRASE} \) | \[ {_PHRASE} \] (?= [^(] | \( [A-Za-z ]{{1,30}} \) ) )"""
"""Before an address, square brackets hold the text of a link."""
_BEFORE_SENTENCE = rf"""
    (?<= (?: [\n.!?…。！？>\])]["'”’]? | \s["“] | (?P<label>[:：]) ) [ *_]{{0,4}} )
    {_BRACKETED} (?= [ *_]{{0,4}}+ (?P<next>(?s:.)) )"""


def _read_direction(match: Match, offset: int, known: frozenset[str]) -> list[Token] | None:
    words = match["phrase"].lower().replace("_", " ").replace("-", " ").split()
    phrase, start = " ".join(words), offset + match.start()
    if _KEY_NAME.match(match.string, match.start()):
        return None
    if phrase in _PAUSES:
        return [Token("", start, "stop", pause=_PAUSES[phrase])]
    if known.isdisjoint(words) and match[0] not in _COSYVOICE_TAGS:
        return None
    if not all(word in _WORDS or word.endswith("ly") for word in words):
        return None
    name = _NAMES.get(phrase, phrase)
    return [Token(name, start, "direction", needs=(name,))]


def _read_manner(match: Match, offset: int) -> list[Token] | None:
    """The brackets may be the sentence's first words: `[Low volume] is set`, `Mood: [happy]`."""
    following = match["next"]
    goes_on = following.islower() and match[0][0] == "["
    if goes_on or following in ".,;:!?" or (match["label"] and following.isspace()):
        return None
    return _read_direction(match, offset, _MANNERS)


def _read_speaker(match: Match, offset: int) -> list[Token]:
    start, name = offset + match.start(), f"speaker {int(match[1])}"
    return [Token("", start, "close"), Token(name, start, "direction", needs=("speaker",))]


FORMS = (
    Form("[", r"\[SPEAKER ([0-9]{1,2}) \]", _read_speaker, always=True),
    Form("<", r"<\|speaker: ([0-9]{1,2}) \|>", _read_speaker, always=True),
    Form("[(", _BRACKETED, partial(_read_direction, known=_ACTIONS), always=True),
    Form("[(", _BEFORE_SENTENCE, _read_manner, always=True),
)
