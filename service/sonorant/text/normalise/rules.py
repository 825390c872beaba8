"""A rule reads one kind of written thing aloud; a list of them reads a token."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import regex

from sonorant.text.characters import would_merge

Match = regex.Match[str]

_WORD = regex.compile(r"[\p{L}\p{M}][\p{L}\p{M}\p{Cf}]*(?:['’][\p{L}\p{M}]+)*|\d+")
_HEARD = regex.compile(r"""[.,;:!?…‽'"()—–\-\p{Pi}\p{Pf}¿¡।॥。｡！？，、；：（）《》「」『』]""")
_PLAIN_FORMS = str.maketrans(
    "０１２３４５６７８９₀₁₂₃₄₅₆₇₈₉①②③④⑤⑥⑦⑧⑨％＄￥＋－＝．／＠＆～−‐‑μ\u2126",
    "01234567890123456789123456789%$¥+-=./@&~---µΩ",
)


@dataclass(frozen=True)
class Rule:
    pattern: regex.Pattern[str]
    say: Callable[[Match], str]


def rule(pattern: str, say: str | Callable[[Match], str]) -> Rule:
    """A verbose pattern, which may look behind and ahead at the words around its match."""
    compiled = regex.compile(pattern, regex.VERBOSE)
    return Rule(compiled, (lambda _: say) if isinstance(say, str) else say)


def any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of the texts that fits."""
    return f"(?:{'|'.join(map(regex.escape, sorted(texts, key=len, reverse=True)))})"


def apply_rules(rules: Sequence[Rule], behind: str, pieces: Sequence[str]) -> tuple[str, int]:
    """Read the first piece and any that a rule runs on into. Returns how many that was."""
    text = (behind + "".join(pieces)).translate(_PLAIN_FORMS)
    position, *ends = accumulate(map(len, pieces), initial=len(behind))
    spoken, count = "", 1
    while position < ends[count - 1]:
        said, position = _read_at(rules, text, position)
        spoken += f" {said}" if would_merge(spoken, said) else said
        while position > ends[count - 1]:
            count += 1
    return " ".join(spoken.split()), count


def _read_at(rules: Sequence[Rule], text: str, position: int) -> tuple[str, int]:
    for candidate in rules:
        if match := candidate.pattern.match(text, position):
            return candidate.say(match), match.end()
    if kept := _WORD.match(text, position) or _HEARD.match(text, position):
        return kept[0], kept.end()
    return "", position + 1
