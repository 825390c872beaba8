import random

import pytest

from sonorant.errors import InvalidInput
from sonorant.text.files import PROSE_ENCODINGS, decode_text, read_text

WESTERN = "It’s a “café” – déjà vu, 5 €.\nSecond line.\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, line_end):
    path = tmp_path / "text.txt"
    path.write_bytes(WESTERN.replace("\n", line_end).encode(encoding))
    assert read_text(path) == WESTERN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "Hi", "?!", "Add ½ cup.", "一个人一本书。\n", "नमस्ते दुनिया"])
def test_short_texts(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["café", "Già.", "Prêt.", "£5", "Don’t.", "naïve = nigh eve\n"])
def test_a_word_in_windows_1252_is_not_taken_for_another_alphabet(text):
    assert decode_text(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("今天天气很好", "gbk"), ("今日はいい天気ですね。", "shift_jis")]
)
def test_chinese_and_japanese_as_windows_saves_them(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Dziękuję bardzo za pomoc.", "cp1250"), ("Привет, как дела?", "cp1251"), (WESTERN, "cp1252")],
)
def test_prose_may_be_in_other_alphabets(text, encoding):
    assert decode_text(text.encode(encoding), PROSE_ENCODINGS) == text


def test_the_whole_of_a_long_file_counts():
    text = "Plain words. " * 20_000 + "Café."
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(
    "data",
    [
        b"RIFF\x24\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0",
        random.Random(1).randbytes(500),
        bytes(100),
        "Cut short.".encode("utf-16")[:-1],
    ],
    ids=["wav", "noise", "zeros", "half a character"],
)
def test_anything_else_is_refused_by_name(tmp_path, data):
    path = tmp_path / "clip.lab"
    path.write_bytes(data)
    with pytest.raises(InvalidInput, match=r"clip\.lab.*Save it as UTF-8"):
        read_text(path)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("extra", ["", "x"])
@pytest.mark.parametrize("text", ["Café.\n\0", "By the mill.\n\0", "By the \0old mill.\n"])
def test_a_stray_nul_does_not_make_a_file_pass_for_utf_16(text, extra, encoding):
    try:
        assert decode_text((extra + text).encode(encoding)) == extra + text
    except InvalidInput as error:
        assert "Save it as UTF-8" in str(error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("saved", ["\x1b[1;32mPassé\x1b[0m", "Passé\x1a"])
def test_terminal_colours_and_the_dos_mark_are_not_text(saved, encoding):
    assert decode_text(saved.encode(encoding)) == "Passé"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"absent\.txt: No such file"):
        read_text(tmp_path / "absent.txt")
