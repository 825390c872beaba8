import pytest

from sonorant.errors import InvalidInput
from sonorant.text.lexicon import Lexicon, lexicon_lines
from tests.text.reading import spoken, words_of

ENTRIES = """# Names
nginx = engine ex
US -> United States
San Jose\tsan ho zay
San = sahn
km = clicks  # army slang
C# = see sharp
Siobhán /ʃɪˈvɔːn/
New York = /nuː jɔːk/
重庆 = 虫庆
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "lexicon.txt"
        path.write_bytes(text.encode(encoding))
        return Lexicon.load(path)

    return load


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Use "Nginx", not nginxes.', 'Use "engine ex", not nginxes.'),
        ("nginx's non-nginx-based", "engine ex's non-engine ex-based"),
        ("Tell us of the US.", "Tell us of the United States."),
        ("San\nJose or San Juan", "san ho zay or sahn Juan"),
        ("I like C#.", "I like see sharp."),
        ("我去重庆，很重。", "我去虫庆，很重。"),
    ],
)
def test_respellings(load, text, expected, normalize):
    assert spoken(text, lexicon=load(ENTRIES), normalize=normalize) == expected


def test_an_entry_wins_over_the_built_in_reading(load):
    assert spoken("Walk 5 km.", lexicon=load(ENTRIES)) == "Walk five clicks."


def test_ipa_goes_to_the_word(load):
    words = words_of("Siobhán's in (New  York).", lexicon=load(ENTRIES))
    assert [(word.written, word.start, word.phonemes) for word in words] == [
        ("Siobhán's", 0, "ʃɪˈvɔːnz"),
        ("in", 10, None),
        ("(New  York).", 13, "nuː jɔːk"),
    ]


def test_words_and_their_phonemes_become_entries(load):
    words = [
        ("“Zorblat's,", "“zˈɔɹblˌæts,"),
        ("Zorblat", "zˈɔɹblˌæt"),
        ("Outshoe.", "ˈWtʃu."),
        ("qux=zorb", "kˈʌks ˈikwəlz zˈɔɹb"),
    ]
    lines = lexicon_lines(words)
    assert lines == [
        "Zorblat = /zˈɔɹblˌæt/",
        "Outshoe = /ˈWt.ʃu/",
        "# qux=zorb = /kˈʌks ˈikwəlz zˈɔɹb/",
    ]
    read = words_of("Zorblat's outshoe", lexicon=load("\n".join(lines)))
    assert [word.phonemes for word in read] == ["zˈɔɹblˌæts", "ˈWt.ʃu"]


def test_a_file_copied_from_a_terminal(load):
    lexicon = load(ENTRIES.replace("nginx", "\x1b[32mnginx\x1b[0m"))
    assert spoken("nginx", lexicon=lexicon) == "engine ex"


def test_a_file_saved_on_windows(load):
    lexicon = load(ENTRIES.replace("\n", " \r\n"), "utf-16")
    assert spoken("nginx", lexicon=lexicon) == "engine ex"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("just words", "expected `word = respelling`"),
        ("word =", "expected `word = respelling`"),
        ("word = /wɜːd", "slash at each end"),
        ("word = /W3RD/", "not IPA"),
        ("one = two", "already has another"),
        ("word = " + "a" * 201, "at most 200"),
    ],
)
def test_errors_name_the_line(load, line, cause):
    with pytest.raises(InvalidInput, match=f"lexicon.txt, line 3: .*{cause}"):
        load(f"one = won\n\n{line}\n")
