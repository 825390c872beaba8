"""In headless Chromium: speaking, the key, the reading and the copied code."""

import json
import os
import re
import struct
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.playground.proxy import behind_prefix
from tests.playground.visit import samples_of
from tests.support.fakes import (
    DEADLINE,
    FAKE_MODEL,
    VOICES,
    FakeEngine,
    fake_synthesizer,
    reference_wav,
    timbre,
    wait_until,
)
from tests.support.serving import serving

LONG_TEXT = "One two three four five six seven eight nine ten. " * 4
AWKWARD = "It's \"$HOME\" `pwd` $(id) !! 100%s \\n back\\\nJSON\n'''\tcafé 🙂 end\\"
KEY = "s3cret-key"

NOTE_PIECES = """() => {
  window.pieces = [];
  const start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (time) {
    const samples = [...this.buffer.getChannelData(0)];
    pieces.push({ time, samples, now: this.context.currentTime, rate: this.context.sampleRate });
    start.call(this, time);
  };
}"""
STORAGE_IS_READ = """async () => {
  const { recallAudio } = await import("./playground/storage.js");
  await (await recallAudio("take"))?.samples.arrayBuffer();
}"""
WAVEFORM_WIDTH = """async (canvas) => {
  await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const row = copy.getImageData(0, canvas.height / 4, canvas.width, 1).data;
  return row.findLastIndex((value) => value > 0) / row.length;
}"""


def hold_after(engine, words):
    engine.free_blocks = words
    engine.gate.close()


def voice_of(utterance):
    return timbre(utterance.spec.voice)


def test_it_speaks_with_the_chosen_settings_and_downloads_a_true_wav(ui, url, engine):
    expect(ui.page.get_by_label("Model")).to_be_hidden()
    ui.radio("ben A man").check()
    ui.page.get_by_label("Speed").fill("1.25")
    ui.page.get_by_label("Pitch").fill("-3")
    expect(ui.page.get_by_text("\N{MINUS SIGN}3 st")).to_be_visible()
    ui.page.get_by_label("Language").select_option(label="British English")
    ui.speak("Hello from the page.")
    (utterance,) = engine.utterances
    assert (utterance.text, utterance.spec.speed) == ("Hello from the page.", 1.25)
    assert utterance.segments[0].language == "en-gb"
    assert {word.pitch for word in utterance.segments[0].words} == {-3}
    assert voice_of(utterance) == timbre(engine.find_style("ben"))
    expect(ui.figure("First audio")).to_have_text(re.compile(r"^\d+ ms$"))
    expect(ui.figure("RTF")).to_have_text(re.compile(r"^\d+\.\d+$"))

    name, wav = ui.download()
    again = {"text": utterance.text, "reference_id": "ben", "prosody": {"speed": 1.25}}
    again |= {"language": "en-gb", "seed": utterance.spec.seed, "format": "pcm"}
    assert name == "speech.wav"
    assert samples_of(wav) == httpx.post(f"{url}/v1/tts", json=again, trust_env=False).content
    assert struct.unpack_from("<4xI32xI", wav) == (len(wav) - 8, len(wav) - 44)


def test_it_plays_and_draws_while_streaming_without_gaps_and_replays(ui, engine):
    waveform = ui.page.locator("canvas")
    ui.page.evaluate(NOTE_PIECES)
    hold_after(engine, 4)
    ui.start("One two three four five six seven eight nine ten eleven.")
    ui.says("Streaming")
    assert ui.page.evaluate("pieces.length") > 0
    assert 0 < waveform.evaluate(WAVEFORM_WIDTH) < 0.5
    expect(ui.figure("RTF")).to_have_text("–")
    engine.gate.open()
    ui.says("Done in")
    assert waveform.evaluate(WAVEFORM_WIDTH) > 0.5

    expect(ui.button("Play")).to_be_visible()
    streamed = ui.page.evaluate("JSON.stringify(pieces.splice(0))")
    ui.button("Play").click()
    replayed = ui.page.evaluate("JSON.stringify(pieces)")
    samples = np.frombuffer(samples_of(ui.download()[1]), "<i2") / 32768
    for pieces in map(json.loads, (streamed, replayed)):
        assert len(pieces) > 1
        assert np.array_equal(np.concatenate([piece["samples"] for piece in pieces]), samples)
        for last, piece in pairwise(pieces):
            end = last["time"] + len(last["samples"]) / last["rate"]
            ran_dry = piece["now"] >= end
            assert ran_dry or piece["time"] == pytest.approx(end, abs=1e-9)

    engine.gate.close()
    engine.free_blocks = 0
    ui.start('<break time="500ms"/> First audio waits for an audible sample.')
    ui.says("Streaming")
    expect(ui.figure("First audio")).to_have_text("–")
    engine.gate.open()
    expect(ui.figure("First audio")).to_contain_text("ms")


