import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.engines.catalogue import find_model
from sonorant.errors import Unsupported

KOKORO = find_model("kokoro")
GREETINGS = {
    "en": ("Hello, my child.", "həlˈO, mI ʧˈIld."),
    "en-gb": ("Hello, pass the water.", "həlˈQ, pˈɑːs ðə wˈɔːtə."),
    "es": ("¿Dónde está el aire?", "dˈonde estˈa el ˈIɾe?"),
    "fr": ("Les amis, bonjour !", "lez amˈi, bɔ̃ʒˈuʁ!"),
    "hi": ("नमस्ते।", "nəmˈʌsteː."),
    "it": ("Ciao, pizza!", "ʧˈao, pˈiʦːa!"),
    "pt": ("Bom dia.", "bˈoŋ ʤˈiæ."),
    "zh": ("你好，世界。", "ni↗xau↓, ʂɨ↘ʨje↘."),
}


@pytest.fixture(scope="module")
def vocabulary():
    path = hf_hub_download(KOKORO.source, "tokenizer.json", revision=KOKORO.revision)
    return set(json.loads(Path(path).read_bytes())["model"]["vocab"]) - {"$"}


@pytest.mark.parametrize("language", GREETINGS)
def test_each_language_is_read(read, language):
    text, expected = GREETINGS[language]
    assert "".join(read(text, language)) == expected


def test_each_word_keeps_its_punctuation_and_space(read):
    assert read('He said, "stop" (twice) - then... left!') == [
        "hˌi ", "sˈɛd, ", "“stˈɑp” ", "(twˈIs) ", "— ", "ðˈɛn… ", "lˈɛft!",
    ]  # fmt: skip


def test_words_that_espeak_joins_or_splits_stay_apart(read):
    assert read("il y a 42 chats dans la rue", "fr") == [
        "il ", "i ", "a ", "kaʁɑ̃tdˈø ", "ʃˈa ", "dɑ̃ ", "la ", "ʁˈy",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "unit", "count"),
    [("cat " * 300, "kˈæt", 300), ("7777777 " * 40, "sˈɛv", 280), ("zo" * 200, "z", 200)],
    ids=["words", "numbers", "letters"],
)
def test_long_text_loses_nothing(read, text, unit, count):
    assert "".join(read(text)).count(unit) == count


@pytest.mark.parametrize(
    ("ipa", "expected"),
    [("/təˈmeɪtoʊ/", "təmˈAtO"), ("ˈt͡ʃiː.gɚ", "ʧˈiɡəɹ"), ("'stri:t", "stɹˈit"), ("kˈOkO", "kˈOkO")],
)
def test_a_users_ipa_replaces_the_word_but_not_its_punctuation(read, ipa, expected):
    assert read('Say "C++," please', ipa={1: ipa}) == ["sˈA ", f"“{expected},” ", "plˈiz"]


def test_the_word_before_a_users_ipa_agrees_with_its_sound(read):
    assert read("the SQL", ipa={1: "ˈsiːkwəl"}) == ["ðə ", "sˈikwəl"]


def test_ipa_with_a_stray_character_is_refused(read):
    with pytest.raises(Unsupported, match=r"U\+0037"):
        read("word", ipa={0: "w7d"})


@pytest.mark.parametrize(
    ("text", "same_as"),
    [
        ("[[h@loU]]", "((h @ loU))"),
        ("one\0two", "one two"),
        ("one \x0150S two", "one 50S two"),
        ("un\u00adbroken\u200b", "unbroken"),
    ],
)
def test_control_sequences_are_only_text(read, text, same_as):
    assert "".join(read(text)) == "".join(read(same_as))


def test_markup_is_read_not_obeyed(read):
    assert "bɹˈAk" in "".join(read('one <break time="9s"/> two'))


@pytest.mark.parametrize("language", ["en", "en-gb", "es", "fr", "it", "pt", "hi"])
def test_espeak_describes_no_letter_or_symbol(read, language):
    assert read("Nguyễn phở Kṛṣṇa Łukasz ǎ", language) == read(
        "Nguyen pho Krsna Lukasz a", language
    )
    assert read("Ⅷ", language) == read("8", language)
    assert "".join(read("😊 * # ~ ^ | \\ © ™ → ¯ ॰ ् ऄ м'я λόγος", language)) == ""


