"""In headless Chromium: speaking, recordings, the key, the reading and the copied code."""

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

from sonorant.errors import NoImprovement
from sonorant.voices.store import Details, Recording
from tests.playground.proxy import behind_prefix
from tests.playground.visit import samples_of
from tests.support.fakes import (
    DEADLINE,
    FAKE_MODEL,
    HEARD,
    VOICES,
    FakeEngine,
    FakeSynthesizer,
    fake_synthesizer,
    reference_wav,
    timbre,
    wait_until,
)
from tests.support.serving import serving

LONG_TEXT = "One two three four five six seven eight nine ten. " * 4
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>' + "W" * 80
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
WAVEFORM_WIDTH = """async (canvas) => {
  await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const row = copy.getImageData(0, canvas.height / 4, canvas.width, 1).data;
  return row.findLastIndex((value) => value > 0) / row.length;
}"""
MISFITS = """() => {
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const box = (each) => each.getBoundingClientRect();
  const small = shown("button, summary, header a, select, input:not([type=checkbox])")
    .filter((each) => Math.min(box(each).width, box(each).height) < 44);
  const outside = shown(":is(.card, dialog) :is(dd, button, h2)")
    .filter((each) => box(each).right > box(each.closest(".deck, .card, dialog")).right);
  return [...small, ...outside].map((each) => each.outerHTML);
}"""


def hold_after(engine, words):
    engine.free_blocks = words
    engine.gate.close()


def voice_of(utterance):
    return timbre(utterance.spec.voice)


def test_it_speaks_with_the_chosen_settings_and_downloads_a_true_wav(ui, url, engine):
    ui.radio("ben A man").check()
    ui.page.get_by_label("Speed").fill("1.25")
    ui.page.get_by_label("Language").select_option(label="British English")
    ui.speak("Hello from the page.")
    (utterance,) = engine.utterances
    assert (utterance.text, utterance.spec.speed) == ("Hello from the page.", 1.25)
    assert utterance.segments[0].language == "en-gb"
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


def test_first_audio_waits_for_an_audible_sample(ui, engine):
    hold_after(engine, 0)
    ui.start('<break time="500ms"/> At last.')
    ui.says("Streaming")
    expect(ui.figure("First audio")).to_have_text("–")
    engine.gate.open()
    expect(ui.figure("First audio")).to_contain_text("ms")


def test_stop_ends_the_servers_work_and_keeps_what_came(ui, engine):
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


def test_it_waits_for_a_server_that_is_warming_up(tmp_path, visit):
    with FakeSynthesizer(tmp_path) as synthesizer, serving(synthesizer) as url:
        synthesizer.load_gate.close()
        synthesizer.start()
        with visit(url) as ui:
            ui.refusals = {503}
            ui.says("Warming up")
            ui.start("Too soon.")
            ui.warns("warming up")
            synthesizer.load_gate.open()
            ui.says("Ready")
            ui.has_no_alerts()
            ui.ready().speak("Now.")