def test_stop_ends_the_servers_work_and_keeps_what_came_and_no_older_take_outlasts_a_reload(
    ui, engine
):
    engine.never_end = True
    hold_after(engine, 5)
    ui.start(LONG_TEXT)
    ui.says("Streaming")
    ui.button("Stop").click()
    ui.says("Stopped")
    expect(ui.button("Play")).to_be_enabled()
    expect(ui.figure("RTF")).to_have_text("–")
    name, wav = ui.download()
    assert name == "speech-incomplete.wav"
    assert samples_of(wav)
    engine.gate.open()
    wait_until(lambda: engine.utterances[0].closed)

    engine.gate.close()
    ui.start(f"Again. {LONG_TEXT}")
    ui.says("Streaming")
    # What the page writes as it goes is often lost. Here it always is.
    ui.page.evaluate("IDBTransaction.prototype.commit = IDBTransaction.prototype.abort; 0")
    ui.page.reload()
    ui.ready().page.evaluate(STORAGE_IS_READ)
    expect(ui.field("Text")).to_have_value(f"Again. {LONG_TEXT}")
    expect(ui.button("Play")).to_be_disabled()


def test_a_refusal_and_a_cut_stream_are_explained_and_the_page_recovers(ui, engine):
    ui.refusals = {400, "ERR_INCOMPLETE_CHUNKED_ENCODING"}
    ui.start(" ")
    ui.warns("Type something")
    ui.start("Привет")
    ui.warns("Cyrillic letters")
    ui.field("Text").fill("Hello.")
    ui.has_no_alerts()

    hold_after(engine, 5)
    engine.fail_on_block = 7
    ui.start(LONG_TEXT)
    ui.says("Streaming")
    engine.gate.open()
    ui.warns("The stream was cut")
    expect(ui.figure("RTF")).to_have_text("–")
    assert ui.download()[0] == "speech-incomplete.wav"

    ui.speak("Fine now.")
    ui.has_no_alerts()


def test_it_asks_for_the_key_keeps_it_for_the_tab_and_outlasts_a_late_refusal(synthesizer, visit):
    with serving(synthesizer, api_key=KEY) as url, visit(url) as ui:
        ui.refusals = {401}
        key = ui.page.get_by_label("API key")
        expect(key).to_be_focused()
        ui.unlock("clé")
        ui.warns("printable ASCII")
        ui.unlock("wrong")
        ui.warns("The API key is not valid")

        ui.page.get_by_text("How it will be read").click()
        ui.says("Enter the server's API key first")
        with ui.holding("/v1/reading") as asked_without_a_key:
            key.fill(KEY)
            asked_without_a_key()
            # Or the page would give that request up, for one that names the default voice.
            ui.radio("From a recording").check()
            key.press("Enter")
            expect(key).to_be_hidden()
        expect(ui.page.get_by_label("The reading")).to_contain_text("lighthouse")
        ui.radio("Library").check()
        ui.speak("Let in.")
        ui.page.reload()
        ui.ready().speak("Still in.")
        assert synthesizer.engine.spoken == ["Let in.", "Still in."]
        assert not any(KEY in request.url for request in ui.requests)


def test_the_keyboard_is_enough(ui, engine):
    keyboard = ui.page.keyboard

    def tab_to(control, key="Tab"):
        for _ in range(30):
            keyboard.press(key)
            if control.evaluate("control => control === document.activeElement"):
                return
        pytest.fail(f"{key} never reaches {control}")

    tab_to(ui.radio("ada"))
    keyboard.press("ArrowDown")
    tab_to(ui.page.get_by_label("Speed"))
    keyboard.press("ArrowRight")
    tab_to(ui.field("Text"), "Shift+Tab")
    keyboard.press("ControlOrMeta+a")
    keyboard.type("No mouse.")
    keyboard.press("ControlOrMeta+Enter")
    ui.says("Done in")
    (utterance,) = engine.utterances
    assert (utterance.text, utterance.spec.speed) == ("No mouse.", 1.05)
    assert voice_of(utterance) == timbre(engine.find_style("ben"))
    tab_to(ui.button("Download WAV"))
    with ui.page.expect_download():
        keyboard.press("Enter")

    hold_after(engine, 1)
    tab_to(ui.button("Speak"), "Shift+Tab")
    keyboard.press("Space")
    ui.says("Streaming")
    keyboard.press("Escape")
    ui.says("Stopped")
    engine.gate.open()


