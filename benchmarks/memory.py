"""Resident memory over 500 varied texts, every tenth with a reference never seen before.

python -m benchmarks.memory CLIPS     (a folder of clips with .lab transcripts)
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.server import running_server
from benchmarks.speakers import read_speakers
from benchmarks.texts import ENGLISH, MANDARIN

REQUESTS = 500


def main() -> None:
    speakers, chance = read_speakers(Path(sys.argv[1])), random.Random(0)
    words = " ".join(ENGLISH).split()
    with running_server() as server:
        print(f"warm          {server.megabytes:.0f} MB")
        for count in range(1, REQUESTS + 1):
            text = " ".join(chance.choices(words, k=1 + int(chance.expovariate(1 / 7))))
            references = []
            if count % 10 == 0:
                speaker = chance.choice(speakers)
                references = [replace(speaker, text=f"{speaker.text} {count}").reference]
            text = chance.choice(MANDARIN) if count % 7 == 0 else text
            server.client.tts(text, references=references, format=chance.choice(["wav", "mp3"]))
            if count in (50, 250, REQUESTS):
                print(f"request {count:3}   {server.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
