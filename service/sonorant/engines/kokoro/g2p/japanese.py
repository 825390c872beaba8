"""Japanese G2P: Open JTalk reads kanji, numbers and counters, and its phonemes become misaki's.

Kokoro was trained without pitch accents, so none are written.
"""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import Any

from sonorant.errors import Unsupported
from sonorant.text.segment import Pronunciation

_READABLE = re.compile(r"[\dA-Z%][\dA-Z.,:&-]*|[a-z]")
_WOULD_MERGE = re.compile("[0-9A-Za-z]{2}")
_SYMBOLS = {
    "u": "ɯ", "g": "ɡ", "r": "ɾ", "y": "j", "w": "β", "f": "ɸ", "z": "ʣ", "j": "ʥ",
    "sh": "ɕ", "ch": "ʨ", "ts": "ʦ", "ny": "ɲ", "hy": "ç", "ky": "kʲ", "gy": "ɡʲ", "by": "bʲ",
    "py": "pʲ", "my": "mʲ", "ry": "ɾʲ", "ty": "tʲ", "dy": "dʲ", "fy": "ɸʲ", "kw": "kᵝ", "gw": "ɡᵝ",
    "A": "a", "I": "i", "U": "ɯ", "E": "e", "O": "o", "N": "ɴ", "cl": "ʔ",
    **{same: same for same in "aieokstdnhbpmv"},
}  # fmt: skip
"""Open JTalk's phonemes. It writes a devoiced vowel as a capital."""
_ALLOPHONES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"([aiɯeo])\1", r"\1ː"),
        ("ni", "ɲi"),
        ("hi", "çi"),
        ("ʣɯ", "zɯ"),
        ("(?<=[kɡbpmɾtdvɸʦ])i", "ʲi"),
        ("(?<=[szʦʲɕʥʨɲç])ɯ", "ɨ"),
        (r"ɴ(?=\|?[mpb])", "m"),
        (r"ɴ(?=\|?[kɡ])", "ŋ"),
        (r"ɴ(?=\|?[ɲʨʥ])", "ɲ"),
        (r"ɴ(?=\|?[ntdɾz])", "n"),
    )
)

Morpheme = Mapping[str, Any]


class JapaneseG2P:
    """Holds Open JTalk, whose dictionaries are too large for the base install."""

    def __init__(self) -> None:
        try:
            import pyopenjtalk
        except ImportError as error:
            raise Unsupported(
                "Kokoro needs the extra `ja` to read Japanese: pip install '.[ja]'"
            ) from error
        self._analyse = pyopenjtalk.g2p_mapping

    @staticmethod
    def reads(text: str) -> bool:
        """Numbers, and Latin letters that are said by their names."""
        return _READABLE.fullmatch(text) is not None

    def read(self, clause: Sequence[str], before: str, after: str) -> list[Pronunciation]:
        """One for each text. A morpheme's phonemes go to the text in which it starts."""
        # Two numbers or abbreviations in a row must not run together.
        texts = [
            text + " " * bool(_WOULD_MERGE.fullmatch(text[-1:] + following[:1]))
            for text, following in pairwise([*clause, ""])
        ]
        ends = list(accumulate(map(len, texts)))
        # Open JTalk complains on stderr of a length mark that has no vowel before it.
        text = re.sub("^ー+", lambda marks: " " * len(marks[0]), "".join(texts))
        morphemes: list[Morpheme] = [each for each in self._analyse(text) if _sounds(each)]
        phonemes, index = [""] * len(texts), 0
        for this, following in zip_longest(morphemes, morphemes[1:]):
            # A morpheme that has no characters of its own, as the ten in 31, starts at 0.
            index = max(index, bisect_right(ends, this["char_span"][0]))
            if following and _same_word(this, following):
                phonemes[index] += _in_context(_sounds(this), _sounds(following))
            else:
                phonemes[index] += _in_context(_sounds(this), "") + " "
        return [Pronunciation(each) for each in phonemes]


def _sounds(morpheme: Morpheme) -> str:
    return "".join(_SYMBOLS.get(phoneme, "") for phoneme in morpheme["phonemes"])


def _same_word(this: Morpheme, following: Morpheme) -> bool:
    """Endings and counters join the word before them. Other particles stand alone."""
    if _sounds(this).endswith("ʔ") or _sounds(following).startswith(("ʔ", "ɴ")):
        return True
    stands_alone = following["pos"] == "助詞" and following["pos_group1"] != "接続助詞"
    return following["chain_flag"] == 1 and not stands_alone


def _in_context(sounds: str, following: str) -> str:
    """Apply the allophones. The word's next morpheme matters only to a final ん."""
    text = f"{sounds}|{following}"
    for pattern, replacement in _ALLOPHONES:
        text = pattern.sub(replacement, text)
    return text.partition("|")[0]
