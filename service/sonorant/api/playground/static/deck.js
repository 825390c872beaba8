// Speaking: one request at a time, its playback, its figures and its download.

import { byId, clock, element, onPress, setEnabled, setText } from "./dom.js";
import { sentence, showError } from "./notices.js";
import { Player } from "./player.js";
import { keepAudio, recallAudio } from "./storage.js";
import { SAMPLE_RATE, Take } from "./take.js";
import { drawWaveform } from "./waveform.js";

/** A guess, which only leaves the waveform room to grow into. */
const CHARACTERS_A_SECOND = 14;
/** With more room than this, a long text's first sentences would be squeezed into one bar. */
const MOST_FRAMES_OF_ROOM = 12 * SAMPLE_RATE;
const IDLE = "Speech plays here as it is made";

export class Deck {
  #api;
  #player = new Player(() => this.#render());
  #take = Object.assign(new Take(), { growing: false });
  #request = new AbortController();
  /** What the request is waiting for, until its audio replaces the last take. */
  #waiting = "";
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
    addEventListener("pagehide", () => this.stop());
    this.#restore();
  }

  async speak(request) {
    this.stop();
    const { signal } = (this.#request = new AbortController());
    this.#expectedFrames = (SAMPLE_RATE * request.text.length) / CHARACTERS_A_SECOND / request.speed;
    this.#waiting = request.reference ? "Matching the voice…" : "Waiting for the first audio…";
    this.#player.unlock();
    this.#render();
    try {
      this.#finish(await this.#receive(request, signal));
    } catch (error) {
      if (signal.aborted) return;
      this.#request.abort(); // the fault may be ours, such as no memory for more audio
      showError("speech-error", error);
      this.#finish({ status: "Cut short" });
    }
  }

  stop() {
    this.#request.abort();
    this.#player.pause();
    this.#finish({ status: "Stopped" });
  }

  /** Resolves to the notes of the complete take. */
  async #receive(request, signal) {
    const body = await this.#api.speechBody(request);
    const sent = performance.now();
    const { warning, chunks } = await this.#api.speak(body, signal);
    const take = new Take();
    Object.assign(take.notes, { status: "Streaming…", warning });
    let elapsed;
    for await (const chunk of chunks) {
      signal.throwIfAborted();
      elapsed = performance.now() - sent;
      const wasAudible = take.audible;
      take.append(chunk);
      if (take.audible && !wasAudible) take.notes.firstAudio = `${Math.round(elapsed)} ms`;
      if (this.#take !== take) this.#player.play((this.#take = take), 0);
      this.#waiting = "";
      this.#player.feed();
      this.#render();
    }
    signal.throwIfAborted();
    if (!take.frames) throw new Error("the server sent no audio");
    const rtf = elapsed / 1000 / take.seconds;
    const status = [`Done in ${(elapsed / 1000).toFixed(2)} s`, request.label].filter(Boolean).join(" · ");
    return { status, rtf: rtf.toFixed(rtf < 0.1 ? 3 : 2), complete: true };
  }

  /** A request that ends before its first audio leaves the last take as it was. */
  #finish(notes) {
    this.#waiting = "";
    if (this.#take.growing) {
      this.#take.growing = false;
      Object.assign(this.#take.notes, notes);
      keepAudio("take", this.#take.pack());
    }
    this.#player.feed();
    this.#render();
  }

  async #restore() {
    const packed = await recallAudio("take");
    const take = packed && (await Take.unpack(packed));
    if (take && !this.#take.frames && !this.#take.growing) this.#take = take;
    this.#render();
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
    const download = this.#take.notes.complete ? "speech.wav" : "speech-incomplete.wav";
    element("a", { href: this.#downloadUrl, download }).click();
  }

  /** The controls change at once; the picture waits for the next frame. */
  #render() {
    const { frames, growing, seconds, notes } = this.#take;
    const { playing } = this.#player;
    setEnabled("stop", playing || growing || Boolean(this.#waiting));
    setEnabled("play", frames > 0);
    setEnabled("download", frames > 0 && !growing);
    byId("seek").disabled = !frames;
    byId("play").setAttribute("aria-label", playing ? "Pause" : "Play");
    byId("play-icon").setAttribute("href", playing ? "#icon-pause" : "#icon-play");
    setText("progress", this.#waiting || notes.status || IDLE);
    setText("speech-warning", notes.warning && sentence(notes.warning));
    setText("first-audio", notes.firstAudio);
    setText("rtf", notes.rtf);
    setText("duration", frames ? `${seconds.toFixed(1)} s` : "–");
    this.#animation ??= requestAnimationFrame(() => this.#paint());
  }

  #paint() {
    const { frames, growing, peaks, seconds } = this.#take;
    const { playing, position } = this.#player;
    const room = Math.min(this.#expectedFrames - frames, Math.max(MOST_FRAMES_OF_ROOM - frames, frames / 2));
    const span = frames + (growing ? Math.max(0, room) : 0);
    drawWaveform(byId("waveform"), peaks, span, position);
    const heard = position / SAMPLE_RATE;
    setText("clock", frames ? `${clock(heard)} / ${clock(seconds)}` : "");
    Object.assign(byId("seek"), { max: span / SAMPLE_RATE, value: heard });
    byId("seek").setAttribute("aria-valuetext", `${clock(heard)} of ${clock(seconds)}`);
    this.#animation = playing ? requestAnimationFrame(() => this.#paint()) : undefined;
  }
}
