"""A stored voice takes the place of a model's own voice of that name only when that is asked."""

import pytest

from sonorant_client import Client, Conflict
from tests.support.fakes import STOCK_VOICE, reference_wav


@pytest.fixture(scope="module")
def client(url):
    with Client(url) as client:
        yield client


@pytest.mark.parametrize("name", ["ben", STOCK_VOICE])
def test_adding_under_the_name_needs_replace(client, name):
    before = client.tts("Hi.", reference_id=name)
    with pytest.raises(Conflict, match="replace"):
        client.add_voice(name, reference_wav(), "Hi.")
    assert client.tts("Hi.", reference_id=name) == before
    client.add_voice(name, reference_wav(), "Hi.", replace=True)
    assert client.tts("Hi.", reference_id=name) != before


def test_so_does_renaming(client):
    client.add_voice("mine", reference_wav(), "Hi.")
    with pytest.raises(Conflict, match="'cleo' is a built-in voice"):
        client.rename_voice("mine", "cleo")
    client.rename_voice("mine", "cleo", replace=True)
    assert "cleo" in client.list_voices()
