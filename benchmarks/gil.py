"""The share of a Kokoro job's time, on one thread, in which it holds the GIL.

    python -m benchmarks.gil

Workers can speak at most 1 / share times as fast as one does, however many cores there are. A timer
interrupts the job, and its handler asks Python whether the GIL is held. The handler is in C, since
one in Python would run only with the GIL, so this needs a compiler.
"""

import ctypes
import signal
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from sonorant.engines.allocator import keep_freed_memory
from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import LoadOptions, Speak
from sonorant.engines.kokoro.engine import Kokoro, load
from sonorant.engines.parallel import torch_threads
from tests.support.driving import prepared, run

SENTENCES = (Path(__file__).with_name("sentences") / "en.txt").read_text().splitlines()[:10]
INTERVAL_SECONDS = 0.0005
SAMPLER = """
#include <signal.h>
int PyGILState_Check(void);
long counts[2];
static void sample(int number) { counts[PyGILState_Check()]++; }
void install(void) {
    struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, 0);
}
"""


def held_share(work: Callable[[], object]) -> float:
    """Of the time that `work` takes."""
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("only the main thread gets the timer's signals")
    with TemporaryDirectory() as folder:
        path = f"{folder}/sampler.so"
        command = ["cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-"]
        subprocess.run(command, input=SAMPLER, text=True, check=True)
        sampler = ctypes.CDLL(path)
    sampler.install()
    signal.setitimer(signal.ITIMER_REAL, INTERVAL_SECONDS, INTERVAL_SECONDS)
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    free, held = (ctypes.c_long * 2).in_dll(sampler, "counts")
    return float(held / (held + free))


def gil_share(engine: Kokoro | None = None) -> float:
    """Of a warm `Speak` job, with its G2P. Encoding and sending the audio are not included."""
    model = find_model("kokoro")
    kokoro = engine or load(LoadOptions(model.source, model.revision, "cpu"))
    keep_freed_memory()  # as the server does
    spec = Speak(prepared(kokoro), seed=0)
    with torch_threads(1):
        run(kokoro, spec, SENTENCES[0])
        return held_share(lambda: [run(kokoro, spec, sentence) for sentence in SENTENCES])


if __name__ == "__main__":
    print(f"A one-thread job holds the GIL for {gil_share():.1%} of its time")
