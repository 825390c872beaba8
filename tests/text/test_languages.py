import pytest

from sonorant.errors import Unsupported
from sonorant.text.languages import LanguageDetector, foreign_language
from sonorant.text.latin import NAMES
from tests.text.reading import LANGUAGES, MORE_LANGUAGES, segmenter, segments_of, spoken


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
        ("es", "Luz encendida."),
        ("es", "Puerta abierta."),
        ("pt", "Luz acesa."),
        ("it", "Luce accesa."),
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
        ("en", "Los Angeles."),
        ("en", "Buenos Aires"),
        ("en", "Hello, Maria Gonzalez de la Cruz."),
        ("en", "Playing La Vie en Rose."),
        ("en", "Added pico de gallo."),
        ("es", "Llamando a María de la Cruz."),
        ("en", "Tortilla, salsa, guacamole."),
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


@pytest.mark.parametrize(
    ("voice", "text", "expected"),
    [
        ("es", "Son 25 euros.", "es"),
        ("es", "25", "es"),
        ("fr", "Bonjour.", "fr"),
        ("it", "Sono 25 euro.", "it"),
        ("pt-BR", "25 euros.", "pt"),
        ("hi", "25", "hi"),
        ("zh", "25", "zh"),
        ("ja", "設定完了。", "ja"),
        ("en-gb", "It is 25 miles.", "en-gb"),
        ("es", "The light is on.", "en"),
        ("ja", "我们今天很忙。", "zh"),
        ("sv", "25", "en"),
    ],
)
def test_detection_starts_from_the_voices_language(voice, text, expected):
    assert languages_of(text, languages=MORE_LANGUAGES, language_of=lambda _: voice) == [expected]


def test_detection_starts_again_with_each_voice_unless_a_language_is_asked_for():
    text, voices = "21 [voice:ana] 22 [voice:clone] 23 [voice:] 24", {None: "fr", "ana": "es"}
    assert languages_of(text, language_of=voices.get) == ["fr", "es", "es", "fr"]
    assert set(languages_of(text, language_of=voices.get, language="it")) == {"it"}


def test_a_language_resolves_to_the_models_own_variety():
    assert languages_of("Olá.", languages=("en", "pt-pt"), language="pt-BR") == ["pt-pt"]


def test_numbers_are_read_in_the_language_around_them():
    assert spoken("Nous avons 12 chaises.") == "Nous avons douze chaises."
    assert spoken("He told all 3 of us 我有12本书 today.") == (
        "He told all three of us 我有十二本书 today."
    )


def test_only_the_models_languages_are_detected():
    assert LanguageDetector(("en", "zh")).detect("Nous avons des chaises.") == "en"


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
    ("name", "text"),
    [
        ("German", "Das Licht im Wohnzimmer ist eingeschaltet."),
        ("German", "DAS LICHT IM WOHNZIMMER IST EINGESCHALTET."),
        ("Dutch", "Het licht in de keuken is aan."),
        ("Polish", "Światło w kuchni jest włączone."),
        ("Swedish", "Lampan i köket är tänd."),
        ("Turkish", "Mutfağın ışığı şimdi açıldı."),
    ],
)
def test_a_language_that_the_model_lacks_is_named(name, text):
    language = foreign_language(text, LANGUAGES)
    assert NAMES[language] == name
    assert foreign_language(text, (*MORE_LANGUAGES, language)) is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "你好。",
        "Gesundheit!",
        "Try bún chả, bánh mì, phở, gỏi cuốn.",
        "He said: ich bin ein Berliner und das ist gut.",
        "Wojciech Szczęsny, Jürgen Müller, Søren Kierkegaard",
        "Er, um, ja, hmm, ah, na, ne.",
        "Aaaah, aaaaargh, ooooh, aaaaaaaa!",
        "sudo apt install nginx",
        "www.das-licht-ist-eingeschaltet.de/und/nicht/aus",
        "La luz del salón está encendida.",
    ],
)
def test_names_quotations_and_the_models_own_languages_are_not_foreign(text):
    assert foreign_language(text, LANGUAGES) is None


@pytest.mark.parametrize(
    ("language", "text"), [("zh", "我喜欢の，好。"), ("zh", "奈雪の茶很好喝"), ("ja", "東京の天気")]
)
def test_a_borrowed_no_leaves_chinese_chinese(language, text):
    assert LanguageDetector(MORE_LANGUAGES).detect(text) == language


def test_a_face_is_not_japanese():
    assert LanguageDetector(MORE_LANGUAGES).detect(r"Sure ¯\_(ツ)_/¯") == "en"


def test_one_greek_letter_is_a_symbol():
    assert spoken("Take 2π") == "Take two pi"
