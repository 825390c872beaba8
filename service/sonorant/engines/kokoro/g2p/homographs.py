"""Which sense of a homograph a sentence has, from a small network on the words around it.

`tools/fit_homographs.py` fits the network. It sees the sentence so far, but ahead only a few words
of the clause, which is all that live text is sure to have when the word is spoken.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sonorant.engines.kokoro.g2p.dictionary import DATA

MODEL = DATA / "homographs.safetensors"
BEHIND, AHEAD = 12, 5
"""How many tokens the network sees on each side."""
NEAR = 3
"""It knows the order of this many on each side, and takes the others as a bag of words."""
ENDINGS = ("ly", "ed", "ing", "s", "")
"""An unknown word is known by its ending."""

_CONTRACTIONS = {
    "n't": "not",
    "'ve": "have",
    "'ll": "will",
    "'d": "would",
    "'re": "are",
    "'m": "am",
}
_CONTRACTION = re.compile(f"(.+?)({'|'.join(_CONTRACTIONS)}|'s)")
_SAME_AS = {**_CONTRACTIONS, "ca": "can", "wo": "will", "“": '"', "”": '"', "!": ".", "…": "."}
_WITHIN_A_CLAUSE = re.compile(r"""[\w'"“”-]""")


@dataclass(frozen=True)
class Context:
    """What the network sees of a sentence."""

    words: list[int]
    """[BEHIND + AHEAD] rows of the embedding table, with 0 beyond the ends."""
    flags: list[bool]

    @classmethod
    def of(
        cls, homograph: str, tokens: Sequence[str], index: int, vocabulary: Mapping[str, int]
    ) -> "Context":
        own, *ahead = _expand(tokens[index : index + 1 + AHEAD])
        behind = ["", *_expand(tokens[max(index - BEHIND, 0) : index])]
        for count, token in enumerate(ahead):
            if not _WITHIN_A_CLAUSE.match(token):
                del ahead[count + 1 :]
                break
        else:
            ahead.append(".")
        behind = ([""] * BEHIND + behind)[-BEHIND:]
        ahead = (ahead + [""] * AHEAD)[:AHEAD]
        is_first = not any(map(str.isalnum, behind))
        flags = [
            is_first,
            own.istitle() and not is_first,
            own.lower().endswith("s") and not homograph.endswith("ss"),
            behind[-1].istitle() and any(behind[:-1]),
            ahead[0].istitle(),
        ]
        return cls([_row(token, vocabulary) for token in behind + ahead], flags)


class Homographs:
    """The fitted network. Any thread may call it."""

    def __init__(self, tensors: Mapping[str, NDArray[np.generic]]) -> None:
        names = json.loads(tensors["names"].tobytes())
        self._vocabulary = {word: row for row, word in enumerate(names["vocabulary"])}
        self.senses: dict[str, dict[str, int]] = {}
        for row, (word, sense) in enumerate(names["senses"]):
            self.senses.setdefault(word, {})[sense] = row
        self._embeddings, self._scale = tensors["embeddings"], tensors["scale"].astype(np.float32)
        self._hidden = tensors["hidden"].astype(np.float32)
        self._output = tensors["output"].astype(np.float32)

    @classmethod
    def load(cls) -> "Homographs":
        return cls(load_file(MODEL))

    def __contains__(self, word: str) -> bool:
        return word in self.senses

    def choose(self, homograph: str, tokens: Sequence[str], index: int) -> str:
        """The sense of `tokens[index]`, which is the homograph or an inflection of it."""
        context = Context.of(homograph, tokens, index, self._vocabulary)
        vectors = self._embeddings[context.words].astype(np.float32) * self._scale
        near = vectors[BEHIND - NEAR : BEHIND + NEAR]
        behind, ahead = vectors[:BEHIND].sum(0) / BEHIND**0.5, vectors[BEHIND:].sum(0) / AHEAD**0.5
        flags = [*context.flags, True]
        hidden = np.maximum(self._hidden @ np.concatenate([*near, behind, ahead, flags]), 0)
        features = np.concatenate([hidden, near[NEAR - 1], near[NEAR], behind + ahead, flags])
        senses = self.senses[homograph]
        return max(senses, key=lambda sense: float(self._output[senses[sense]] @ features))


def _expand(tokens: Sequence[str]) -> list[str]:
    """Make two tokens of each contraction."""
    matches = ((token, _CONTRACTION.fullmatch(token)) for token in tokens)
    return [part for token, match in matches for part in (match.groups() if match else [token])]


def _row(token: str, vocabulary: Mapping[str, int]) -> int:
    word = token.lower()
    word = "ten" if word[-1:].isdigit() else _SAME_AS.get(word, word)
    if word in vocabulary:
        return vocabulary[word]
    return vocabulary["-" + next(filter(word.endswith, ENDINGS)) + "?"]
