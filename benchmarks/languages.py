"""How well Whisper small understands each language that the default model lists.

    python -m benchmarks.languages [LANGUAGE ...] [--transcripts]

Each sentence is one request, with no voice and no language named. Only British English, which
spelling cannot show, is asked for. Whisper hears the replies joined into clips.
"""

import argparse
from collections.abc import Iterator, Sequence

import jiwer
import numpy as np

from benchmarks.server import running_server
from benchmarks.texts import sentences_of
from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import find_model
from tests.support.judges import WordJudge
from tests.support.spelling import error_rate, letters

LONGEST_CLIP = 28.0
"""In seconds. Whisper takes as long over one sentence as over 30 s."""
LONGEST_HINDI_CLIP = 14.0
"""Devanagari takes so many tokens that a longer transcript may be cut off."""


def joined(clips: Sequence[Clip], longest: float) -> Iterator[Clip]:
    groups: list[list[Clip]] = [[]]
    for clip in clips:
        if sum(each.seconds for each in [*groups[-1], clip]) > longest:
            groups.append([])
        groups[-1].append(clip)
    for group in groups:
        yield Clip(np.concatenate([clip.samples for clip in group]), group[0].sample_rate)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("languages", nargs="*", default=find_model("kokoro").languages)
    parser.add_argument("--transcripts", action="store_true", help="print what Whisper wrote")
    arguments = parser.parse_args()
    judge = WordJudge()
    with running_server() as server:
        for language in arguments.languages:
            sentences = sentences_of(language)
            options = {"language": language} if "-" in language else {}
            replies = [server.clip(sentence, **options) for sentence in sentences]
            clips = list(joined(replies, LONGEST_HINDI_CLIP if language == "hi" else LONGEST_CLIP))
            text, heard = " ".join(sentences), " ".join(judge.transcribe(clips, language[:2]))
            line = f"{language:6} {error_rate([text], [heard], language[:2]):.1f}% of characters"
            if language == "ja":
                line += f" in kana, {jiwer.cer(letters(text), letters(heard)):.1%} as written"
            print(line, *[heard] * arguments.transcripts, sep="\n", flush=True)


if __name__ == "__main__":
    main()
