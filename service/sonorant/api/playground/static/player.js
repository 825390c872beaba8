// Plays a take through Web Audio, even while it grows.

import { SAMPLE_RATE } from "./take.js";

const LEAD_FRAMES = Math.round(0.05 * SAMPLE_RATE);
const PIECE_FRAMES = SAMPLE_RATE;
const AHEAD_FRAMES = 3 * SAMPLE_RATE;

/**
 * Pieces meet without a gap or a click because the context runs at the take's own rate and each
 * starts on the very frame where the last one ends. All times here count frames.
 */
export class Player {
  playing = false;
  #context;
  #onEnd;
  #take;
  #pieces = [];
  #cursor = 0; // the take's first frame that is not yet scheduled
  #endTime = 0; // on the context's clock, of the last piece

  constructor(onEnd) {
    this.#onEnd = onEnd;
  }

  get position() {
    const [piece] = this.#pieces;
    if (!piece) return this.#cursor;
    return Math.min(piece.frame + Math.max(0, this.#now - piece.time), this.#cursor);
  }

  get #now() {
    return Math.round(this.#context.currentTime * SAMPLE_RATE);
  }

  /** Call this from a click or a key press: browsers allow no sound before one. */
  unlock() {
    // On iOS, any other kind of session is muted by the ring switch.
    if (navigator.audioSession) navigator.audioSession.type = "playback";
    this.#context ??= new AudioContext({ sampleRate: SAMPLE_RATE });
    this.#context.resume();
  }

  play(take, frame) {
    this.seek(frame);
    this.unlock();
    this.#take = take;
    this.playing = true;
    this.feed();
  }

  pause() {
    this.seek(this.position);
  }

  /** Fall silent at `frame`. */
  seek(frame) {
    for (const { source } of this.#pieces.splice(0)) {
      source.onended = null;
      source.stop();
    }
    this.playing = false;
    this.#cursor = frame;
    this.#endTime = 0;
  }

  /** Call this whenever the take has grown or ended. */
  feed() {
    if (!this.playing) return;
    const take = this.#take;
    while (this.#cursor < take.frames && this.#endTime - this.#now < AHEAD_FRAMES) {
      this.#schedule(Math.min(PIECE_FRAMES, take.frames - this.#cursor));
    }
    if (!this.#pieces.length && !take.growing) {
      this.playing = false;
      this.#onEnd();
    }
  }

  #schedule(count) {
    const buffer = new AudioBuffer({ length: count, sampleRate: SAMPLE_RATE });
    buffer.copyToChannel(this.#take.floats(this.#cursor, count), 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    const time = this.#endTime > this.#now ? this.#endTime : this.#now + LEAD_FRAMES;
    source.connect(this.#context.destination);
    source.onended = () => {
      this.#pieces = this.#pieces.filter((piece) => piece.source !== source);
      this.feed();
    };
    source.start(time / SAMPLE_RATE);
    this.#pieces.push({ source, time, frame: this.#cursor });
    this.#cursor += count;
    this.#endTime = time + count;
  }
}
