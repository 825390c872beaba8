"""What people paste: notes, web pages, subtitles and Japanese with ruby."""

import unicodedata

import pytest

from sonorant.errors import InvalidInput
from tests.text.reading import MORE_LANGUAGES, segments_of, spoken, words_of

SRT = """1
00:00:01,000 --> 00:00:03,500
<i>We waited for</i>

2
00:00:03,600 --> 00:00:05,000 X1:10 X2:20
{\\an8}the train,

3
00:00:05,000 --> 00:00:06,000
Ann and I.

4
00:00:07,000 --> 00:00:08,000
- How long?
- 20
"""
VTT = """WEBVTT - A film
Kind: captions

STYLE
::cue { color: red }

NOTE This is
a comment

The opening
00:01.000 --> 00:03.500 align:start
<v Ann>We <00:02.000><c.loud>waited</c> for

00:03.600 --> 00:05.000
the train, Ann and I.</v>

cue-3
00:07.000 --> 00:08.000
How long? 20
"""
LRC = """[ti:Waiting]
[ar:Ann]
[00:01.00]We <00:01.50>waited for
[00:03.60][01:03.60]the train, Ann and I
[00:06.00]
[01:07]How long? 20
"""


def said(text, **options):
    """The same whether it is fed whole or a character at a time, with true offsets."""
    segments = segments_of(text, languages=MORE_LANGUAGES, **options)
    assert segments_of(*text, languages=MORE_LANGUAGES, **options) == segments
    assert all(text.startswith(w.written, w.start) for each in segments for w in each.words)
    return " ".join(segment.text for segment in segments if segment.words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bees count [1]. They dance [2][3].", "Bees count. They dance."),
        ("Bees\xa0count\xa0[1].", "Bees count."),
        ("Bees count [1, 2] and dance [3], [4]", "Bees count and dance,"),
        ("Bees count [[1]](https://a.org/b) well.", "Bees count well."),
        ("Las abejas cuentan [1]. Y bailan [2] [3].", "Las abejas cuentan. Y bailan."),
        ("Les abeilles comptent [1-3].", "Les abeilles comptent."),
        ("Le api sanno contare [1].", "Le api sanno contare."),
        ("As abelhas sabem contar [12].", "As abelhas sabem contar."),
        ("蜜蜂会数数 [1]。", "蜜蜂会数数。"),
        ("ハチは数えます[1]。", "ハチは数えます。"),
        ("Bees[^a-1] count.\n\n[^a-1]: Some do.", "Bees count. Some do."),
        ("For sales, press [1].", "For sales, press one."),
        ("Para ventas, pulse [1].", "Para ventas, pulse uno."),
        ("It fixes issue [12](https://a.org/12).", "It fixes issue twelve."),
        ("Press [1], [2] or [3].", "Press one, two or three."),
        ("It returns [1, 2].", "It returns one, two."),
    ],
)
def test_citation_marks(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\ntitle: A\ntags:\n  - b\n\n- c\n---\nGo.", "Go."),
        ('\ufeff+++\r\ntitle = "A"\r\n[extra]\r\n+++\r\nGo.', "Go."),
        ("---\nAnn: Go.\n---\nNow.", "Ann: Go. Now."),
        ("One.\n\n---\nnote: two\n---\n", "One. note: two."),
        ('See [the guide][g].\n\n[g]: https://a.org/b "Guide"\n[h i]: ./c.md', "See the guide."),
        ("See [the guide][] or [![it][a b]][c].", "See the guide or it."),
        ("[Ann]: Go.\n[Ben]: No.", "Ann: Go. Ben: No."),
        ("Take m[i][j] now", "Take m i j now"),
        ("Say [yes][no] to [Flask][flask] now", "Say yes no to Flask now"),
        ("It is the <strong> top </strong> one", "It is the top one"),
        ("Its <think> tag needs a </think> tag.", "Its think tag needs a think tag."),
        ("See [it](\nhttps://a.org) now", "See it now"),
        ("Run\n``` bash {.a}\nmake\n```\nnow", "Run. make. now"),
        ("Go\n  <picture>\n<img src=https://a.org/b.png>\n<details open>on", "Go on"),
        ("Use `<style>` and then `</style>` here", "Use style and then style here"),
        (".. image:: https://a.org/b\n   :alt: c\n\nSee `it <https://a.org>`_.", "See it."),
        ("> [!tip]- Save it\n\nGo. ^a1b2c3\n", "Save it. Go."),
        ("[Ann]: yes/no\n", "Ann: yes no"),
        ("[INFO][MAIN] Go", "INFO MAIN Go"),
        ("See [it](https://a.org/_b_/首页(1) 'A b') now", "See it now"),
        pytest.param(f"A ![dog](data:image/png;base64,{'QUJD' * 700}) ran", "A dog ran", id="data"),
        ("## Plan {#plan}\nGo.", "Plan. Go."),
        ("See [[note#part|the plan]], [[Ann#Work]] ![[a.png]] now", "See the plan, Ann Work now"),
        ("It is ==very good== and a == b", "It is very good and a equals b"),
        ("这是==重点==。", "这是重点。"),
        ("> [!NOTE]\n> Go.", "NOTE Go."),
        ("Pay &pound;5 at the caf&eacute;&#46;", "Pay five pounds at the café."),
        ("Go 5&nbsp;km, R&D; &#8203; on", "Go five kilometers, R and D; on"),
        ("Il a pay&eacute; 5&nbsp;&euro; pour le livre.", "Il a payé cinq euros pour le livre."),
        ("<style>\np { color: red }\n</style><script src='a'>b < c</script>Go.", "Go."),
        ("<!-- <b>a</b> -- b -->Go.", "Go."),
    ],
)
def test_a_page_is_read_as_it_is_shown(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize("text", [SRT, VTT, LRC], ids=["srt", "vtt", "lrc"])
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_subtitles_are_their_words(text, start, line_end):
    words = said(start + text.replace("\n", line_end))
    assert words.rstrip(".") == "We waited for the train, Ann and I. How long? twenty"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n0:00:01,0 --> 0:00:02,0\n你好\n\n2\n0:00:02,0 --> 0:00:03,0\n再见", "你好。 再见"),
        ("[00:00.000 --> 00:02.000] Hola, amigos.", "Hola, amigos."),
        ("[re: your note]\nYes", "re: your note Yes"),
        ("[12:30] Lunch", "twelve thirty Lunch"),
        ("WEBVTT is a format.\n\nIt is old.", "WEBVTT is a format. It is old."),
    ],
)
def test_other_times_at_the_start_of_a_line(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize("normalize", [True, False])
def test_rtf_is_refused_by_name(normalize):
    text = r"{\rtf1\ansi\deff0 {\fonttbl {\f0 Times;}} Hello.\par}"
    for pieces in ([text], text):
        with pytest.raises(InvalidInput, match="RTF"):
            segments_of(*pieces, normalize=normalize)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("憂鬱《ゆううつ》", "ゆううつ"),
        ("今日は憂鬱（ゆううつ）だ。", "今日はゆううつだ。"),
        ("あの薔薇(ばら)と本気《マジ》で", "あのばらとマジで"),
        ("毎日｜憂鬱《ゆううつ》だ［＃改ページ］。", "毎日ゆううつだ。"),
        ("毎日憂鬱（ゆううつ）だ。", "毎日憂鬱だ。"),
        ("<ruby>憂鬱<rp>(</rp><rt>ゆううつ</rt><rp>)</rp></ruby>だ。", "ゆううつだ。"),
        ("<ruby><rb>漢</rb><rt>かん</rt>字<rt>じ</rt></ruby>だ。", "かんじだ。"),
        ("这是<ruby>汉<rt>hàn</rt>字<rt>zì</rt></ruby>。", "这是汉字。"),
        ("あの会社（トヨタ）だ。", "あの会社（トヨタ）だ。"),
        ("我读《红楼梦》。", "我读《红楼梦》。"),
    ],
)
def test_a_word_with_ruby_is_said_once(text, expected):
    assert said(text) == expected


def test_ruby_points_at_its_kanji():
    word = words_of("この憂鬱《ゆううつ》だ", languages=MORE_LANGUAGES)[2]
    assert (word.spoken, word.written, word.start) == ("ゆううつ", "憂鬱", 2)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("es", "El miércoles 3/4 pagó 21 habitaciones, según la pág. 3."),
        ("pt", "Às 21 horas não há 2 opções."),
        ("fr", "Le 1er août, la 2ème a payé 21 € à Noël."),
    ],
)
def test_accents_stored_apart_are_read_as_the_usual_ones(language, text):
    apart = unicodedata.normalize("NFD", text)
    assert spoken(apart, language=language) == spoken(text, language=language)
