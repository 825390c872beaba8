import pytest

from sonorant.text.segment import Segment, Word
from tests.support.polyphones import labelled, locate


def test_a_users_ipa_works_in_chinese(read):
    assert read(["单", "先生", "。"], "zh", {0: "ʂa˥˩n"}) == ["ʂa↘n ", "ɕjɛ→nʂəŋ", "."]


def test_a_character_without_a_reading_is_silent_unless_the_user_gives_one(read):
    assert read(["不", "\U0002cea1", "好"], "zh") == ["pu↘ ", "", "xau↓"]
    assert read("\U0002cea1", "zh", {0: "tsa˥"}) == ["ʦa→"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("银行", "xa↗ŋ"),
        ("行走", "ɕi↗ŋ"),
        ("路很长", "ꭧʰa↗ŋ"),
        ("长大", "ꭧa↓ŋ"),
        ("慢慢地走", " tɤ "),
        ("我得走了", "tei↓"),
        ("不对", "pu↗"),
        ("一天", "i↘"),
        ("第一天", "i→"),
        ("女儿去学日语", "ny↓ɚ↗ ʨʰy↘ɕɥe↗ ɻɨ↘y↓"),
    ],
)
def test_mandarin_readings_follow_the_phrase(read, text, expected):
    assert expected in "".join(read(text, "zh"))


def test_mandarin_does_not_depend_on_where_words_were_cut(read):
    text = "我们在银行工作，很忙。"
    by_character = read(list(text), "zh")
    assert "".join(by_character) == read([text], "zh")[0]
    assert by_character[3:5] == ["i↗n", "xa↗ŋ "]


def test_latin_words_in_chinese_are_english_and_digits_are_mandarin(read):
    assert read("我用Python写了3行", "zh") == [
        read("我用", "zh")[0] + f" {read('Python')[0]} " + read("写了三行", "zh")[0]
    ]


def test_mandarin_digits_are_read_by_value(read):
    assert read("我有12本书", "zh") == read("我有十二本书", "zh")


POLYPHONES = """
这只[zhi1]猫 衣服干[gan1]了 量[liang2]一下 跑得[de5]快 头发[fa4]长[chang2]了 姓曾[zeng1] 闵行[hang2]
塞[sai4]尔维亚 河长[chang2]175公里 这只[zhi3]是开始 他还[hai2]没还[huan2]钱 绿[lv4]色
銀行[hang2] 覺[jue2]得[de5] 頭髮[fa4] 兩隻[zhi1] 他睡著[zhao2]了 著[zhu4]名 乾[gan1]淨 乾[qian2]隆
哪儿[r5] 玩儿[r5] 女儿[er2] 一[yi1]个 不[bu4]要 你[ni3]好
"""


@pytest.mark.parametrize("marked", POLYPHONES.split())
def test_pinyin_follows_the_context_and_comes_before_sandhi(phonemiser, marked):
    sentence = labelled(marked)
    found = [phonemiser.pronounce(segment)[word].pinyin for _, segment, word, _ in locate(sentence)]
    assert found == [(label,) for label in sentence.labels.values()]


def test_a_word_has_a_syllable_for_each_character(phonemiser):
    words = (Word("银行", "银行", 0), Word("OK", "OK", 2), Word("十二。", "12。", 4))
    pinyin = [word.pinyin for word in phonemiser.pronounce(Segment(words, "zh"))]
    assert pinyin == [("yin2", "hang2"), (), ("shi2", "er4")]


def test_traditional_characters_sound_as_simplified_ones_do(read):
    assert read("我覺得這家銀行的門還開著", "zh") == read("我觉得这家银行的门还开着", "zh")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("哪儿", "na↓ɻ"), ("玩儿", "wa↗ɻ"), ("小孩儿", "ɕjau↓xa↗ɻ"), ("一点儿", "tja↓ɻ")],
)
def test_erhua_is_one_syllable(read, text, expected):
    assert read(text, "zh")[0].endswith(expected)
