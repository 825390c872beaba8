"""Ways to run the segmenter that the text tests share."""

from sonorant.text.segment import SegmentSizes
from sonorant.text.segmenter import Segmenter

SIZES = SegmentSizes(first=110, longest=300, growth=4.0)
LANGUAGES = ("en", "en-gb", "zh", "es", "fr", "hi", "it", "pt")
MORE_LANGUAGES = (*LANGUAGES, "ja", "ko", "ru", "ar", "de", "nl", "pl")


def segmenter(sizes=SIZES, languages=LANGUAGES, **options):
    return Segmenter(sizes, languages, **options)


def drain(splitter):
    return list(iter(splitter.next_segment, None))


def segments_of(*pieces, **options):
    """Feed the pieces one by one, taking what is ready after each, then flush."""
    splitter, segments = segmenter(**options), []
    for piece in pieces:
        splitter.feed(piece)
        segments += drain(splitter)
    splitter.flush()
    segments += drain(splitter)
    assert splitter.pending == 0
    return segments


def texts_of(text, **options):
    return [segment.text for segment in segments_of(text, **options) if segment.words]


def spoken(text, **options):
    segments = segments_of(text, **options)
    return "".join(s.text + " " * (s.language != "zh") for s in segments if s.words).strip()


def words_of(text, **options):
    return [word for segment in segments_of(text, **options) for word in segment.words]
