"""How long speech may last: judged from its text at once, and again as it is made."""

from contextlib import suppress

from sonorant.errors import TooLarge
from sonorant.text.source import Source, Starved

_LETTERS_A_SECOND = 20
"""Well above any voice's own pace, so that what is refused at once would not have fitted."""


def least_seconds(text: str, speed: float) -> float:
    source = Source()
    source.append(text)
    letters, pauses = sum(map(str.isalnum, text)), 0.0
    with suppress(Starved):
        while stop := source.take_stop():
            letters -= sum(map(str.isalnum, text[stop.start : stop.end]))
            pauses += stop.pause or 0.0
    # Speed never lengthens a pause by more than it lengthens speech, nor shortens it by more.
    return letters / _LETTERS_A_SECOND / speed + pauses / max(1.0, speed)


def check_seconds(seconds: float, limit: float) -> None:
    """A limit of 0 is none."""
    if 0 < limit < seconds:
        raise TooLarge(
            f"the speech is longer than the limit of {limit:g} s: "
            "send less text, or ask for a higher speed or shorter pauses"
        )
