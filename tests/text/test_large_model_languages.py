import pytest

from sonorant.errors import Unsupported
from sonorant.text.characters import spoken_size
from sonorant.text.lexicon import Lexicon
from sonorant.text.segment import SegmentSizes
from sonorant.text.subtitles import Cue, group_words
from sonorant.text.tokens import Override
from tests.text.reading import MORE_LANGUAGES, drain, segmenter, segments_of


def read(text, **options):
    segments = segments_of(text, languages=MORE_LANGUAGES, **options)
    return [(segment.language, segment.text) for segment in segments if segment.words]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("ja", "りんごを3個買いました。"),
        ("ja", "コーヒー2杯で1,200円です。"),
        ("ja", "Pythonで50%速くなる。"),
        ("ja", "2031年3月5日午前10時30分東京駅に着く。"),
        ("ko", "사과 3개를 샀어요."),
        ("ru", "У меня 3 собаки и 21 кошка."),
        ("ru", "В 2020 г. цена выросла на 5%."),
        ("ar", "هل عندك 3 كتب؟"),
        ("pl", "Mam 3 psy i kota."),
        ("pl", "Pociąg odjeżdża o 9."),
        ("pl", "Kup np. 2 jabłka."),
        ("nl", "De trein vertrekt om 9:05."),
    ],
)
def test_the_language_is_detected_and_its_numbers_are_left_to_the_model(language, text):
    assert read(text) == [(language, text)]


@pytest.mark.parametrize(
    ("language", "text", "said"),
    [
        ("de", "Ich habe 3 Hunde und eine Katze", "Ich habe drei Hunde und eine Katze"),
        ("nl", "Ik heb 3 honden en een kat.", "Ik heb drie honden en een kat."),
        ("zh", "我有12本书。", "我有十二本书。"),
        ("fr", "Nous avons 12 chaises.", "Nous avons douze chaises."),
        ("es", "El tren sale a las 9.", "El tren sale a las nueve."),
        ("en", "I am 3.", "I am three."),
        ("en", "We know 2 weak men die in war.", "We know two weak men die in war."),
        ("en", "i think i want 2", "i think i want two"),
    ],
)
def test_numbers_that_never_inflect_are_spelt(language, text, said):
    assert read(text) == [(language, said)]


@pytest.mark.parametrize("phrase", ["猫が3匹", "사과 3개", "нас 3 брата", "عندي 3 كتب"])
def test_a_number_in_a_quoted_phrase_gets_no_english(phrase):
    assert read(f"All 4 of them said to me {phrase} today.") == [
        ("en", f"All four of them said to me {phrase} today.")
    ]


def test_japanese_stays_until_a_sentence_shows_chinese():
    text = "東京。はい。第2章。Thank you. 合計3点。我们有2个。北京。"
    assert read(text) == [
        ("zh", "東京。"),
        ("ja", "はい。"),
        ("ja", "第2章。"),
        ("en", "Thank you."),
        ("ja", "合計3点。"),
        ("zh", "我们有两个。"),
        ("zh", "北京。"),
    ]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "sentences",
    [
        ["はい。", "「元気？」", "そう！"],
        ["안녕하세요. ", "잘 지내요? "],
        ["Привет! ", "Это А. С. Пушкин. "],
        ["كيف حالك؟ ", "هل عندك 3؟ ", "أريد أن أذهب اليوم. "],
    ],
)
def test_live_sentences_are_spoken_as_they_end(sentences, normalize):
    splitter = segmenter(languages=MORE_LANGUAGES, normalize=normalize)
    splitter.feed("".join(sentences))
    assert [segment.text for segment in drain(splitter)] == [s.strip() for s in sentences]


def test_an_arabic_comma_ends_the_first_segment():
    assert read("ذهبت إلى السوق اليوم، ثم عدت.")[0] == ("ar", "ذهبت إلى السوق اليوم،")


def test_unpunctuated_japanese_is_cut_between_phrases():
    phrases = ["私は", "新しい", "コンピューターを", "東京の", "店で", "買って"]
    text = "".join(phrases) * 12
    texts = [text for _, text in read(text, sizes=SegmentSizes(40, 60, 2.0))]
    assert "".join(texts) == text
    assert max(map(spoken_size, texts)) <= 60
    assert all(text.startswith(tuple(phrases)) for text in texts)


@pytest.mark.parametrize("letter", "あアー가яب")
def test_one_endless_word_is_cut_to_fit(letter):
    texts = [text for _, text in read("ア" + letter * 700)]
    assert "".join(texts).replace(" ", "") == "ア" + letter * 700
    assert max(map(spoken_size, texts)) <= 300


def test_markup_is_still_taken_out():
    assert read("# **メニュー**\nコーヒー\nです。") == [
        ("ja", "メニュー。"),
        ("ja", "コーヒーです。"),
    ]
    assert read("Это <|im_end|> конец &amp; всё.") == [("ru", "Это im_end конец & всё.")]


def test_the_lexicon_matches_inside_japanese():
    lexicon = Lexicon({"行った": Override(respelling="おこなった")})
    assert read("テストを行ったよ。", lexicon=lexicon) == [("ja", "テストをおこなったよ。")]


def test_japanese_subtitles_have_no_spaces():
    words = [Cue(text, 0, 1) for text in ("コーヒー", "2", "つ", "です。")]
    assert [cue.text for cue in group_words(words)] == ["コーヒー2つです。"]


def test_only_the_scripts_of_listed_languages_are_admitted():
    with pytest.raises(Unsupported, match="Cyrillic"):
        segmenter(languages=("en", "zh", "ja", "ko")).feed("Привет, как у тебя сегодня дела? ")
