"""The pinyin of each character of a clause, with polyphones settled by their context.

A linear model scores each reading that a character can have. Its evidence is what the phrase
dictionaries say, what g2pM's LSTM predicts, and the neighbouring words. g2pM (Park and Lee,
https://arxiv.org/abs/2004.03136) learnt from an encyclopedia, and alone it misreads everyday
speech. `tools/fit_polyphones.py` fits the weights.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from g2pM import G2pM
from g2pM.g2pM import BOS_TOKEN, EOS_TOKEN, UNK_TOKEN
from numpy.typing import NDArray

from sonorant.engines.kokoro.g2p.mandarin_dictionary import MandarinDictionary

WEIGHTS = Path(__file__).parents[1] / "data" / "polyphones.json"
_CONTEXT = 16
"""How many characters the LSTM reads on each side of a clause."""
_SYLLABLE = re.compile("(?!xx)[a-z:]+[1-5]")
_LONGEST_PART = 4
_LEAST_LOG_PROBABILITY = -8.0
_WIDE_MARKS = str.maketrans(",.:;!?()", "，。：；！？（）")
_NUMERALS = dict.fromkeys("零一二两三四五六七八九十百千万几", "#")

Features = dict[str, float]
Candidates = dict[str, Features]
"""The readings that one character could have, each with the evidence for it."""
Floats = NDArray[np.float64]


class PolyphoneReader:
    """Holds the dictionaries and both models."""

    def __init__(self, dictionary: MandarinDictionary) -> None:
        self._dictionary = dictionary
        self._lstm = _G2pM()
        self._weights: Mapping[str, float] = json.loads(WEIGHTS.read_bytes())

    def pinyin(self, clause: str, before: str, after: str) -> list[str]:
        """A syllable for each character, before tone sandhi; an empty one if it is not known."""
        return [
            max(readings, key=lambda reading: self._score(readings[reading]), default="")
            for readings in self.candidates(clause, before, after)
        ]

    def _score(self, features: Features) -> float:
        return sum(self._weights.get(name, 0.0) * value for name, value in features.items())

    def candidates(self, clause: str, before: str, after: str) -> list[Candidates]:
        before, after = before[-_CONTEXT:], after[:_CONTEXT]
        text = self._dictionary.cedict.simplified(before + clause + after)
        span = slice(len(before), len(before) + len(clause))
        predictions = iter(self._lstm.log_probabilities(text.translate(_WIDE_MARKS), span))
        words = ["", *self._dictionary.cut(text[span], guess_words=False), ""]
        written = iter(clause)
        return [
            self._weigh(next(written), words[place - 1 : place + 2], index, next(predictions))
            for place, word in enumerate(words)
            for index in range(len(word))
        ]

    def _weigh(
        self, written: str, words: Sequence[str], index: int, predicted: Mapping[str, float]
    ) -> Candidates:
        """For the character at `index` in the middle one of three words."""
        character = words[1][index]
        own = self._dictionary.cedict.traditional_readings(written) & set(predicted)
        if written != character and len(own) == 1 < len(predicted):
            return {own.pop(): {}}
        usual = self._dictionary.usual_reading(character)
        votes = sorted(set(self._votes(words, index)))
        readings = [*(predicted or filter(None, [usual])), *(reading for _, reading in votes)]
        if len(set(readings)) < 2:
            return {reading: {} for reading in readings}
        is_listed = any(self._dictionary.readings_in(words[1], index))
        kind = "listed" if is_listed else "alone" if words[1] == character else "part"
        context = [*(_around_word(words) if is_listed else self._around_character(words, index))]
        candidates = {}
        for reading in readings:
            sources = [source for source, voted in votes if voted == reading]
            if is_listed and not sources:
                # Only examples of this very word can overrule it, as with 都会 after 我们.
                names = ["overrules", *(f"{character}{reading} {name}" for name in context)]
                candidates[reading] = dict.fromkeys(names, 1.0)
                continue
            sources += [f"{kind} usual"] * (reading == usual)
            names = [*sources, *(f"{character}{reading} {name}" for name in [*sources, *context])]
            if kind == "alone":
                # What one verb's neighbours teach holds for the others too.
                uses = self._dictionary.cedict.uses(character, reading)
                names += [f"{use} {name}" for use in uses for name in context]
            # From 0 to 2, so that it counts for a reading and never against it.
            lstm = max(predicted.get(reading, -np.inf) - _LEAST_LOG_PROBABILITY, 0) / 4
            candidates[reading] = dict.fromkeys(names, 1.0)
            if len(predicted) > 1:
                candidates[reading] |= {f"{kind} lstm": lstm, f"{character} {kind} lstm": lstm}
        return candidates

    def _votes(self, words: Sequence[str], index: int) -> Iterator[tuple[str, str]]:
        """The readings that dictionaries give in the word, or else in phrases over its place."""
        previous, word, _ = words
        if votes := [*self._dictionary.readings_in(word, index)]:
            yield from votes
            return
        text, place = "".join(words), len(previous) + index
        for start in range(max(place - _LONGEST_PART + 1, 0), place + 1):
            for end in range(max(place + 1, start + 2), min(start + _LONGEST_PART, len(text)) + 1):
                inside = len(previous) <= start and end <= len(previous) + len(word)
                for source, reading in self._dictionary.readings_in(text[start:end], place - start):
                    yield f"{source}-{'inside' if inside else 'across'}", reading

    def _around_character(self, words: Sequence[str], index: int) -> Iterator[str]:
        previous, word, following = words
        # jieba has many phrases, such as 跑得快, that are not words.
        left, right = word[:index] or previous, word[index + 1 :] or following
        left_class, right_class = (self._class_of(each) for each in (left, right))
        yield from ["alone"] if len(word) == 1 else ["part", f"in {word}"]
        yield from (f"<{_NUMERALS.get(left[-1:], left[-1:])}", f"<<{left}", f"<{left_class}")
        yield from (f">{_NUMERALS.get(right[:1], right[:1])}", f">>{right}", f">{right_class}")
        yield f"{left_class}_{right_class}"

    def _class_of(self, word: str) -> str:
        if word[:1] in _NUMERALS:
            return "m"
        return self._dictionary.word_class(word) if word else "$"


def _around_word(words: Sequence[str]) -> Iterator[str]:
    previous, word, following = words
    yield from (f"in {word}", f"{word}<{previous[-1:]}", f"{word}>{following[:1]}")


class _G2pM:
    """g2pM's bidirectional LSTM. The package gives only its best guess, and not how sure it is."""

    def __init__(self) -> None:
        self._model = G2pM()
        self._classes = {reading: index for index, reading in self._model.idx2class.items()}

    def log_probabilities(self, text: str, span: slice) -> list[dict[str, float]]:
        """Of each reading that g2pM knows for each character in the span."""
        model = self._model
        readings = [model.cedict.get(character, []) for character in text[span]]
        logits = np.zeros((len(readings), len(self._classes)))
        if any(len(each) > 1 for each in readings):
            logits = model.fc_layer(self._states(text)[span])
        return [self._softmax(row, each) for row, each in zip(logits, readings, strict=True)]

    def _softmax(self, logits: Floats, readings: Sequence[str]) -> dict[str, float]:
        # CC-CEDICT writes xx5 for an unknown reading, and gives a few units two syllables.
        readings = [reading for reading in readings if _SYLLABLE.fullmatch(reading)]
        if len(readings) < 2:
            return {reading.replace("u:", "v"): 0.0 for reading in readings}
        scores = logits[[self._classes[reading] for reading in readings]]
        scores -= np.logaddexp.reduce(scores)
        return {r.replace("u:", "v"): float(s) for r, s in zip(readings, scores, strict=True)}

    def _states(self, text: str) -> Floats:
        """[characters, 64]"""
        model, ids = self._model, self._model.char2idx
        tokens = [ids.get(each, ids[UNK_TOKEN]) for each in (BOS_TOKEN, *text, EOS_TOKEN)]
        inputs = model.embeddings[tokens]
        forward = inputs @ model.weight_ih.T + model.bias_ih + model.bias_hh
        backward = (
            inputs @ model.weight_ih_reverse.T + model.bias_ih_reverse + model.bias_hh_reverse
        )
        halves = (
            _lstm(forward, model.weight_hh),
            _lstm(backward[::-1], model.weight_hh_reverse)[::-1],
        )
        return np.concatenate(halves, 1)[1:-1]


def _lstm(projected: Floats, recurrent: Floats) -> Floats:
    """[steps, width], from inputs that are already projected to torch's four gates."""
    states = np.zeros((len(projected), recurrent.shape[1]))
    hidden = cell = np.zeros(recurrent.shape[1])
    for step, inputs in enumerate(projected):
        gates = (inputs + recurrent @ hidden).reshape(4, -1)
        write, keep, _, output = 0.5 + 0.5 * np.tanh(gates / 2)  # The sigmoid, without overflow.
        cell = keep * cell + write * np.tanh(gates[2])
        hidden = states[step] = output * np.tanh(cell)
    return states
