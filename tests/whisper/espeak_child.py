"""Given espeak-ng's library and a voice, speaks standard input as 16-bit samples."""

import ctypes
import sys

SYNCHRONOUS, UTF8, WORDS_PER_MINUTE = 2, 1, 1


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
def write_samples(samples, count, events):
    sys.stdout.buffer.write(ctypes.string_at(samples, 2 * count) if count > 0 else b"")
    return 0


library, voice = sys.argv[1:]
espeak = ctypes.CDLL(library)
assert espeak.espeak_Initialize(SYNCHRONOUS, 0, b".", 0) == 22_050
espeak.espeak_ng_SetRandSeed(ctypes.c_long(1))  # or its breath noise follows the clock
espeak.espeak_SetSynthCallback(write_samples)
assert espeak.espeak_SetVoiceByName(voice.encode()) == 0
espeak.espeak_SetParameter(WORDS_PER_MINUTE, 150, 0)
text = sys.stdin.buffer.read() + b"\0"
espeak.espeak_Synth(text, ctypes.c_size_t(len(text)), 0, 1, 0, UTF8, None, None)