def test_the_copied_code_makes_the_same_request_behind_a_prefix(
    synthesizer, engine, visit, tmp_path
):
    output = tmp_path / "speech.wav"

    def check_the_code():
        engine.utterances.clear()
        with ui.page.expect_response("**/v1/tts"):
            ui.speak(AWKWARD)
        environment = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        environment["SONORANT_API_KEY"] = KEY
        for kind, interpreter in (("curl", "sh"), ("Python", sys.executable)):
            code = ui.copy(kind)
            assert KEY not in code
            command = [interpreter, "-c", code]
            subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=DEADLINE)
            assert samples_of(output.read_bytes())
            output.unlink()
        page, *programs = [(u.segments, u.spec.speed, voice_of(u)) for u in engine.utterances]
        assert programs == [page, page]

    with (
        serving(synthesizer, api_key=KEY) as direct,
        behind_prefix(direct, "/my/speech") as url,
        visit(url) as ui,
    ):
        ui.unlock(KEY)
        ui.ready().radio("cleo").check()
        ui.page.get_by_label("Speed").fill("0.8")
        ui.page.get_by_label("Pitch").fill("2")
        ui.page.get_by_label("Language").select_option("en-gb")
        check_the_code()

        file = tmp_path / "-it's $my `clip`.wav"
        file.write_bytes(reference_wav(seconds=5))  # too large for an argument, in base64
        ui.load_clip(file.name, file.read_bytes())
        ui.field("Transcript").fill(AWKWARD)
        check_the_code()

        ui.load_clip("Speech.wav")  # which the code must not write over
        for kind in ("curl", "Python"):
            code = ui.copy(kind)
            assert "output.wav" in code
            assert "speech.wav" not in code


def test_the_reading_shows_what_differs_with_pauses_and_strays(ui):
    ui.refusals = {400}
    reading = ui.page.get_by_label("The reading")
    ui.field("Text").fill(
        "🙂 Pay $3.50 [pause:1.5s] to мир or مرحبا by the end of the day, please."
    )
    assert not any("reading" in request.url for request in ui.requests if request.post_data_buffer)
    ui.page.locator("summary").press("Enter")
    expect(reading).to_have_text(
        "Pay $3.50 read as three dollars fifty pause 1.5 s to мир read as mir or مرحبا skipped "
        "by the end of the day, please."
    )
    expect(reading.get_by_role("mark")).to_have_count(3)
    ui.says("1 word is said differently from the writing. 2 words are in letters")

    ui.field("Text").fill("Wait [pause:11s] here.")
    ui.says("10 s")
    expect(reading).to_be_hidden()
    ui.field("Text").fill("A plain sentence. " * 400)
    ui.says("This is the start of a long text. Every word is said as it is written.")


def test_a_model_can_be_chosen_where_several_are_served(tmp_path, visit):
    other = FakeEngine()
    others = {replace(FAKE_MODEL, name="other", voices=VOICES): lambda: other}
    with (
        fake_synthesizer(tmp_path / "two", others=others) as synthesizer,
        serving(synthesizer) as url,
        visit(url) as ui,
    ):
        ui.ready().speak("The default says this.")
        expect(ui.page.get_by_label("Pitch")).to_be_hidden()  # neither can change it
        ui.page.get_by_label("Model").select_option("other")
        ui.speak("The other says this.")
        assert (len(synthesizer.engine.utterances), len(other.utterances)) == (1, 1)
        assert 'model="other"' in ui.copy("Python")


def test_an_example_never_loses_typed_text(ui):
    text = ui.field("Text")
    ui.button("Numbers").click()
    expect(ui.button("My text")).to_be_hidden()
    for typed in ("First.", "Second."):
        text.fill(typed)
        ui.button("Pauses").click()
        ui.button("Story").click()
    expect(text).to_have_value(re.compile("lighthouse"))
    ui.page.reload()
    for typed in ("Second.", "First.", "Second."):
        ui.button("My text").click()
        expect(text).to_have_value(typed)
