"""Tags that change who speaks, or how fast: `[voice:NAME]` and `[rate:1.1]`."""

import regex

from sonorant.errors import InvalidInput
from sonorant.text.markup.forms import Match, form
from sonorant.text.tokens import Token

MIN_RATE, MAX_RATE = 0.25, 4.0

_NUMBER = regex.compile(r"\d+(?:\.\d+)?|\.\d+", regex.ASCII)


def _read_voice(tag: Match, offset: int) -> list[Token]:
    return [Token("", offset + tag.start(), "turn", voice=tag["name"].strip())]


def _read_rate(tag: Match, offset: int) -> list[Token] | None:
    if _NUMBER.fullmatch(tag["rate"]) and MIN_RATE <= (rate := float(tag["rate"])) <= MAX_RATE:
        return [Token("", offset + tag.start(), "turn", rate=rate)]
    if tag["space"]:  # Prose, such as `[rate: 5%]`.
        return None
    raise InvalidInput(
        f"The rate {tag[0]!r} is malformed. Write a factor from {MIN_RATE:g} to {MAX_RATE:g}, "
        "as in [rate:1.1]."
    )


FORMS = (
    form("[", r"\[ (?i:voice) : (?P<name> [^\n\[\]]{0,300}+ ) \]", _read_voice, always=True),
    form("[", r"\[ (?i:rate) : (?P<space>[ ]?) (?P<rate> [^\s\[\]]{0,20}+ ) [ ]? \]", _read_rate,
         always=True),
)  # fmt: skip
