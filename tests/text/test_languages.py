import pytest

from sonorant.errors import Unsupported
from tests.text.reading import segmenter, segments_of, spoken


def languages_of(text, **options):
    return [segment.language for segment in segments_of(text, **options)]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("fr", "Nous avons 12 chaises."),
        ("fr", "J'aime beaucoup ce film."),
        ("fr", "Merci beaucoup."),
        ("es", "Tengo 12 sillas."),
        ("es", "¿Cuánto cuesta?"),
        ("es", "El tren sale a las 9."),
        ("it", "Abbiamo 12 sedie."),
        ("it", "Il treno parte alle 9."),
        ("pt", "Nós temos 12 cadeiras."),
        ("pt", "O trem sai às 9 da manhã."),
        ("hi", "मेरे पास 12 books हैं।"),
        ("zh", "我用 Python 和 JavaScript 写代码。"),
        ("en", "The word 你好 means hello."),
        ("en", "12"),
        ("en", "No."),
        ("en", "Pay 5 euros."),
        ("en", "Los Angeles, 5 PM."),
        ("en", "Order 2 chili con carne."),
        ("en", "Visit la.example.com/de/la"),
    ],
)
def test_detection(language, text):
    assert languages_of(text) == [language]


def test_the_language_stays_until_a_sentence_shows_another():
    text = "Hola, amigos. 12. Compramos 3 mesas. Buy 2 pizzas. 你好。12。OK then."
    assert languages_of(text) == ["es", "es", "es", "en", "zh", "zh", "en"]


def test_numbers_are_read_in_the_language_around_them():
    assert spoken("Nous avons 12 chaises.") == "Nous avons douze chaises."
    assert spoken("He told all 3 of us 我有12本书 today.") == (
        "He told all three of us 我有十二本书 today."
    )


def test_only_the_models_languages_are_detected():
    assert languages_of("Nous avons des chaises.", languages=("en", "zh")) == ["en"]


@pytest.mark.parametrize(
    ("asked", "used"),
    [
        ("en-US", "en"),
        ("EN", "en"),
        ("en_GB", "en-gb"),
        ("zh-CN", "zh"),
        ("pt_BR", "pt"),
        ("auto", "fr"),
        ("", "fr"),
    ],
)
def test_a_language_that_is_asked_for_wins(asked, used):
    assert languages_of("Nous avons des chaises.", language=asked) == [used]


def test_an_unknown_language_is_refused():
    with pytest.raises(Unsupported, match=r"'de-de'.*en, en-gb, zh"):
        segmenter(language="de-DE")


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("Привет", "Cyrillic"),
        ("今日はどう", "Japanese"),
        ("안녕", "Korean"),
        ("مرحبا", "Arabic"),
        ("Γειά", "Greek"),
    ],
)
def test_a_script_that_the_model_cannot_read_is_named(text, script):
    with pytest.raises(Unsupported, match=f"{script}.*en, en-gb, zh"):
        segments_of(*f"Hello {text}")


def test_chinese_needs_a_model_that_speaks_it():
    with pytest.raises(Unsupported, match="Chinese"):
        segmenter(languages=("en",)).feed("你好")


def test_one_greek_letter_is_a_symbol():
    assert spoken("Take 2π") == "Take two pi"
