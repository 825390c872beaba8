"""How many English homographs get the right phonemes, from the text as a request would bring it.

    python -m benchmarks.homographs FOLDER [--errors]

FOLDER has `train.tsv` and `wordids.tsv` of WikipediaHomographData. A seeded tenth of it, and the
model-labelled everyday sentences of `homographs.txt`, are measured and never fitted on. A reading
is right if its phonemes are nearer to the labelled pronunciation than to the word's others.
"""

import argparse
import csv
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from sonorant.engines.catalogue import find_model
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.engines.kokoro.g2p.accents import from_ipa
from sonorant.engines.kokoro.g2p.dictionary import Dictionary
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter

_KOKORO = find_model("kokoro")
_MARKED = re.compile(r"(\w+)/(\w+)")
_SENSES = {"v": "verb", "n": "other"}
_AMENDED = {
    "abuses_vrb": "ə'bjuːzəz",
    "document_nou": "'dɑːkjəmənt",
    "elaborate_vrb": "ə'læbɚˌeɪt",
    "moderate_vrb": "'mɑːdɚˌeɪt",
    "ornament_vrb": "'ɔːɹnəˌmɛnt",
    "tear_nou": "'tɪɹ",
}
"""Where the set's transcription is so far from a dictionary's that the other sense is as near."""


@dataclass(frozen=True)
class Example:
    sentence: str
    start: int
    word: str
    """In lower case."""
    label: str

    def locate(self) -> tuple[Segment, int] | None:
        """The segment that Kokoro would get, and the homograph's place among its words."""
        for segment in segments_of(self.sentence):
            for index, word in enumerate(segment.words):
                if word.start <= self.start < word.start + len(word.written):
                    return segment, index
        return None


def segments_of(text: str) -> Iterator[Segment]:
    segmenter = Segmenter(_KOKORO.segment_sizes, _KOKORO.languages, language="en")
    segmenter.feed(text)
    segmenter.flush()
    return iter(segmenter.next_segment, None)


def wikipedia(folder: Path) -> tuple[list[Example], list[Example]]:
    """The nine tenths to fit on, and the tenth that is held out."""
    examples = []
    for row in _rows(folder / "train.tsv"):
        start = len(row["sentence"].encode()[: int(row["start"])].decode())
        examples.append(Example(row["sentence"], start, row["homograph"], row["wordid"]))
    random.Random(0).shuffle(examples)
    tenth = len(examples) // 10
    return examples[tenth:], examples[:tenth]


def wikipedia_pronunciations(folder: Path) -> dict[str, dict[str, str]]:
    """Each homograph's phonemes by label."""
    words: dict[str, dict[str, str]] = defaultdict(dict)
    for row in _rows(folder / "wordids.tsv"):
        ipa = _AMENDED.get(row["wordid"]) or re.sub(r"\d", "", row["pronunciation"])
        words[row["homograph"]][row["wordid"]] = from_ipa(ipa, british=False)
    return words


def marked(lines: Iterable[str]) -> Iterator[Example]:
    """The examples in lines such as `Use/v the lead/metal pipe/n.`"""
    for line in lines:
        for match in _MARKED.finditer(line):
            start = len(_MARKED.sub(r"\1", line[: match.start()]))
            sense = _SENSES.get(match[2], match[2])
            yield Example(_MARKED.sub(r"\1", line), start, match[1].lower(), sense)


def nearest(phonemes: str, candidates: Mapping[str, str]) -> str | None:
    """The label of the nearest candidate, or None if two are as near."""
    distances = {label: _distance(phonemes, each) for label, each in candidates.items()}
    best = [label for label in distances if distances[label] == min(distances.values())]
    return best[0] if len(best) == 1 else None


def _distance(first: str, second: str) -> tuple[int, int]:
    """Dictionaries disagree on weak vowels and lesser stresses, so these only settle a tie."""
    plain = [re.sub("(?<!ˈ)[ɪᵊᵻʌɜ]", "ə", each).replace("ˌ", "") for each in (first, second)]
    return Levenshtein.distance(*plain), Levenshtein.distance(first, second)


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _is_right(phonemiser: Phonemiser, example: Example, candidates: Mapping[str, str]) -> bool:
    if not (found := example.locate()):
        return False
    segment, index = found
    # One written word may be several spoken ones, as "lead-based" is.
    spoken = min(
        re.findall(r"\w+", phonemiser.phonemise(segment)[index]),
        key=lambda part: min(_distance(part, each) for each in candidates.values()),
        default="",
    )
    return bool(spoken) and nearest(spoken, candidates) == example.label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--errors", action="store_true", help="print each wrong reading")
    arguments = parser.parse_args()
    phonemiser, dictionary = Phonemiser(), Dictionary(british=False)
    everyday = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    labelled = wikipedia_pronunciations(arguments.folder)

    def senses(word: str) -> Mapping[str, str]:
        singular = dictionary.senses(word[:-1]).items()
        return dictionary.senses(word) or {k: dictionary.inflect(v, "s") for k, v in singular}

    for name, examples, candidates in (
        ("Held-out tenth", wikipedia(arguments.folder)[1], labelled.__getitem__),
        ("Everyday", list(marked(everyday)), senses),
    ):
        wrong = [
            each for each in examples if not _is_right(phonemiser, each, candidates(each.word))
        ]
        for each in wrong if arguments.errors else ():
            print(f"  {each.word} ({each.label}): {each.sentence}")
        print(f"{name}: {1 - len(wrong) / len(examples):.1%} of {len(examples)}")


if __name__ == "__main__":
    main()
