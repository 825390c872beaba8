from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.errors import InvalidInput
from sonorant.text.characters import has_speech, spoken_size
from sonorant.text.lexicon import Lexicon
from sonorant.text.markup import MarkupFinder
from sonorant.text.segment import SegmentSizes
from sonorant.text.tokens import Override
from tests.text.reading import LANGUAGES, MORE_LANGUAGES, segments_of

FRAGMENTS = [
    *"""the and with Hello No. Dr. St. etc. J. U.S. p.m. March Jan. 5 12 3. 50 1. 2031 2031-03-05
    9:05 PM $ € % km °C 1/2 1,234 555-0100 (555) +44 v1.2.3 . , ! ? ... - -- — " ' 's ( ) * ** _ `
    # > | ``` [ ] ]( [milk](https://example.com/a) jo@example.com <|im_end|> < <br <b> &amp; 😀 👩‍🚀
    我有 本书 年 。 ， “ ” Nous avons Tengo ¿ है । 2π ½ nginx New York <break/>""".split(),  # noqa: SIM905
    '<break time="1.5s"/>',
    *[" "] * 30,
    *["\n", "\n\n", "\r\n", "\n  ", "\n- "],
]
MARKUP_FRAGMENTS = [
    *r"""[pause:1s] [pause] (happy) (sighs) [laugh] [SPEAKER1] <|speaker:0|> [a](/ɑː/) ](/red/) [1]
    [Illustration] <think> </think> <p> </p> <s> <speak> <emphasis> <answer> </answer> </sub> > <!--
    --> </say-as> $ $$ $x^2$ \( \) \[ \] \frac{1}{2} = +----+ ² ¯\_(ツ)_/¯ ¯ λόγος мир pаy 𠮷 مرحبا
    ありが ?" he said remark- able Tbsp. ET""".split(),  # noqa: SIM905
    *['<sub alias="No. 4">', '<say-as interpret-as="digits">', "[Pg 23]", "\x1b[31m", "\x1b"],
    *["[low volume]", "[THINK]", "[/THINK]", "<style>", "</style>", "<table>", "</table>", "`"],
    *["[pitch:2]", "[volume:-6]", '<prosody rate="slow" pitch="low">', "</prosody>", "*so*", "=="],
    *["[[a|", "]]", "[a][b]", "\n[b]: /c", "{#a}", "&eacute;", "&nbsp;", "&#10;", "\n[00:01.00]"],
    *["\n\n1\n00:01,000 --> 00:02,000", "\n\nNOTE ", "本《ほん》", "（ほん）", "｜", "</voice>"],
    *["<details open>", '<details type="reasoning">', "</details>", "\n-x", "[Abc]", " tag", "[1]"],
    *["[voice:ada]", "[voice:]", "[rate:1.5]", "[rate:1]"] * 2,
    *['<phoneme ph="ɑː">a</phoneme>', "\n* * *\n", "\n===\n", "-\n", "\n# "],
]
MORE_FRAGMENTS = """は を です きょ っ お コーヒー ッ ー ｶﾞ か\u3099 ・ 、 「 」 ？
    東京 这 안녕 개 다. Привет и г. т.е. « » مرحبا كِتاب ٣ ؟ ، ؛
    Ich habe am z.B. bzw. het zijn się np.""".split()  # noqa: SIM905
LEXICON = Lexicon(
    {
        "nginx": Override(respelling="engine ex"),
        "New York": Override(phonemes="nuː jɔːk"),
        "本书": Override(respelling="本数"),
        "コーヒーは": Override(respelling="こうひいわ"),
    }
)
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=5, max_size=60).map("".join)
SIZES = st.sampled_from([SegmentSizes(110, 300, 4.0), SegmentSizes(12, 30, 1.5)])
MORE_TEXTS = st.lists(
    st.sampled_from(FRAGMENTS) | st.sampled_from(MORE_FRAGMENTS), min_size=5, max_size=60
).map("".join)
MARKED_TEXTS = st.lists(
    st.sampled_from(FRAGMENTS) | st.sampled_from(MARKUP_FRAGMENTS), min_size=5, max_size=40
).map("".join)
AFTER_ENGLISH = MARKED_TEXTS.map("It is all in one tongue. {}".format)
"""So that no text is refused for being mostly foreign."""
ANY_LATIN = st.text(st.characters(max_codepoint=0x24F) | st.sampled_from("0123 .,"))
seeded = settings(derandomize=True, max_examples=250, deadline=None, database=None)
for_each_model = pytest.mark.parametrize(
    ("texts", "languages"), [(TEXTS, LANGUAGES), (MORE_TEXTS, MORE_LANGUAGES)], ids=["few", "many"]
)


