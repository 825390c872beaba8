"""Small recordings, and voices put into a folder by hand."""

import io

import numpy as np
import soundfile

from sonorant.voices.outcome import Outcome
from sonorant.voices.store import Recording

STYLE = {"style": np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3) / 7}
REFINED = Outcome(STYLE)


def sound(hertz=200, format="WAV"):
    file = io.BytesIO()
    samples = 0.3 * np.sin(2 * np.pi * hertz * np.arange(4000) / 16_000)
    soundfile.write(file, samples, 16_000, format=format)
    return file.getvalue()


FIRST = Recording(sound(200), "The first clip.")
SECOND = Recording(sound(300, "FLAC"), "第二段。")


def drop_in(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def tree(folder):
    """Every entry under a folder, with the files' contents."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
        if path.name != ".sonorant-lock"
    }


def ids(store):
    return [voice.id for voice in store.list()]