def test_an_upload_speaks_and_is_saved_and_refined(ui, synthesizer, engine, clip):
    ui.refusals = {400, 409}
    ui.radio("From a recording").check()
    ui.start("Nobody.")
    ui.warns("Upload or record a clip first")
    ui.upload(clip)
    ui.says("me.wav")
    ui.upload({"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"not audio"})
    ui.warns("That file is not audio")
    ui.says("me.wav")
    ui.save_voice("   ")
    ui.warns("Give the voice a name first")
    ui.field("Transcript").fill("My own words.")
    ui.speak("In my voice.")
    assert voice_of(engine.utterances[0]) != timbre(engine.find_style("ada"))
    assert synthesizer.recogniser.asked == []

    engine.hold_refinement = True
    ui.save_voice("Zoë & me")
    expect(ui.radio("Zoë & me")).to_be_checked()
    ui.says("Refining: 50%")
    ui.speak("By name.")
    assert voice_of(engine.utterances[1]) == voice_of(engine.utterances[0])
    assert synthesizer.voices.get("Zoë & me").files[0].text == "My own words."
    expect(ui.page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
    expect(ui.button("Refined")).to_be_disabled()
    engine.hold_refinement = False
    ui.page.reload()  # the recording is still there to compare
    ui.says("has been refined")

    for name in ("Refined", "Instant"):
        with ui.page.expect_response("**/v1/tts"):
            ui.button(name).click()
    first, _, refined, instant = map(voice_of, engine.utterances)
    assert first == instant != refined
    ui.button("Recording").click()
    icon = ui.button("Recording").locator("use")
    expect(icon).to_have_attribute("href", "#icon-stop")
    ui.radio("ben").check()
    expect(ui.button("Recording")).to_be_hidden()

    ui.radio("From a recording").check()
    ui.save_voice("Zoë & me")
    ui.warns("There is already a voice named 'Zoë & me'")


def test_a_file_past_the_servers_limit_is_refused_before_it_is_sent(synthesizer, visit, clip):
    with serving(synthesizer, max_body_bytes=40_000) as url, visit(url) as ui:
        ui.ready().upload(clip)
        ui.warns("this server takes up to 0.03 MB")


def test_a_recording_speaks_and_is_saved_once_the_microphone_is_allowed(ui, synthesizer):
    ui.radio("From a recording").check()
    ui.page.context.grant_permissions([])
    ui.button("Record").click()
    ui.warns("The microphone was refused")

    ui.record()
    ui.finish_recording()
    ui.speak("From the microphone.")
    assert synthesizer.recogniser.asked[0].clip.seconds > 1
    synthesizer.engine.refinement_error = NoImprovement(f"the instant voice stays {MARKUP}")
    ui.save_voice("me")
    ui.says(f"Not refined: the instant voice stays {MARKUP}")
    expect(ui.button("Instant")).to_be_enabled()
    expect(ui.button("Refined")).to_be_disabled()
    expect(ui.radio(re.compile(r"^me$"))).to_be_checked()
    assert synthesizer.voices.get("me").files[0].text == HEARD


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_markup_stays_text_and_nothing_scrolls_sideways_on_a_phone(synthesizer, url, visit, scheme):
    synthesizer.voices.add("odd", [Recording(reference_wav(), "Hi.")], Details(MARKUP, MARKUP))
    phone = {"viewport": {"width": 320, "height": 740}, "has_touch": True}
    with visit(url, color_scheme=scheme, **phone) as ui:
        ui.radio(f"{MARKUP} {MARKUP}").check()
        ui.speak(f"Hello {MARKUP}")
        ui.page.get_by_text("How it will be read").click()
        expect(ui.page.get_by_label("The reading")).to_contain_text("Hello")
        ui.button("Delete").click()
        expect(ui.page.get_by_role("dialog", name=f"Delete “{MARKUP}”?")).to_be_visible()
        assert ui.page.evaluate(MISFITS) == []
        ui.answer("Cancel")
        widths = [ui.page.evaluate("document.documentElement.scrollWidth")]
        ui.upload({"name": f"{MARKUP}.wav", "mimeType": "audio/wav", "buffer": reference_wav()})
        ui.says(MARKUP)
        ui.refusals = {400}
        ui.save_voice(MARKUP)
        ui.warns(MARKUP)
        widths.append(ui.page.evaluate("document.documentElement.scrollWidth"))
        assert ui.page.evaluate(MISFITS) == []
        assert widths == [320, 320]
        expect(ui.page.locator("main img, b:text-is('bold')")).to_have_count(0)


def test_it_asks_for_the_key_and_keeps_it_for_the_tab(synthesizer, visit):
    with serving(synthesizer, api_key=KEY) as url, visit(url) as ui:
        ui.refusals = {401}
        expect(ui.page.get_by_label("API key")).to_be_focused()
        ui.unlock("clé")
        ui.warns("printable ASCII")
        ui.unlock("wrong")
        ui.warns("The API key is not valid")
        ui.unlock(KEY)
        ui.ready().speak("Let in.")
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


@pytest.mark.parametrize("from_recording", [False, True])
def test_the_copied_code_makes_the_same_request_behind_a_prefix(
    synthesizer, engine, visit, tmp_path, from_recording
):
    with (
        serving(synthesizer, api_key=KEY) as direct,
        behind_prefix(direct, "/my/speech") as url,
        visit(url) as ui,
    ):
        ui.unlock(KEY)
        ui.ready().radio("cleo").check()
        if from_recording:
            file = tmp_path / "-it's $my `clip`.wav"
            file.write_bytes(reference_wav(seconds=5))  # too large for an argument, in base64
            ui.upload(file)
            ui.field("Transcript").fill(AWKWARD)
        ui.page.get_by_label("Speed").fill("0.8")
        ui.page.get_by_label("Language").select_option("en-gb")
        ui.speak(AWKWARD)

        environment = {"PATH": os.environ["PATH"], "SONORANT_API_KEY": KEY}
        for kind, interpreter in (("curl", "sh"), ("Python", sys.executable)):
            code = ui.copy(kind)
            assert KEY not in code
            command = [interpreter, "-c", code]
            subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=DEADLINE)
            output = tmp_path / "speech.wav"
            assert samples_of(output.read_bytes())
            output.unlink()

    page, *programs = [(u.segments, u.spec.speed, voice_of(u)) for u in engine.utterances]
    assert programs == [page, page]


def test_the_copied_code_never_writes_over_the_clip(ui):
    ui.upload({"name": "Speech.wav", "mimeType": "audio/wav", "buffer": reference_wav()})
    ui.says("Speech.wav")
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


def test_a_model_can_be_chosen_where_several_are_served(ui, tmp_path, visit):
    expect(ui.page.get_by_label("Model")).to_be_hidden()
    other = FakeEngine()
    others = {replace(FAKE_MODEL, name="other", voices=VOICES): lambda: other}
    with (
        fake_synthesizer(tmp_path / "two", others=others) as synthesizer,
        serving(synthesizer) as url,
        visit(url) as ui,
    ):
        ui.ready().speak("The default says this.")
        ui.page.get_by_label("Model").select_option("other")
        ui.speak("The other says this.")
        assert (len(synthesizer.engine.utterances), len(other.utterances)) == (1, 1)
        assert 'model="other"' in ui.copy("Python")
