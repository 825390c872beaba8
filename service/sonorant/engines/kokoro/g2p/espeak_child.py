"""The script that runs espeak-ng for `EspeakProcess`. It imports only the standard library.

Its argument is the library's path, and its working directory holds the library's data. Each line of
input is JSON, `[voice, texts]`. Each line of output is the texts' IPA as a JSON list, or null if
there is no such voice.
"""

import ctypes
import json
import sys

SEPARATOR = "|"
"""Between the phonemes of a word."""

_SYNCHRONOUS = 2
_UTF8 = 1
_SEPARATED_IPA = 2 | ord(SEPARATOR) << 8
_DO_NOT_EXIT = 0x8000


def main(library: str) -> None:
    espeak = ctypes.CDLL(library)
    espeak.espeak_TextToPhonemes.restype = ctypes.c_char_p
    # The path is relative, because espeak keeps paths in buffers of 160 bytes.
    espeak.espeak_Initialize(_SYNCHRONOUS, 0, b".", _DO_NOT_EXIT)
    current = None
    for line in sys.stdin:
        voice, texts = json.loads(line)
        if voice != current:
            current = voice if espeak.espeak_SetVoiceByName(voice.encode()) == 0 else None
        reply = [_transcribe(espeak, text) for text in texts] if current else None
        print(json.dumps(reply), flush=True)


def _transcribe(espeak: ctypes.CDLL, text: str) -> str:
    buffer = ctypes.create_string_buffer(text.encode())
    cursor = ctypes.c_void_p(ctypes.addressof(buffer))
    clauses = []
    while cursor.value:
        clause = espeak.espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, _SEPARATED_IPA)
        clauses.append(clause.decode(errors="ignore"))
    return " ".join(clauses)


if __name__ == "__main__":
    main(sys.argv[1])
