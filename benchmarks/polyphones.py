"""How often a Mandarin polyphone gets the right reading, from text to pinyin.

    python -m benchmarks.polyphones CPP [--errors]

CPP is a folder with `dev.sent` and `dev.lb`, from https://github.com/kakaobrain/g2pM. The figure
is for the tenth of it that `tools.fit_polyphones` holds out.
"""

import argparse
from pathlib import Path

from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.text.characters import count_han
from tests.support.polyphones import Sentence, locate, read_cpp, read_labelled


def count_right(phonemiser: Phonemiser, sentence: Sentence, *, show_errors: bool) -> int:
    """A character that the text path loses counts as wrong."""
    right = 0
    for label, segment, index, place in locate(sentence):
        spoken = segment.words[index].spoken
        pinyin = phonemiser.pronounce(segment)[index].pinyin[count_han(spoken[:place]) :]
        if pinyin[:1] == (label,):
            right += 1
        elif show_errors:
            print(f"  {spoken[place]} {' '.join(pinyin[:1])}, not {label}: {segment.text}")
    return right


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cpp", type=Path)
    parser.add_argument("--errors", action="store_true", help="list the wrong readings")
    arguments = parser.parse_args()
    phonemiser = Phonemiser()
    for name, sentences in {
        "CPP, held out": read_cpp(arguments.cpp)[1],
        "Everyday": read_labelled(Path(__file__).with_suffix(".txt")),
    }.items():
        right = sum(count_right(phonemiser, one, show_errors=arguments.errors) for one in sentences)
        total = sum(len(sentence.labels) for sentence in sentences)
        print(f"{name}: {right} of {total}, {right / total:.1%}")


if __name__ == "__main__":
    main()
