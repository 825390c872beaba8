from dataclasses import replace

import pytest

from sonorant.engines.catalogue import find_model
from sonorant.errors import Unsupported
from sonorant.synthesis.text_buffer import segmenter_for
from sonorant.text.lexicon import Lexicon
from sonorant.text.tokens import Override
from tests.text.reading import MORE_LANGUAGES, drain, segmenter, segments_of, spoken

RUSSIAN = "Привет, как у тебя сегодня дела? "
ENGLISH = "This is a plain sentence that anyone can read. "


def strays_of(text, **options):
    segments = segments_of(text, **options)
    assert segments_of(*text, **options) == segments
    strays = [word for segment in segments for word in segment.strays]
    assert all(text.startswith(word.written, word.start) for word in strays)
    return [(word.written, word.stray) for word in strays]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("text", "said", "stray"),
    [
        ("The word λόγος means reason.", "The word logos means reason.", "λόγος"),
        ("мир", "mir", "мир"),
        ("I read Достоевский.", "I read Dostoevskiy.", "Достоевский."),
        ("A pаper cup", "A paper cup", "pаper"),
        ("A сup", "A cup", "сup"),
        ("They all say ありがとう here", "They all say arigatou here", "ありがとう"),
        ("Hi. Ask for 𠮷田 now.", "Hi. Ask for kichi田 now.", "𠮷"),
    ],
)
def test_a_stray_word_is_transliterated(text, said, stray, normalize):
    assert spoken(text, normalize=normalize) == said
    assert strays_of(text, normalize=normalize) == [(stray, "transliterated")]


@pytest.mark.parametrize(
    ("text", "said", "stray"),
    [
        (r"Oh well ¯\_(ツ)_/¯ bye.", "Oh well bye.", r"¯\_(ツ)_/¯"),
        (r"Oh well. ¯\_(ツ)_/¯", "Oh well.", r"¯\_(ツ)_/¯"),
        (r"¯\_(ツ)_/¯", "", r"¯\_(ツ)_/¯"),
        ("Well (ಠ益ಠ) no.", "Well no.", "(ಠ益ಠ)"),
        ("He said مرحبا. Go.", "He said. Go.", "مرحبا."),
    ],
)
def test_a_stray_word_with_no_sound_is_skipped(text, said, stray):
    assert spoken(text) == said
    assert strays_of(text) == [(stray, "skipped")]


def test_what_is_stray_depends_on_the_model():
    text = r"The word мир, a pаper cup ¯\_(ツ)_/¯"
    assert [word for word, _ in strays_of(text, languages=MORE_LANGUAGES)] == [
        "pаper",
        r"¯\_(ツ)_/¯",
    ]


def test_greek_symbols_and_the_lexicons_words_are_not_stray():
    lexicon = Lexicon({"мир": Override(respelling="meer")})
    assert strays_of("It is Δθ, 5 μs and 2π to the мир", lexicon=lexicon) == []


def test_a_long_run_of_skipped_words_is_crossed_in_steps():
    splitter = segmenter()
    splitter.feed(ENGLISH)
    splitter.feed("مرحبا " * 1000)
    splitter.next_segment()
    assert len(splitter.next_segment().skipped) == 40


def refusal(*pieces, model="kokoro", language=None):
    def speak():
        splitter = segmenter_for(find_model(model), language=language)
        for piece in pieces:
            splitter.feed(piece)
        splitter.flush()

    with pytest.raises(Unsupported) as error:
        speak()
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "cause", "models"),
    [
        ("Привет", "Cyrillic letters", "have it: fish-speech-1.5."),
        (f"<speak>{RUSSIAN}</speak>", "character 7: 'Привет, как", "fish-speech-1.5."),
        (ENGLISH * 8 + RUSSIAN * 100, "Cyrillic", "fish-speech-1.5."),
        ("안녕하세요, 잘 지내요?", "Korean", "cosyvoice2, higgs-audio-v2."),
        ("Καλημέρα, τι κάνεις;", "Greek", "No other model"),
        ("Das Licht im Wohnzimmer ist eingeschaltet.", "German", "fish-agent, higgs-audio-v2."),
    ],
    ids=["one word", "in markup", "after English", "Korean", "Greek", "German"],
)
def test_a_text_in_a_language_that_the_model_lacks_is_refused(text, cause, models):
    assert cause in refusal(text)
    assert models in refusal(text)


def test_a_language_that_is_asked_for_and_lacking_names_the_models_with_it():
    assert "fish-agent, higgs-audio-v2." in refusal("Hallo", language="de-DE")


def test_kanji_count_as_japanese_beside_kana():
    assert "Japanese" in refusal("東京駅に到着しました。", model="higgs-audio-v2")


def test_a_language_whose_extra_is_missing_is_stray_and_the_error_names_the_extra():
    bare = replace(find_model("kokoro"), language_extras={"ja": "not_installed"})
    splitter = segmenter_for(bare)
    splitter.feed(f"{ENGLISH}ありがとう。")
    assert [word.spoken for segment in drain(splitter) for word in segment.strays] == ["arigatou。"]
    with pytest.raises(Unsupported, match=r"kokoro \(with pip install '.\[ja\]'\), fish"):
        segmenter_for(bare, language="ja")


def test_a_foreign_epigraph_does_not_refuse_a_chapter():
    assert spoken(RUSSIAN * 2 + ENGLISH * 20).startswith("Privet, kak")


def test_live_text_is_refused_by_its_first_sentence_and_none_of_it_is_spoken():
    splitter = segmenter()
    with pytest.raises(Unsupported, match="Cyrillic"):
        splitter.feed(RUSSIAN)
    assert drain(splitter) == []


@pytest.mark.parametrize("opening", [ENGLISH, "Sure"])
def test_live_text_that_has_begun_is_never_refused(opening):
    splitter = segmenter()
    for piece in (opening, RUSSIAN * 5):
        splitter.feed(piece)
        splitter.flush()
    assert sum(len(segment.strays) for segment in drain(splitter)) == 30
