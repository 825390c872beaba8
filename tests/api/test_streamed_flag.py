"""Every route tells the scheduler whether somebody listens to its audio as it is made."""

from unittest.mock import Mock

import pytest

from tests.support.serving import calling


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer) as http:
        yield http


@pytest.mark.parametrize(
    ("path", "whole", "streamed"),
    [
        ("/v1/tts", {}, {"streaming": True}),
        ("/v1/invoke", {}, {"streaming": True}),
        ("/v1/tts/stream/with-timestamp", {"streaming": False}, {}),
        ("/v1/audio/speech", {"response_format": "flac"}, {}),
        ("/v1/audio/speech", {"stream": False}, {"stream_format": "sse"}),
        ("/dev/captioned_speech", {"stream": False}, {}),
    ],
)
def test_a_whole_reply_is_not_streamed(http, synthesizer, monkeypatch, path, whole, streamed):
    monkeypatch.setattr(synthesizer, "speak", speak := Mock(wraps=synthesizer.speak))
    for fields in (whole, streamed):
        http.post(path, json={"text": "Hi.", "input": "Hi.", **fields}).raise_for_status()
    assert [call.args[0].streamed for call in speak.call_args_list] == [False, True]
