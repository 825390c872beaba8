"""The manual's example for a browser, run by Chromium from another origin against a key."""

import logging
import re
from pathlib import Path

from tests.support.fakes import wait_until
from tests.support.serving import serving

MANUAL = Path(__file__).parents[2] / "docs" / "voice-agents.md"
KEY = "s3cret"
WATCH = """
let samples = 0;
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  samples += this.buffer.length;
  start.call(this, when);
};
let finished = false;
socket.addEventListener("message", ({ data }) => (finished ||= JSON.parse(data).reason === "stop"));
"""


def test_a_page_speaks_interrupts_and_speaks_again(browser, synthesizer, url, caplog):
    caplog.set_level(logging.DEBUG, "sonorant")
    example = re.search(r"```js\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    engine = synthesizer.engine
    engine.free_blocks = 2
    engine.gate.close()
    with serving(synthesizer, api_key=KEY, cors_origins=url) as locked, browser.new_page() as page:
        example = example.replace("127.0.0.1:8080", locked.removeprefix("http://"))
        page.goto(url + "/v1/health")
        page.add_script_tag(content=example.replace("KEY", KEY) + WATCH)
        wait_until(lambda: page.evaluate("samples"))
        page.evaluate("interrupt(); samples = 0; say('Yes, go on.')")
        wait_until(lambda: page.evaluate("cancels === 0"))
        engine.gate.open()
        wait_until(lambda: page.evaluate("finished"))
        assert page.evaluate("samples") == 3 * 2400
        assert engine.spoken[-1] == "Yes, go on."
        assert engine.utterances[0].blocks <= 3

        page.reload()
        page.add_script_tag(content=example.replace("KEY", "wrong"))
        wait_until(lambda: page.evaluate("socket.readyState === WebSocket.CLOSED"))
    assert "/v1/tts/live 101" in caplog.text
    assert "/v1/tts/live 401" in caplog.text
    assert KEY not in caplog.text
