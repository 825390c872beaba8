import pytest

from sonorant.text.subtitles import Cue, format_subtitles, group_words, subtitle_cues
from tests.text.reading import words_of

CUES = [Cue("Hello.", 0, 0.9996), Cue("Two\nlines", 3661.5, 3662.25)]


def timed(words, step=0.2):
    return [Cue(word, index * step, (index + 1) * step) for index, word in enumerate(words)]


def test_srt():
    assert format_subtitles(CUES, "srt") == (
        "1\n00:00:00,000 --> 00:00:01,000\nHello.\n\n2\n01:01:01,500 --> 01:01:02,250\nTwo\nlines\n"
    )


def test_vtt():
    assert format_subtitles(CUES, "vtt") == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\nHello.\n\n"
        "01:01:01.500 --> 01:01:02.250\nTwo\nlines\n"
    )


def test_text_cannot_become_markup_or_another_cue():
    cues = [Cue("<b>A & B</b>\n\n1 --> 2 {\\an8}", 0, 1)]
    assert format_subtitles(cues, "vtt").endswith(
        "\n&lt;b&gt;A &amp; B&lt;/b&gt;\n1 --&gt; 2 {\\an8}\n"
    )
    body = format_subtitles(cues, "srt").split("\n", 2)[2]
    assert not any(markup in body for markup in ("<b>", "</b>", "-->", "{\\", "\n\n"))
    assert body.replace("\u2060", "") == "<b>A & B</b>\n1 --> 2 {\\an8}\n"


def test_cues_end_with_sentences():
    words = timed(["Ask", "Dr.", "Lee.", "Go!"], step=0.5)
    assert group_words(words) == [Cue("Ask Dr. Lee.", 0, 1.5), Cue("Go!", 1.5, 2)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Chapter 4\n\nWhen Jane left\nit rained", ["Chapter 4", "When Jane left it rained"]),
        ("Buy\n- eggs\n- milk", ["Buy", "eggs", "milk"]),
        ('"_Can_ you?" "_No_." "_Go!_"', ['"Can you?"', '"No."', '"Go!"']),
        ("See [this](https://example.com). Then **go**!", ["See this.", "Then go!"]),
        ("The capital[1]. Go [laugh] on", ["The capital.", "Go on"]),
    ],
)
def test_cues_follow_the_text_between_the_words(text, expected):
    words = words_of(text)
    cues = timed(word.written for word in words)
    placed = zip((word.start for word in words), cues, strict=True)
    assert [cue.text for cue in subtitle_cues(text, placed)] == expected


def test_a_silence_ends_a_cue():
    words = [Cue("Wait", 0, 0.5), Cue("go", 2, 2.5)]
    assert group_words(words) == words


def test_long_text_is_cut_into_short_lines():
    cues = group_words(timed(["word"] * 100))
    assert " ".join(cue.text for cue in cues).split() == ["word"] * 100
    assert max(cue.text.count("\n") for cue in cues) == 1
    assert max(len(line) for cue in cues for line in cue.text.split("\n")) <= 45


def test_chinese_is_joined_without_spaces():
    cues = group_words(timed(["我", "有", "12", "本", "书。", "好。"]))
    assert [cue.text for cue in cues] == ["我有12本书。", "好。"]
