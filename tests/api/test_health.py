from sonorant.errors import ModelError
from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import FakeSynthesizer, fake_synthesizer, wait_until
from tests.support.serving import calling


def test_it_says_warming_up_and_then_ok_without_a_key(tmp_path):
    with FakeSynthesizer(tmp_path) as synthesizer, calling(synthesizer, api_key="k") as http:
        synthesizer.load_gate.close()
        synthesizer.start()
        for method in ("GET", "POST"):
            reply = http.request(method, "/v1/health")
            assert (reply.status_code, reply.json()["status"]) == (503, "warming_up")
            assert reply.headers["Retry-After"] == "1"
        assert http.get("/health").status_code == 503
        early = http.post("/v1/tts", json={"text": "Hi."}, headers={"Authorization": "Bearer k"})
        assert (early.status_code, early.json()["detail"]) == (503, "the model is warming up")

        synthesizer.load_gate.open()
        synthesizer.wait_until_ready()
        assert http.get("/v1/health").json() == {"status": "ok"}
        assert http.post("/v1/health", json={}).json() == {"status": "ok"}
        assert http.get("/health").json() == {"status": "healthy"}


def test_it_reports_a_stuck_worker_and_its_recovery(tmp_path):
    with (
        fake_synthesizer(tmp_path, stuck_timeout=0.05) as synthesizer,
        calling(synthesizer) as http,
    ):
        synthesizer.engine.gate.close()
        with synthesizer.speak(SpeechRequest(), "Hello."):
            wait_until(lambda: http.get("/v1/health").json()["status"] == "stuck")
        synthesizer.engine.gate.open()
        wait_until(lambda: http.get("/v1/health").status_code == 200)


def test_it_reports_a_failed_load_but_not_its_cause(tmp_path):
    class Broken(FakeSynthesizer):
        def _load(self):
            raise ModelError("/a/private/path is missing")

    with Broken(tmp_path) as synthesizer, calling(synthesizer) as http:
        synthesizer.start()
        wait_until(lambda: synthesizer.health() == "failed")
        reply = http.get("/v1/health")
    assert (reply.status_code, reply.json()["status"]) == (503, "failed")
    assert "private" not in reply.text
