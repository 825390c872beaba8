"""Fuzzes Kokoro's text path, from bytes to phonemes, and fails on anything but a clear refusal.

    python -m benchmarks.fuzz_text --seconds 600
    python -m benchmarks.fuzz_text --first 1234 --seconds 0    # one case again

A case is made from its number alone. The number in hand is always the last on standard error, so
that even a crash in native code can be repeated.
"""

import argparse
import faulthandler
import logging
import sys
import time
import traceback
from collections import Counter
from itertools import count
from logging.handlers import BufferingHandler

from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.checkpoint import load_vocabulary
from sonorant.engines.kokoro.g2p import Phonemiser, espeak_process
from sonorant.errors import InvalidInput
from tests.support.odd_texts import MODEL, case_for, phonemise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    options = parser.parse_args()
    faulthandler.enable()
    restarts = BufferingHandler(sys.maxsize)
    logging.getLogger(espeak_process.__name__).addHandler(restarts)
    vocabulary = load_vocabulary(LoadOptions(MODEL.source, MODEL.revision))
    phonemiser = Phonemiser()
    phonemiser.warm_up()
    outcomes: Counter[str] = Counter()
    slowest = 0.0, options.first
    deadline = time.monotonic() + options.seconds
    for number in count(options.first):
        print(number, end="\r", file=sys.stderr)
        case, began = case_for(number), time.process_time()
        try:
            outcome = "spoken" if phonemise(case, phonemiser, vocabulary) else "silent"
        except InvalidInput:
            outcome = "refused"
        except Exception:
            outcome = "failed"
            print(f"Case {number}: {case}\n{traceback.format_exc()}", flush=True)
        if restarts.buffer:
            outcome = "crashed espeak"
            print(f"Case {number} {outcome}: {case}", flush=True)
            restarts.flush()
        outcomes[outcome] += 1
        slowest = max(slowest, (time.process_time() - began, number))
        if time.monotonic() > deadline:
            break
    print(f"{outcomes.total()} cases: {dict(outcomes)}")
    print("The slowest took {:.2f} s: case {}".format(*slowest))
    sys.exit(bool(outcomes["failed"] or outcomes["crashed espeak"]))


if __name__ == "__main__":
    main()