@pytest.mark.parametrize("language", ["en", "en-gb", "fr", "hi"])
def test_espeak_never_calls_a_numeral_roman(read, language):
    numerals = [tens + ones for tens in ("", "X", "XX", "XL", "MCM") for ones in ("II", "IV", "IX")]
    numerals += ["XI", "VI", "VIII", "XV", "CD", "MIX", "XIV's", "XIXe", "XVIth", "X-IV"]
    said = "".join(read(" ".join(numerals + [each.lower() for each in numerals]), language))
    assert not re.search("ɹ.?[OQ]m|ʁom", said)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("le dix-huitième", "fr", "lə dˈizyitjˈɛm"),
        ("Louis XIV", "fr", "lwˈi katˈɔʁz"),
        ("un romain", "fr", "œ̃ ʁomˈɛ̃"),
        ("pan & vino", "es", "pˈan i βˈino"),
    ],
)
def test_espeaks_mistakes_are_corrected(read, text, language, expected):
    assert "".join(read(text, language)) == expected


def test_kana_in_another_language_is_read_as_japanese(read):
    assert read("Say ありがとう now")[1].strip() == read("ありがとう", "ja")[0]


def test_a_letter_of_a_users_ipa_that_has_no_symbol_is_silent(read):
    assert read("word", ipa={0: "wɜɹdʞ"}) == ["wɜɹd"]


def test_language_switches_leave_no_flags(read):
    assert "".join(read("le weekend", "fr")) == "lə wiːkˈɛnd"


def test_an_unknown_language_is_refused(read):
    with pytest.raises(Unsupported, match="'de'"):
        read("hello", "de")


def test_threads_do_not_share_a_voice(read):
    languages = list(GREETINGS) * 5
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda language: read(GREETINGS[language][0], language), languages)
    assert ["".join(words) for words in results] == [GREETINGS[key][1] for key in languages]


def test_mandarin_loads_at_its_first_text_quietly_and_leaves_no_files(tmp_path):
    script = """
import sys
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.text.segment import Segment, Word
(phonemiser := Phonemiser()).warm_up()
for text, language in (("Zorblat", "en"), ("你好2", "zh")):
    assert "jieba" not in sys.modules
    phonemiser.phonemise(Segment((Word(text, text, 0),), language))
assert "torch" not in sys.modules
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert not list(tmp_path.iterdir())


COMMON = st.sampled_from([*"aeIAVXSsthzé 019.,:'\"&-[]()%$…，。一不地中文नमस्ते्"])
WORDS = st.sampled_from(["read", "Lives's", "US", "A", "the", "re-", "ing", "'s", "CDs", "mmm"])
TEXTS = st.text(COMMON, max_size=8) | st.text() | st.lists(WORDS | COMMON, max_size=5).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    texts=st.lists(TEXTS, max_size=8),
    language=st.sampled_from(list(GREETINGS)),
)
def test_any_text_gives_one_string_a_word_in_the_vocabulary(read, vocabulary, texts, language):
    words = read(texts, language)
    joined = "".join(words)
    assert len(words) == len(texts)
    assert set(joined) <= vocabulary
    assert joined == " ".join(joined.split())


_READ_IN_A_CHILD = """
import json, sys
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.text.segment import Segment, Word
phonemiser = Phonemiser()
for text in json.load(sys.stdin):
    print(ascii(phonemiser.phonemise(Segment((Word(text, text, 0),), "en"))))
"""


def test_letters_that_crash_espeak_are_skipped_and_the_rest_is_read():
    texts = ["\ua724t\u0904", "\ua71ff\u0908\u0927", "\ua726\u0243\u0902\u0100\u0915"]
    child = subprocess.run(
        [sys.executable, "-c", _READ_IN_A_CHILD],
        input=json.dumps(texts),
        capture_output=True,
        text=True,
        check=True,
    )
    readings = child.stdout.splitlines()
    assert len(readings) == len(texts) and "['']" not in readings
