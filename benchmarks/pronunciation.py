"""How often our English phonemes really differ from misaki's dictionary, which Kokoro learnt from.

    python -m benchmarks.pronunciation FOLDER [--gold us_gold.json] [--errors]

Running words are those of the held-out sentences of `benchmarks.homographs`, whose FOLDER this
takes. The commonest words are wordfreq's, each said alone. Only words that the dictionary has are
compared, and any of its readings counts. Weak vowels, lesser stresses and flaps are no difference,
nor is the stress of a word of one syllable.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from wordfreq import top_n_list

from benchmarks.homographs import segments_of, wikipedia
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.engines.kokoro.g2p.symbols import VOWELS
from sonorant.text.segment import Segment, Word

COMMONEST = 31_000
WEAK_FORMS = {"a": "ɐ", "am": "ɐm", "an": "ɐn", "the": "ðə", "to": "tə tʊ"}
"""The readings that misaki's code gives beside its dictionary's."""


def plain(phonemes: str) -> str:
    """Phonemes without the details that dictionaries disagree on."""
    kept = re.sub(r"[^\w]|ˌ", "", phonemes)
    kept = re.sub("(?<!ˈ)[ɪᵻᵊ]", "ə", re.sub("[ɾTʔ]", "t", kept))
    kept = re.sub("ə(?=[ln])", "", kept)
    return kept.replace("ˈ", "") if len(re.findall(f"[{VOWELS}]", phonemes)) == 1 else kept


def _read(phonemiser: Phonemiser, segments: list[Segment]) -> Iterator[tuple[str, str]]:
    for segment in segments:
        for word, phonemes in zip(segment.words, phonemiser.phonemise(segment), strict=True):
            yield word.spoken.strip(' "“”(),.;:!?'), phonemes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gold", type=Path, help="instead of the installed misaki's")
    parser.add_argument("--errors", action="store_true", help="print the commonest differences")
    arguments = parser.parse_args()
    gold = json.loads(
        (arguments.gold or resources.files("misaki.data") / "us_gold.json").read_bytes()
    )

    def readings(word: str) -> set[str]:
        entries = [gold[each] for each in (word, word.lower()) if each in gold]
        listed = [p for e in entries for p in (e.values() if isinstance(e, dict) else [e]) if p]
        return set(map(plain, listed + WEAK_FORMS.get(word.lower(), "").split()))

    sentences = [example.sentence for example in wikipedia(arguments.folder)[1]]
    phonemiser = Phonemiser()
    for name, segments in (
        ("Running words", [segment for text in sentences for segment in segments_of(text)]),
        (
            "Commonest words",
            [Segment((Word(w, w, 0),), "en") for w in top_n_list("en", COMMONEST) if w in gold],
        ),
    ):
        known = [(word, said) for word, said in _read(phonemiser, segments) if readings(word)]
        wrong = Counter((word, said) for word, said in known if plain(said) not in readings(word))
        for (word, said), count in wrong.most_common(80) if arguments.errors else ():
            print(f"  {count} {word} {said.strip()}")
        print(f"{name}: {wrong.total() / len(known):.2%} of {len(known)} differ")


if __name__ == "__main__":
    main()
