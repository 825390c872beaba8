// Speech or a voice's recording, one at a time: its playback, its figures and its download.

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

/** On a phone, the button that was pressed may be a screen away from the deck and its notices. */
const reveal = () => byId("result").scrollIntoView({ block: "nearest" });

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

  speak(request) {
    this.#expectedFrames = (SAMPLE_RATE * request.text.length) / CHARACTERS_A_SECOND / request.speed;
    return this.#run((signal) => this.#receive(request, signal));
  }

  /** Play what a stored voice was made from. It is fetched each time, since anyone may replace it. */
  playRecording({ id, name }) {
    return this.#run(async (signal) => {
      this.#waitFor("Fetching the recording…");
      const take = new Take();
      take.append(await this.#api.recording(id, signal));
      signal.throwIfAborted();
      this.#begin(take);
      return { status: `${name}, as recorded`, fileName: "recording.wav" };
    });
  }

  /** Say why nothing plays. */
  refuse(error) {
    showError("speech-error", error);
    reveal();
  }

  stop() {
    this.#request.abort();
    this.#player.pause();
    this.#finish({ status: "Stopped" });
  }

  /** `fetchTake` resolves to the notes of the complete take. */
  async #run(fetchTake) {
    this.stop();
    const { signal } = (this.#request = new AbortController());
    setText("speech-error", "");
    this.#player.unlock();
    reveal();
    try {
      this.#finish(await fetchTake(signal));
    } catch (error) {
      if (signal.aborted) return;
      this.#request.abort(); // the fault may be ours, such as no memory for more audio
      this.#finish({ status: "Cut short" });
      this.refuse(error);
    }
  }

  /** The last take is dropped from storage too, or a reload could bring it back in this one's place. */
  #begin(take) {
    keepAudio("take", undefined);
    this.#player.play((this.#take = take), 0);
  }

  #waitFor(what) {
    this.#waiting = what;
    this.#render();
  }

  async #receive(request, signal) {
    if (request.reference?.check) {
      this.#waitFor("Checking the clip…");
      await request.reference.check;
      signal.throwIfAborted();
    }
    this.#waitFor(request.reference ? "Matching the voice…" : "Waiting for the first audio…");
    const body = await this.#api.speechBody(request);
    const sent = performance.now();
    const { warning, refinement, chunks } = await this.#api.speak(body, signal);
    const take = new Take();
    Object.assign(take.notes, { status: "Streaming…", warning });
    let elapsed;
    for await (const chunk of chunks) {
      signal.throwIfAborted();
      elapsed = performance.now() - sent;
      const wasAudible = take.audible;
      take.append(chunk);
      if (take.audible && !wasAudible) take.notes.firstAudio = `${Math.round(elapsed)} ms`;
      const isFirst = this.#take !== take;
      if (isFirst) this.#begin(take);
      this.#waiting = "";
      this.#player.feed();
      this.#render();
      if (isFirst && warning) reveal();
    }
    signal.throwIfAborted();
    if (!take.frames) throw new Error("the server sent no audio");
    const rtf = elapsed / 1000 / take.seconds;
    const voice = [request.label, refinement].filter(Boolean).join(", ");
    const status = [`Done in ${(elapsed / 1000).toFixed(2)} s`, voice].filter(Boolean).join(" · ");
    return { status, rtf: rtf.toFixed(rtf < 0.1 ? 3 : 2), fileName: "speech.wav" };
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
    element("a", { href: this.#downloadUrl, download: this.#take.notes.fileName }).click();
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
