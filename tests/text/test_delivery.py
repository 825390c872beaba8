"""Voices, rates, pitch, volume and emphasis, from the text to its segments and subtitles."""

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
        ("[speed:1.2]One. [Speed: 2x]Two.", [(None, 1.2, "One."), (None, 2, "Two.")]),
        ("[baserate:0.5]One. [rate:1.5]Two.", [(None, 0.5, "One."), (None, 0.75, "Two.")]),
        (
            '<voice name="ben">One. <voice name="ada">Two.</voice> Three.</voice> Four.',
            [("ben", 1, "One."), ("ada", 1, "Two."), ("ben", 1, "Three."), (None, 1, "Four.")],
        ),
        (
            '<prosody rate="50%">One. <prosody rate="+50%">Two</prosody></prosody>. Three.',
            [(None, 0.5, "One."), (None, 0.75, "Two."), (None, 1, "Three.")],
        ),
        ("A book [Volume: 2].", [(None, 1, "A book Volume: two.")]),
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


def styles(text, name):
    """The words that have the setting, from a text that is one segment however it is cut."""
    [segment] = segments_of(text)
    assert segments_of(*text) == [segment]
    return {
        word.spoken.strip(): getattr(word, name) for word in segment.words if getattr(word, name)
    }


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Go [pitch:-2]down [pitch:+1.5st]up[pitch:0] on", "pitch", {"down": -2, "up": 1.5}),
        ("Go [volume:-6 dB]5 km.", "volume", {"five kilometers.": -6}),
        ('Go <prosody pitch="+100%">up</prosody> on', "pitch", {"up": 12}),
        (
            '[pitch:1]Go <prosody pitch="high">up <prosody pitch="-1st">a</prosody></prosody> bit',
            "pitch",
            {"Go": 1, "up": 3, "a": 2, "bit": 1},
        ),
        ('Go <prosody volume="soft" pitch="2st">on</prosody></prosody> now', "volume", {"on": -6}),
        ('I <emphasis level="strong">do</emphasis> <em>so</em>', "emphasis", {"do": 1.5, "so": 1}),
        ('I <emphasis level="reduced">do</emphasis> so', "emphasis", {"do": -1}),
    ],
)
def test_settings_act_inside_a_sentence_without_cutting_it(text, name, expected):
    assert styles(text, name) == expected


@pytest.mark.parametrize(
    ("text", "stressed"),
    [
        ("I *never* said so.", "never"),
        ("*Never* say so.", "Never"),
        ('I said "_not now_".', '"not now".'),
        ("I said **no!**", "no!"),
        ("It costs ***$3.50*** now", "three dollars fifty"),
        ("Yo *nunca* lo dije.", "nunca"),
        ("Je n'ai **jamais** dit ça.", "jamais"),
        ("这是**重点**内容。", "重 点"),
        ("**Never.**", ""),
        ("## **The plan**", ""),
        ("- **Speed**: fast", ""),
        ("**Note:** go", ""),
        ("🎯 **The plan**  \n", ""),
        ("I say **all of these five words** now", ""),
        ("Call my_own_name or 2*3*4 now", ""),
        ("It is 2 * 3 * 4", ""),
    ],
)
def test_markdown_stresses_a_word_or_a_short_phrase(text, stressed):
    assert " ".join(styles(text, "emphasis")) == stressed


def test_pitch_holds_through_sentences_flushes_and_voices():
    splitter = segmenter()
    for text in ("One. [pitch:2] Two.", "Three. [voice:ben] Four."):
        splitter.feed(text)
        splitter.flush()
    assert [word.pitch for each in drain(splitter) for word in each.words] == [0, 2, 2, 2]
