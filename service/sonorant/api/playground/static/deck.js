// Speaking: one request at a time, its playback, its figures and its download.

import { byId, clock, element, onPress, setEnabled, setText, showError } from "./dom.js";
import { Player } from "./player.js";
import { SAMPLE_RATE, Take } from "./take.js";
import { drawWaveform } from "./waveform.js";

/** A guess, which only leaves the waveform room to grow into. */
const CHARACTERS_A_SECOND = 14;

export class Deck {
  #api;
  #player = new Player(() => this.#render());
  #take = Object.assign(new Take(), { growing: false });
  #request = new AbortController();
  #complete = false;
  #expectedFrames = 0;
  #animation;
  #downloadUrl;

  constructor(api) {
    this.#api = api;
    onPress("stop", () => this.stop());
    onPress("play", () => this.#togglePlayback());
    onPress("download", () => this.#download());
    byId("seek").addEventListener("input", () => this.#seek(byId("seek").valueAsNumber));
    new ResizeObserver(() => this.#render()).observe(byId("waveform"));
  }

  async speak(request) {
    this.stop();
    const { signal } = (this.#request = new AbortController());
    const take = (this.#take = new Take());
    this.#complete = false;
    this.#expectedFrames = (SAMPLE_RATE * request.text.length) / CHARACTERS_A_SECOND / request.speed;
    for (const figure of ["first-audio", "rtf"]) setText(figure, "–");
    setText("progress", request.reference ? "Matching the voice…" : "Waiting for the first audio…");
    this.#player.play(take, 0);
    this.#render();
    try {
      await this.#receive(take, await this.#api.speechBody(request), signal);
    } catch (error) {
      if (signal.aborted) return;
      this.#request.abort(); // the fault may be ours, such as no memory for more audio
      showError("speech-error", error);
      setText("progress", take.frames ? "Cut short" : "No speech was made");
    }
    take.growing = false;
    this.#player.feed();
    this.#render();
  }

  stop() {
    this.#request.abort();
    if (this.#take.growing) setText("progress", "Stopped");
    this.#take.growing = false;
    this.#player.pause();
    this.#render();
  }

  async #receive(take, body, signal) {
    const sent = performance.now();
    let elapsed;
    for await (const chunk of this.#api.speak(body, signal)) {
      signal.throwIfAborted();
      elapsed = performance.now() - sent;
      const wasAudible = take.audible;
      take.append(chunk);
      this.#player.feed();
      if (take.audible && !wasAudible) setText("first-audio", `${Math.round(elapsed)} ms`);
      setText("progress", "Streaming…");
      this.#render();
    }
    signal.throwIfAborted();
    if (!take.frames) throw new Error("the server sent no audio");
    const rtf = elapsed / 1000 / take.seconds;
    this.#complete = true;
    setText("rtf", rtf.toFixed(rtf < 0.1 ? 3 : 2));
    setText("progress", `Done in ${(elapsed / 1000).toFixed(2)} s`);
  }

  #togglePlayback() {
    const player = this.#player;
    const atEnd = !this.#take.growing && player.position >= this.#take.frames;
    if (player.playing) player.pause();
    else player.play(this.#take, atEnd ? 0 : player.position);
    this.#render();
  }

  #seek(seconds) {
    const frame = Math.min(Math.round(seconds * SAMPLE_RATE), this.#take.frames);
    if (this.#player.playing) this.#player.play(this.#take, frame);
    else this.#player.seek(frame);
    this.#render();
  }

  #download() {
    URL.revokeObjectURL(this.#downloadUrl);
    this.#downloadUrl = URL.createObjectURL(this.#take.wav());
    const download = this.#complete ? "speech.wav" : "speech-incomplete.wav";
    element("a", { href: this.#downloadUrl, download }).click();
  }

  /** The controls change at once; the picture waits for the next frame. */
  #render() {
    const { frames, growing, seconds } = this.#take;
    const { playing } = this.#player;
    setEnabled("stop", playing || growing);
    setEnabled("play", frames > 0);
    setEnabled("download", frames > 0 && !growing);
    byId("seek").disabled = !frames;
    byId("play").setAttribute("aria-label", playing ? "Pause" : "Play");
    byId("play-icon").setAttribute("href", playing ? "#icon-pause" : "#icon-play");
    setText("duration", frames ? `${seconds.toFixed(1)} s` : "–");
    this.#animation ??= requestAnimationFrame(() => this.#paint());
  }

  #paint() {
    const { frames, growing, peaks, seconds } = this.#take;
    const { playing, position } = this.#player;
    const span = Math.max(frames, growing ? this.#expectedFrames : 0);
    drawWaveform(byId("waveform"), peaks, span, position);
    const heard = position / SAMPLE_RATE;
    setText("clock", frames ? `${clock(heard)} / ${clock(seconds)}` : "");
    Object.assign(byId("seek"), { max: span / SAMPLE_RATE, value: heard });
    byId("seek").setAttribute("aria-valuetext", `${clock(heard)} of ${clock(seconds)}`);
    this.#animation = playing ? requestAnimationFrame(() => this.#paint()) : undefined;
  }
}