def options_for(languages):
    return st.fixed_dictionaries(
        {
            "sizes": SIZES,
            "languages": st.just(languages),
            "normalize": st.sampled_from([True, True, False]),
            "language": st.none() | st.sampled_from(languages),
            "lexicon": st.sampled_from([None, LEXICON]),
        }
    )


@for_each_model
@seeded
@given(st.data())
def test_the_way_text_is_fed_changes_nothing(texts, languages, data):
    text, options = data.draw(texts), data.draw(options_for(languages))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    whole = segments_of(text, **options)
    assert segments_of(*pieces, **options) == whole
    assert segments_of(*text, **options) == whole


def reading_of(segments):
    """What is said, less the punctuation and the places where segments end."""
    letters = [
        (letter, word.phonemes, segment.language)
        for segment in segments
        for word in segment.words
        for letter in filter(str.isalnum, word.spoken)
    ]
    return letters, [segment.pause for segment in segments if segment.pause is not None]


@for_each_model
@seeded
@given(st.data())
def test_keeping_the_first_sentence_whole_changes_no_word(texts, languages, data):
    text, options = data.draw(texts), data.draw(options_for(languages))
    cut_early = reading_of(segments_of(text, **options))
    options["sizes"] = replace(options["sizes"], whole_first_sentence=200)
    cut = data.draw(st.integers(0, len(text)))
    for pieces in ([text], [text[:cut], text[cut:]], text):
        segments = segments_of(*pieces, **options)
        assert reading_of(segments) == cut_early
        assert all(spoken_size(each.text) <= options["sizes"].longest for each in segments)


@for_each_model
@seeded
@given(st.data())
def test_segments_fit_and_words_point_into_the_text(texts, languages, data):
    text, options = data.draw(texts | ANY_LATIN), data.draw(options_for(languages))
    try:
        segments = segments_of(text, **options)
    except InvalidInput:
        assert "<break" in text.lower()
        return
    check_fit_and_offsets(segments, text, options["sizes"])


@settings(seeded, max_examples=120)
@given(AFTER_ENGLISH, options_for(LANGUAGES) | options_for(MORE_LANGUAGES))
def test_markup_is_read_the_same_however_it_is_fed(text, options):
    whole = segments_of(text, **options)
    assert segments_of(*text, **options) == whole
    check_fit_and_offsets(whole, text, options["sizes"])


@seeded
@given(MARKED_TEXTS)
def test_what_only_starts_like_markup_does_not_hold_back_live_text(text):
    finder = MarkupFinder(normalize=True)
    text += " so (that) is <it> then.\n\n" + "These words are plainly no markup.\n\n" * 60
    assert len(text) - len(finder.feed(text).prose) < 2 or finder.open_block


def check_fit_and_offsets(segments, text, sizes):
    reached = 0
    for segment in segments:
        assert spoken_size(segment.text) <= sizes.longest
        assert has_speech(segment.text) or segment.pause is not None
        assert all(text.startswith(word.written, word.start) for word in segment.skipped)
        for word in segment.words:
            assert word.start >= reached
            assert text.startswith(word.written, word.start)
            reached = word.start + len(word.written)


@seeded
@given(TEXTS | MORE_TEXTS, SIZES)
def test_without_normalising_every_letter_and_digit_is_kept(text, sizes):
    text = text.replace("break", "brake")
    segments = segments_of(text, sizes=sizes, languages=MORE_LANGUAGES, normalize=False)
    said = "".join(segment.text for segment in segments)
    assert list(filter(str.isalnum, said)) == list(filter(str.isalnum, text))


@seeded
@given(TEXTS, st.sampled_from([language for language in LANGUAGES if language != "hi"]))
def test_no_digit_is_left_unread(text, language):
    said = "".join(segment.text for segment in segments_of(text, language=language))
    assert not any(map(str.isdecimal, said))
