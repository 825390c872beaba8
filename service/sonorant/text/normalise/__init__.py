"""Numbers, dates, money, symbols and addresses as a person would read them."""

from collections.abc import Sequence

import regex

from sonorant.text.normalise.rules import apply_rules

_PLAIN = regex.compile(r"""[\p{Pi}"(]*[\p{L}\p{M}'’]+[\p{Pf}"),;:!?]*""")


def needs_context(token: str) -> bool:
    """Whether the words after a token can change how it is read."""
    return not _PLAIN.fullmatch(token)


def read_aloud(behind: str, pieces: Sequence[str], language: str) -> tuple[str, int]:
    """How the first piece is said, and how many pieces that reading covers."""
    return apply_rules((), behind, pieces)
