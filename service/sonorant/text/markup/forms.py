"""How one form of markup is described, and the checks that several forms share."""

from collections.abc import Callable
from dataclasses import dataclass

import regex

from sonorant.errors import InvalidInput
from sonorant.text.characters import find_non_ipa
from sonorant.text.tokens import Override, Token

LONGEST_PAUSE = 10.0
PAUSE = 0.5
"""For a pause that gives no length."""
TEXT_START = r"(?<=\0[\s\ufeff]{1,9})"
"""The finder puts NULs and a line end before a text."""

Match = regex.Match[str]
Read = Callable[[Match, int], list[Token] | None]
"""The tokens for a match, or None if it is ordinary text. The number is what to add to a position
in the match to get one in the whole text."""

_TIME = regex.compile(r"(?ai)(\d+(?:\.\d+)?|\.\d+) ?(ms|s|secs?|seconds?)")
_NOT_IPA_GREEK = regex.compile(r"(?![βεθχ])[α-ω]")


@dataclass
class Form:
    """One way of writing markup.

    So that live text is read like a whole text, the pattern must not match until more text could
    not change the match: it ends in a closing mark, or in a look-ahead that needs a character.
    Every repeat is bounded, so that little text is ever held back. A repeat that backtracks must
    not lead to a string of several characters, nor leftwards in a look-behind: there `regex`
    reports a partial match that can never be finished, and later text waits for a flush.
    """

    openers: str
    """The characters that it can start with."""
    source: str
    """The pattern, in verbose syntax."""
    read: Read = lambda *_: []
    """By default the markup is silent."""
    always: bool = False
    """Whether it applies with `normalize` off."""
    starts_line: bool = False
    until: str | None = None
    """If it opens a hidden block: the pattern of the end, with `{name}` for a group's text."""

    def __post_init__(self) -> None:
        source = rf"(?<=[\n\ufeff]) (?:{self.source})" if self.starts_line else self.source
        self.pattern = regex.compile(source, regex.VERBOSE)


def overridden(match: Match, offset: int, override: Override) -> list[Token]:
    """The match's group `text` as one word, with its own reading."""
    text = match["text"]
    start = offset + match.start("text") + len(text) - len(text.lstrip())
    needs = ("phonemes",) if override.phonemes else ()
    return [Token(text.strip(), start, override=override, needs=needs)]


def parse_seconds(time: str) -> float | None:
    """The length of a pause such as `1.5s` or `300ms`, or None if it is malformed."""
    if (match := _TIME.fullmatch(time.strip())) is None:
        return None
    seconds = float(match[1]) / (1000 if len(match[2]) == 2 else 1)
    if seconds > LONGEST_PAUSE:
        raise InvalidInput(
            f"A pause of {match[0]} is past the limit of {LONGEST_PAUSE:g} s. "
            f"For longer, write [pause:{LONGEST_PAUSE:g}s] more than once."
        )
    return seconds


def parse_phonemes(phonemes: str) -> Override:
    """IPA, which may have the capitals that Kokoro's own alphabet uses."""
    greek = _NOT_IPA_GREEK.search(phonemes)
    if stray := greek[0] if greek else find_non_ipa(phonemes):
        raise InvalidInput(f"{stray!r} in the pronunciation {phonemes!r} is not IPA.")
    return Override(phonemes=phonemes.strip())
