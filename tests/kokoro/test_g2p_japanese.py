import sys

import pytest

from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.errors import Unsupported
from sonorant.text.segment import Segment, Word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("こんにちは。", "koɲɲiʨiβa."),
        ("私は学校へ行きます", "βataɕi βa ɡaʔkoː e ikʲimasɨ"),
        ("新聞と銀行", "ɕimbɯɴ to ɡʲiŋkoː"),
        ("「コーヒー」、水", "“koːçiː”, mʲizɨ"),
        ("待って", "maʔte"),
        ("3本", "samboɴ"),
        ("1,200円", "seɴ ɲiçakɯeɴ"),
        ("2人", "ɸɯtaɾʲi"),
        ("50%", "ɡoʥɨʔpaːsento"),
    ],
)
def test_japanese_is_written_as_the_model_learnt_it(read, text, expected):
    assert "".join(read(text, "ja")) == expected


def test_a_words_sound_goes_to_its_first_character(read):
    assert read(list("銀行の前"), "ja") == ["ɡʲiŋkoː ", "", "no ", "mae"]


def test_numbers_with_a_space_between_stay_apart(read):
    assert read("3 5", "ja") == ["saɴ ", "ɡo"]


def test_latin_words_are_english(read):
    assert read("Pythonで", "ja") == [read("Python")[0] + " de"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopenjtalk", None)
    with pytest.raises(Unsupported, match=r"pip install '\.\[ja\]'"):
        Phonemiser().phonemise(Segment((Word("はい", "はい", 0),), "ja"))
