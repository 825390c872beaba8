import pytest

from sonorant.errors import Unsupported


def test_a_users_ipa_works_in_chinese(read):
    assert read(["单", "先生", "。"], "zh", {0: "ʂa˥˩n"}) == ["ʂa↘n ", "ɕjɛ→nʂə→ŋ", "."]


def test_a_character_without_a_reading_is_refused_unless_the_user_gives_one(read):
    with pytest.raises(Unsupported, match=r"U\+2CEA1"):
        read("\U0002cea1", "zh")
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
        read("我用", "zh")[0] + " pˈIθən " + read("写了三行", "zh")[0]
    ]


def test_mandarin_digits_are_read_by_value(read):
    assert read("我有12本书", "zh") == read("我有十二本书", "zh")
