"""The readings of Chinese characters that depend on their neighbours, which pypinyin cannot see."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

_NUMERALS = "零〇一二三四五六七八九十"
_COUNTS = f"{_NUMERALS}两兩几幾每"
_DEGREES = "很太真最更较較挺越么麼多"
_PRONOUNS = "我你您他她它咱们們"

# Each pattern matches one character of a clause in which spaces stand around the words.
_POLYPHONES = tuple(
    (re.compile(pattern), syllable)
    for pattern, syllable in (
        (rf"(?<=[^{_COUNTS}这這那块塊片的] )地(?= \S)", "de5"),
        (r"(?<=\S )得(?= \S)", "de5"),
        (r"(?<=[长長跑走说說做写寫吃睡玩过過来來变變看听聽唱])得(?= \S)", "de5"),
        (rf"(?<=[{_PRONOUNS}就还還也都总總] )得(?= [^了])", "dei3"),
        (rf"(?<=[{_DEGREES}])[长長](?= )|(?<=[{_DEGREES}] )[长長](?= )", "chang2"),
        (rf"(?<=[{_COUNTS}])只|(?<=[{_COUNTS}] )只(?= )", "zhi1"),
        (rf"(?<=[{_COUNTS}])行(?= )|(?<=[{_COUNTS}] )行(?= )", "hang2"),
        (r"[还還](?= ?[钱錢书書给給])", "huan2"),
        (rf"(?<=[ {_PRONOUNS}])教(?= [{_PRONOUNS}])", "jiao1"),
        (r"(?<= )[调調](?= ?[到成高低大小亮暗])", "tiao2"),
    )
)


def in_context(words: Sequence[str], pinyin: Sequence[Sequence[str]]) -> list[list[str]]:
    """Correct the numbered pinyin of each word of a clause."""
    syllables = [syllable for word in pinyin for syllable in word]
    spaced = f" {' '.join(words)} "
    for pattern, syllable in _POLYPHONES:
        for match in pattern.finditer(spaced):
            syllables[match.start() - spaced.count(" ", 0, match.start())] = syllable
    _change_yi_and_bu(spaced, syllables)
    bounds = pairwise(accumulate(map(len, words), initial=0))
    return [_change_third_tones(syllables[start:end]) for start, end in bounds]


def _change_yi_and_bu(spaced: str, syllables: list[str]) -> None:
    """不 rises before a falling tone. So does 一 when it counts, and otherwise it then falls."""
    counting = (
        rf"(?<![第{_NUMERALS}])(?<![第{_NUMERALS}] )(?<= )一(?! ?[{_NUMERALS}月号號日点點楼樓])"
    )
    for match in re.finditer(rf"(不|{counting})(?= ?\S)", spaced):
        index = match.start() - spaced.count(" ", 0, match.start())
        before_falling = syllables[index + 1].endswith("4")
        if syllables[index] in ("bu4", "yi1"):
            syllables[index] = syllables[index][:-1] + ("2" if before_falling else "4")


def _change_third_tones(word: list[str]) -> list[str]:
    """Within a word, a third tone rises before another."""
    changed = [
        this[:-1] + "2" if this[-1] == following[-1] == "3" else this
        for this, following in pairwise(word)
    ]
    return [*changed, word[-1]]
