"""Sentences with labelled polyphones, and their way through the text path."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sonorant.engines.catalogue import find_model
from sonorant.errors import Unsupported
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter

_LABEL = re.compile(r"\[([a-z]+[1-5])]")


@dataclass(frozen=True)
class Sentence:
    text: str
    labels: dict[int, str]
    """Pinyin, by the character's place in the text."""


def read_cpp(folder: Path) -> tuple[list[Sentence], list[Sentence]]:
    """CPP's development set: nine tenths to fit on, and a seeded tenth to measure on."""
    lines, labels = (
        (folder / name).read_text("utf-8").splitlines() for name in ("dev.sent", "dev.lb")
    )
    sentences = [
        Sentence(line.replace("▁", ""), {line.index("▁"): label.replace("u:", "v")})
        for line, label in zip(lines, labels, strict=True)
    ]
    random.Random(0).shuffle(sentences)
    return sentences[len(sentences) // 10 :], sentences[: len(sentences) // 10]


def labelled(marked: str) -> Sentence:
    """From the form 这只[zhi1]猫."""
    text, labels = "", {}
    *parts, rest = _LABEL.split(marked)
    for part, label in zip(parts[::2], parts[1::2], strict=True):
        text += part
        labels[len(text) - 1] = label
    return Sentence(text + rest, labels)


def read_labelled(path: Path) -> list[Sentence]:
    lines = [line for line in path.read_text("utf-8").splitlines() if not line.startswith("#")]
    return [labelled(marked) for line in lines for marked in line.split()]


def locate(sentence: Sentence) -> Iterator[tuple[str, Segment, int, int]]:
    """Each label, with its character's segment, word, and place in the word as it is spoken."""
    model = find_model("kokoro")
    segmenter = Segmenter(model.segment_sizes, model.languages, language="zh")
    try:
        segmenter.feed(sentence.text)
        segmenter.flush()
        segments = list(iter(segmenter.next_segment, None))
    except Unsupported:
        return
    for segment in segments:
        for index, word in enumerate(segment.words):
            for place, label in sentence.labels.items():
                within = word.spoken.rfind(sentence.text[place])
                if word.start <= place < word.start + len(word.written) and within >= 0:
                    yield label, segment, index, within
