// The server's routes. Every URL is relative, so the page works under any path prefix.

import { SAMPLE_RATE } from "./take.js";

export const SERVER = Object.freeze(JSON.parse(document.body.dataset.server));
export const BASE_URL = new URL(".", location.href).href.slice(0, -1);

/** The request's fields as `/v1/tts` names them, less those at their defaults. */
export function wireFields({ text, voice, speed, language }) {
  return {
    text,
    ...(voice && { reference_id: voice }),
    ...(language && { language }),
    ...(speed !== 1 && { prosody: { speed } }),
  };
}

/** Fires `unauthorised` when the key is refused, and `unavailable` when the server may be down. */
export class Api extends EventTarget {
  key = "";

  /** One of the server's states, or `offline`. */
  async health() {
    try {
      return (await (await fetch("v1/health")).json()).status ?? "offline";
    } catch {
      return "offline";
    }
  }

  /** Every voice, the default first. Only the `/model` routes have their descriptions. */
  async voices() {
    const { voices } = await this.#get("v1/audio/voices");
    const { items } = await this.#get(`model?page_size=${voices.length + 1}`);
    const stored = new Map(items.map((item) => [item._id, item]));
    const described = async ({ id, name, language }) => {
      const { description } = stored.get(id) ?? (await this.#get(`model/${encodeURIComponent(id)}`));
      return { id, name, description, language, stored: stored.has(id) };
    };
    return Promise.all(voices.map(described));
  }

  async addVoice(id, { file, transcript }) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ id, text: transcript, refine: SERVER.canRefine })) {
      body.set(name, value);
    }
    body.set("audio", file, "reference");
    await this.#call("v1/references/add", { method: "POST", body });
  }

  voiceState(id) {
    return this.#get(`v1/references/state?${new URLSearchParams({ reference_id: id })}`);
  }

  /** Encode a request ahead of `speak`, so that reading a file is not timed as the server's work. */
  async speechBody(request) {
    const fields = { ...wireFields(request), format: "pcm", sample_rate: SAMPLE_RATE };
    if (request.reference) {
      const { file, transcript } = request.reference;
      fields.references = [{ audio: await base64(file), text: transcript }];
    }
    return new Blob([JSON.stringify(fields)], { type: "application/json" });
  }

  /** Yields the bytes of the samples as they come. */
  async *speak(body, signal) {
    const reader = (await this.#call("v1/tts", { method: "POST", body, signal })).body.getReader();
    try {
      for (let next; !(next = await reader.read()).done; ) yield next.value;
    } catch {
      signal.throwIfAborted();
      throw this.#outage("the stream was cut before its end, so this audio is incomplete");
    }
  }

  async #get(path) {
    return (await this.#call(path)).json();
  }

  async #call(path, options = {}) {
    const headers = { Accept: "application/json" };
    if (this.key) headers.Authorization = `Bearer ${this.key}`;
    const response = await fetch(path, { ...options, headers }).catch(() => {
      options.signal?.throwIfAborted();
      throw this.#outage("the server did not answer");
    });
    if (response.ok) return response;
    const { status } = response;
    // A proxy's own errors are not JSON.
    const { detail = `the server answered with status ${status}` } = await response
      .json()
      .catch(() => ({}));
    if (status === 401) this.dispatchEvent(new CustomEvent("unauthorised", { detail }));
    if ([502, 503, 504].includes(status)) throw this.#outage(detail);
    throw Object.assign(new Error(detail), { status });
  }

  #outage(message) {
    this.dispatchEvent(new Event("unavailable"));
    return Object.assign(new Error(message), { passing: true });
  }
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    // The media type before the data may have commas of its own.
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error("the recording cannot be read: upload it again"));
    reader.readAsDataURL(file);
  });
}
