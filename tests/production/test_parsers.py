"""Our own scanners, against the parsers that they guard."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import ormsgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.api.http.bodies import check_json, check_msgpack
from sonorant.api.http.forms import read_multipart
from sonorant.errors import TooLarge

QUICK = settings(max_examples=30, derandomize=True, deadline=None, database=None)
TEXT = st.text('a"\\[]{},:\x91', max_size=40) | st.sampled_from(["[" * 300, "{" * 70_000])
SCALARS = st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | TEXT
BINARY = st.binary() | st.builds(ormsgpack.Ext, st.just(1), st.binary(max_size=17))


def documents(scalars):
    def containers(inner):
        return st.lists(inner, min_size=1, max_size=17) | st.dictionaries(TEXT, inner, min_size=1)

    return containers(st.recursive(scalars, containers, max_leaves=3))


def shape(value):
    """Its depth, and its number of values and keys."""
    if not isinstance(value, list | dict):
        return 0, 1
    inner = [*value, *value.values()] if isinstance(value, dict) else value
    depths, counts = zip(*map(shape, inner), strict=True)
    return 1 + max(depths), 1 + sum(counts)


def assert_limits_are_exact(check, encoded, value):
    depth, values = shape(value)
    check(encoded, SimpleNamespace(max_nesting=depth, max_body_values=values))
    for nesting, most in ((depth - 1, values), (depth, values - 1)):
        with pytest.raises(TooLarge):
            check(encoded, SimpleNamespace(max_nesting=nesting, max_body_values=most))


@QUICK
@given(documents(SCALARS))
def test_json_is_measured_exactly(value):
    assert_limits_are_exact(check_json, json.dumps(value), value)


@QUICK
@given(documents(SCALARS | BINARY))
def test_msgpack_is_measured_exactly(value):
    assert_limits_are_exact(check_msgpack, ormsgpack.packb(value), value)


HEAD = b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
PIECES = st.sampled_from([b"\r", b"\n", b"x--b", b"\0" * 65_500, b"\0" * 40])


@QUICK
@given(st.lists(PIECES, max_size=8), st.sampled_from([1000, 65_536]))
def test_an_upload_arrives_unchanged(pieces, size):
    content = b"x".join([b"", *pieces, b""])
    body = HEAD + content + b"\r\n--b--\r\n"
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    with ExitStack() as files:
        assert read_multipart(chunks, "b", "utf-8", files)["f"].read() == content


@pytest.mark.parametrize("size", [1, 7, 65_536])
def test_fields_are_read_however_the_form_is_cut(size):
    body = (
        'a preamble\r\n--b\r\ncontent-disposition: form-data; name="text"\r\n\r\n你好\r\n'
        "--b\r\nContent-Disposition: form-data; name=empty\r\n\r\n\r\n--b--\r\nan epilogue"
    ).encode()
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    with ExitStack() as files:
        form = read_multipart(chunks, "b", "utf-8", files)
    assert form.multi_items() == [("text", "你好"), ("empty", "")]


def read_part(head, content, charset="utf-8"):
    body = b"--b\r\nContent-Disposition: form-data; name=text" + head + b"\r\n\r\n" + content
    with ExitStack() as files:
        value = read_multipart(iter([body, b"\r\n--b--"]), "b", charset, files)["text"]
        return value if isinstance(value, str) else value.read()


def test_a_field_is_read_in_the_charset_that_is_named_or_refused():
    gbk = "你好世界".encode("gbk")
    assert read_part(b"", gbk, "gbk") == "你好世界"
    assert read_part(b"\r\nContent-Type: text/plain; charset=GBK", gbk) == "你好世界"
    with pytest.raises(ValueError, match="the field 'text' is not text in utf-8"):
        read_part(b"", gbk)
    with pytest.raises(LookupError, match="not a character set"):
        read_part(b"\r\nContent-Type: text/plain; charset=punycode", b"a")


def test_a_files_name_may_be_in_any_encoding():
    assert read_part('; filename="小明.wav"'.encode("gbk"), b"RIFF") == b"RIFF"


@pytest.mark.parametrize(
    ("body", "cause"),
    [(HEAD + b"half of a fi", "Unexpected end"), (HEAD.replace(b"\r", b""), "line break")],
)
def test_a_form_that_is_cut_short_or_has_bare_line_feeds_is_an_error(body, cause):
    with ExitStack() as files, pytest.raises(ValueError, match=cause):
        read_multipart(iter([body]), "b", "utf-8", files)
