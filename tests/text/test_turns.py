"""`[voice:NAME]` and `[rate:1.1]`, from the text to its segments and subtitles."""

import pytest

from sonorant.errors import InvalidInput
from sonorant.text.subtitles import Cue, subtitle_cues
from tests.text.reading import drain, segmenter, segments_of, words_of


def turns(*pieces, **options):
    segments = segments_of(*pieces, **options)
    return [(each.voice, each.rate, each.text) for each in segments if each.words]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "One. [voice:ben] Two. Three. [voice:] Four.",
            [(None, 1, "One."), ("ben", 1, "Two."), ("ben", 1, "Three."), (None, 1, "Four.")],
        ),
        ("[Voice: a(2)+b ]Hi\n[VOICE:中文女]Yes", [("a(2)+b", 1, "Hi."), ("中文女", 1, "Yes")]),
        ('"Go," [voice:ben] he said.', [(None, 1, '"Go,"'), ("ben", 1, "he said.")]),
        ("[voice:ada][voice:ben][rate:2] Hi. [voice:cleo]", [("ben", 2, "Hi.")]),
        ("[rate:2] One. [voice:ben] Two.", [(None, 2, "One."), ("ben", 1, "Two.")]),
        (
            "Go [rate:.8]very slowly[rate:1]. Stop.",
            [(None, 1, "Go"), (None, 0.8, "very slowly."), (None, 1, "Stop.")],
        ),
        ("你好[voice:ben]。再见。", [(None, 1, "你好。"), ("ben", 1, "再见。")]),
        ("<think>[voice:ben]</think>Yes.", [(None, 1, "Yes.")]),
        ("A loan [rate: 5%].", [(None, 1, "A loan rate: five percent.")]),
    ],
)
def test_tags_hold_until_the_next_however_the_text_is_cut(text, expected):
    assert turns(text) == expected
    assert turns(*text) == expected


def test_tags_apply_without_normalising():
    assert turns("1 [voice:ben] 2", normalize=False) == [(None, 1, "1"), ("ben", 1, "2")]


def test_a_voice_holds_through_a_flush():
    splitter = segmenter()
    for text in ("[voice:ben] One.", "Two."):
        splitter.feed(text)
        splitter.flush()
    assert [segment.voice for segment in drain(splitter)] == ["ben", "ben"]


def test_a_direction_stays_with_its_speaker():
    segments = segments_of("Hi. [laugh] [voice:ben] [sigh] No.")
    heard = [(each.voice, direction.name) for each in segments for direction in each.directions]
    assert heard == [(None, "laughter"), ("ben", "sigh")]


def test_the_voices_are_known_before_any_segment_is_cut():
    splitter = segmenter()
    splitter.feed("[voice:ben] One. [voice:] Two. [voice:ada] Three. [voice:ben] Four.")
    assert list(splitter.voices) == ["ben", "ada"]


@pytest.mark.parametrize("rate", ["fast", "", "0", "4.5", "-1", "nan", "1e0", "١"])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(InvalidInput, match=r"from 0\.25 to 4"):
        segments_of(f"[rate:{rate}] Hello.")


def test_each_speaker_gets_cues_of_their_own_without_the_tags():
    text = '"Go," [voice:b_1]"he [rate:2]said[rate:1]" so[voice:], and left[rate:1].'
    words = [(word.start, Cue(word.written, 0, 0)) for word in words_of(text)]
    cues = [cue.text for cue in subtitle_cues(text, words)]
    assert cues == ['"Go,"', '"he said" so,', "and left."]
