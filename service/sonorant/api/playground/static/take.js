// The audio of one request: 16-bit mono samples that grow as the reply streams in.

export const SAMPLE_RATE = 44100;
const FULL_SCALE = 32768;
const AUDIBLE = FULL_SCALE * 10 ** (-50 / 20);
export const FRAMES_PER_PEAK = 441;

/** Resolves to the samples of a mono audio file, as the bytes that a take holds. */
export async function samplesOf(file) {
  const audio = await new OfflineAudioContext(1, 1, SAMPLE_RATE).decodeAudioData(file);
  const whole = (sample) => Math.max(-FULL_SCALE, Math.min(Math.round(sample * FULL_SCALE), FULL_SCALE - 1));
  return new Uint8Array(Int16Array.from(audio.getChannelData(0), whole).buffer);
}

export class Take {
  frames = 0;
  /** The loudest sample, from 0 to 1, in each run of FRAMES_PER_PEAK frames. */
  peaks = [];
  /** Whether any sample so far is above -50 dBFS. */
  audible = false;
  /** Whether more may come. */
  growing = true;
  /** What the deck says of it. */
  notes = { status: "", firstAudio: "–", rtf: "–", warning: "", fileName: "speech-incomplete.wav" };
  #bytes = new Uint8Array(1 << 18);
  #size = 0;

  /** The inverse of `pack`. */
  static async unpack({ samples, notes }) {
    const take = Object.assign(new Take(), { growing: false, notes });
    take.append(new Uint8Array(await samples.arrayBuffer()));
    return take;
  }

  /** In a form that the browser can store. */
  pack() {
    return { samples: new Blob([this.#bytes.subarray(0, 2 * this.frames)]), notes: this.notes };
  }

  get seconds() {
    return this.frames / SAMPLE_RATE;
  }

  /** A chunk may end in the middle of a sample. */
  append(chunk) {
    if (this.#size + chunk.length > this.#bytes.length) {
      const larger = new Uint8Array(2 * (this.#size + chunk.length));
      larger.set(this.#bytes);
      this.#bytes = larger;
    }
    this.#bytes.set(chunk, this.#size);
    this.#size += chunk.length;
    const samples = new Int16Array(this.#bytes.buffer, 0, Math.floor(this.#size / 2));
    for (; this.frames < samples.length; this.frames++) {
      const level = Math.abs(samples[this.frames]);
      const peak = Math.floor(this.frames / FRAMES_PER_PEAK);
      this.peaks[peak] = Math.max(this.peaks[peak] ?? 0, level / FULL_SCALE);
      this.audible ||= level > AUDIBLE;
    }
  }

  floats(start, count) {
    const samples = new Int16Array(this.#bytes.buffer, 2 * start, count);
    return Float32Array.from(samples, (sample) => sample / FULL_SCALE);
  }

  wav() {
    const size = 2 * this.frames;
    const [pcm, channels, bytesPerFrame, bits] = [1, 1, 2, 16];
    const parts = [
      ["RIFF", Uint32Array.of(36 + size), "WAVE"],
      ["fmt ", Uint32Array.of(16), Uint16Array.of(pcm, channels)],
      [Uint32Array.of(SAMPLE_RATE, SAMPLE_RATE * bytesPerFrame), Uint16Array.of(bytesPerFrame, bits)],
      ["data", Uint32Array.of(size), this.#bytes.subarray(0, size)],
    ];
    return new Blob(parts.flat(), { type: "audio/wav" });
  }
}
