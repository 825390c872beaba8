"""Seeded texts in every script and with all our markup, and their way from bytes to phonemes."""

import random
import sys
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

from sonorant.engines.catalogue import find_model
from sonorant.engines.kokoro.network.model import MAX_PHONEMES
from sonorant.engines.kokoro.pipeline import split_into_chunks
from sonorant.synthesis.text_buffer import TextBuffer, segmenter_for
from sonorant.text.files import decode_text

MODEL = find_model("kokoro")
PROSE = {
    "en": "Dr. Lee read the U.S. report and didn't close it till noon",
    "en-gb": "St. John's colour TV was a record for Henry VIII",
    "es": "¿El Sr. Núñez pagó los pingüinos del siglo XXI?",
    "fr": "M. Lefèvre n'a qu'un œuf, c'est le huitième au XIXe",
    "hi": "डॉ. शर्मा ने क़िले में पाँच किताबें पढ़ीं और कहा है।",
    "it": "Il sig. Niccolò è nell'università perché c'è più",
    "ja": "東京 で コーヒー を 三杯 飲みまし た っ ー 々 ｶﾞ か\u3099",
    "pt": "O Sr. João não põe açúcar às três, você vê",
    "zh": "银行 行长 说 一 不 了 地 儿 长大 还 〇 年 𠮷 两",
}
NUMBERS = """0 7 12 3.50 1,234 -4 1/2 ½ 2² 1st 2031-03-05 9:05 555-0100 +44 v1.2.3 1e308 007 Ⅷ ٣ ५
    99999999999999999999999999999999999999 $ € £ ¥ ₹ % ‰ °C km/h mg PM 元 円 º ª""".split()  # noqa: SIM905
MARKS = [*".,;:!?…—-'\"’“”()[]{}<>&*_`#|\\/@=+~^。，、「」।", "...", "--", "\n", "\n\n", "\r", "\t"]
WRAPPERS = [
    *r"""[%s](/%s/) [%s](https://%s.org/a) [pause:%ss] [pause:%s] [voice:%s] [%s] (%s) **%s** `%s`
    $%s$ \(\frac{%s}{%s}\) <think>%s</think> <speak>%s</speak> <!--%s--> <|%s|> &#%s; &%s; [[%s]]
    [pitch:%s] [%s][%s] [[%s|%s]] ==%s== %s《%s》 <ruby>%s<rt>%s</rt></ruby>
    %s@%s.com %s's""".split(),  # noqa: SIM905
    *['<phoneme ph="%s">%s</phoneme>', '<sub alias="%s">%s</sub>', '<break time="%ss"/>'],
    *[f'<say-as interpret-as="{kind}">%s</say-as>' for kind in ("digits", "characters", "date")],
    *['<prosody pitch="%s" rate="%s">', "\n\n1\n00:01,000 --> 00:02,000\n%s", "\n[00:01.00]%s"],
    *["\n# %s\n", "\n- %s\n", "\n```\n%s\n```\n", "\n| %s | %s |\n|-|-|\n", "\x1b[31m%s"],
]
SPOKEN_SCRIPTS = ("LATIN", "DEVANAGARI", "CJK", "HIRAGANA", "KATAKANA", "COMBINING", "MODIFIER")
ENCODINGS = (*["utf-8"] * 12, "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")


@dataclass(frozen=True)
class Case:
    data: bytes
    from_file: bool
    """A file's encoding is detected. A request's text is UTF-8, and may hold lone surrogates."""
    language: str | None
    normalize: bool
    cuts: tuple[int, ...]
    """Where live text would be split."""


def case_for(seed):
    rng = random.Random(seed)
    language = rng.choice(MODEL.installed_languages)
    # A text that is mostly unsayable is refused, so most odd parts come among ordinary words.
    words, oddness = PROSE[language].split(), rng.choice([0.2, 0.5, 1])
    parts = [
        (_odd_part(rng) if rng.random() < oddness else rng.choice(words)) + rng.choice(["", " "])
        for _ in range(rng.randint(1, 24))
    ]
    text, from_file = "".join(parts), rng.random() < 0.15
    if from_file:
        data = bytearray(text.encode(rng.choice(ENCODINGS), errors="replace"))
        if rng.random() < 0.3:
            data[rng.randrange(len(data))] = rng.randrange(256)
    else:
        data = text.encode(errors="surrogatepass")
    cuts = sorted(rng.randint(0, len(text)) for _ in range(rng.choice([0, 0, 3])))
    stated = rng.choice([language, language, None])
    return Case(bytes(data), from_file, stated, rng.random() < 0.8, tuple(cuts))


def _odd_part(rng):
    match rng.choices(range(7), [4, 3, 1, 3, 3, 3, 0.3])[0]:
        case 0:
            return _letters(rng, rng.choices(SPOKEN_SCRIPTS, k=2))
        case 1:
            return _letters(rng, rng.choices(list(_scripts()), k=2))
        case 2:
            return chr(rng.randrange(rng.choice([0x100, 0x10000, sys.maxunicode + 1])))
        case 3:
            return "".join(rng.choices(NUMBERS, k=rng.randint(1, 2)))
        case 4:
            return rng.choice(MARKS)
        case 5:
            wrapper = rng.choice(WRAPPERS)
            return wrapper % tuple(_odd_part(rng) for _ in range(wrapper.count("%s")))
        case _:
            return _odd_part(rng)[:8] * rng.randint(10, 300)


def _letters(rng, scripts):
    return "".join(rng.choice(_scripts()[rng.choice(scripts)]) for _ in range(rng.randint(1, 5)))


@cache
def _scripts():
    """Every character that has a name, by the name's first word. That is its script if any."""
    groups = defaultdict(list)
    for character in map(chr, range(0x32000)):
        if name := unicodedata.name(character, ""):
            groups[name.partition(" ")[0]].append(character)
    rare = [each for group in groups.values() if len(group) < 20 for each in group]
    return {name: group for name, group in groups.items() if len(group) >= 20} | {"OTHER": rare}


def phonemise(case, phonemiser, vocabulary):
    """The chunks that the network would get, checked. Only `InvalidInput` may be raised."""
    text = decode_text(case.data) if case.from_file else case.data.decode(errors="surrogatepass")
    segmenter = partial(segmenter_for, language=case.language, normalize=case.normalize)
    buffer = TextBuffer([MODEL], segmenter)
    segments = []
    for start, end in pairwise([0, *case.cuts, None]):
        buffer.feed(text[start:end])
        segments += iter(buffer.take, "wait")
    buffer.flush(final=True)
    chunks = []
    for segment in [*segments, *iter(buffer.take, "end")]:
        assert all(text.startswith(word.written, word.start) for word in segment.words)
        chunks += split_into_chunks(segment.words, phonemiser.phonemise(segment))
    for chunk in chunks:
        assert set(chunk.phonemes) <= vocabulary.keys(), chunk.phonemes
        assert len(chunk.punctuated().phonemes) <= MAX_PHONEMES
    return chunks
