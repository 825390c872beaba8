// The server's routes. Every URL is relative, so the page works under any path prefix.

import { SAMPLE_RATE, samplesOf } from "./take.js";

export const BASE_URL = new URL(".", location.href).href.slice(0, -1);
const HEALTH_TIMEOUT_MILLISECONDS = 10_000;

/** The request's fields as `/v1/tts` names them, less those at their defaults. */
export function wireFields({ text, voice, instant, speed = 1, pitch, language, model }) {
  const prosody = { ...(speed !== 1 && { speed }), ...(pitch && { pitch }) };
  return {
    text,
    ...(voice && { reference_id: voice }),
    ...(instant && { refine: false }),
    ...(language && { language }),
    ...(model && { model }),
    ...(Object.keys(prosody).length && { prosody }),
  };
}

/**
 * Fires `unauthorised` when the key is refused, and `changed` when a reply suggests that the server
 * is down or has lost a voice. An error has the reply's `status`, or `outage` if waiting may help.
 */
export class Api extends EventTarget {
  key = "";
  /** The models and the settings that the page adapts to. */
  server;

  constructor(server) {
    super();
    this.server = server;
  }

  /** One of the server's states, or `offline`. */
  async health() {
    try {
      const signal = AbortSignal.timeout(HEALTH_TIMEOUT_MILLISECONDS);
      return (await (await fetch("v1/health", { signal })).json()).status ?? "offline";
    } catch {
      return "offline";
    }
  }

  /** A server that has restarted may have another model, or a key. */
  async describeServer() {
    this.server = await this.#json("playground/server.json");
  }

  /** Throws if the server refuses `key`. It answers this even while its model loads. */
  async checkKey(key) {
    await this.#accept(await this.#send("v1/models", {}, key));
  }

  /** The built-in voices, the default first, and the stored ones, even those that cannot speak. */
  async voices() {
    const { voices } = await this.#json("v1/audio/voices");
    const { items } = await this.#json(`model?page_size=${Number.MAX_SAFE_INTEGER}`);
    const stored = items.map(({ _id: id, title: name, description }) => ({ id, name, description, stored: true }));
    const byId = new Map([...voices.filter(({ kind }) => kind !== "stock"), ...stored].map((each) => [each.id, each]));
    return [...byId.values()];
  }

  /**
   * Resolves to a reply that may have `warnings`. The options are `replace`, to take a built-in
   * voice's name, and `append`, to give a stored voice one more recording.
   */
  addVoice(id, { file, transcript }, options) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ id, text: transcript, ...options })) body.set(name, value);
    body.set("audio", file, "reference");
    return this.#json("v1/references/add", { method: "POST", body });
  }

  renameVoice(id, newId, replace) {
    const body = jsonBody({ old_reference_id: id, new_reference_id: newId, replace });
    return this.#json("v1/references/update", { method: "POST", body });
  }

  retitleVoice(id, title) {
    return this.#json(modelPath(id), { method: "PATCH", body: jsonBody({ title }) });
  }

  /** The reply may have `warnings`. A voice that someone else has just deleted counts as deleted. */
  deleteVoice(id) {
    const body = jsonBody({ reference_id: id });
    return this.#json("v1/references/delete", { method: "DELETE", body }).catch((error) => {
      if (error.status !== 404) throw error;
      return {};
    });
  }

  voiceState(id) {
    return this.#json(`v1/references/state?${voiceQuery(id)}`);
  }

  /** Resolves to the samples of a stored voice's recordings, as `speak` gives them. */
  async recording(id, signal) {
    const response = await this.#call(`v1/references/audio?${voiceQuery(id)}`, { signal });
    return samplesOf(await response.arrayBuffer());
  }

  reading(request, signal) {
    return this.#json("v1/reading", { method: "POST", body: jsonBody(wireFields(request)), signal });
  }

  /**
   * Resolves to the server's warning about a clip, if any, and throws if it cannot use the clip.
   * It has the default model, which is always loaded, speak a moment of silence in that voice.
   */
  async checkClip(file, signal) {
    // Any transcript will do, and spares the server from making one.
    const request = { text: "…", model: this.server.models[0], instant: true, reference: { file, transcript: "…" } };
    const response = await this.#call("v1/tts", { method: "POST", body: await this.speechBody(request), signal });
    await response.blob();
    return header(response, "X-Warning");
  }

  /** Encode a request ahead of `speak`, so that reading a file is not timed as the server's work. */
  async speechBody(request) {
    const fields = { ...wireFields(request), format: "pcm", sample_rate: SAMPLE_RATE };
    if (request.reference) {
      const { file, transcript } = request.reference;
      fields.references = [{ audio: await base64(file), text: transcript }];
    }
    return jsonBody(fields);
  }

  /** Resolves to any `warning`, the `refinement` of a clone, and the samples' `chunks` as they come. */
  async speak(body, signal) {
    const response = await this.#call("v1/tts", { method: "POST", body, signal });
    return {
      warning: header(response, "X-Warning"),
      refinement: header(response, "X-Refinement"),
      chunks: this.#chunks(response.body.getReader(), signal),
    };
  }

  async *#chunks(reader, signal) {
    try {
      for (let next; !(next = await reader.read()).done; ) yield next.value;
    } catch {
      signal.throwIfAborted();
      throw this.#outage("the stream was cut before its end, so this audio is incomplete");
    }
  }

  async #json(path, options) {
    return (await this.#call(path, options)).json();
  }

  async #call(path, options = {}) {
    const { key } = this;
    const response = await this.#send(path, options, key);
    return this.#accept(response).catch((error) => {
      if (error.status !== 401) throw error;
      // A key may have been entered while the request was on its way, and that one was not refused.
      if (this.key && this.key !== key) return this.#call(path, options);
      this.dispatchEvent(new CustomEvent("unauthorised", { detail: error }));
      throw error;
    });
  }

  #send(path, options, key) {
    const headers = { Accept: "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    return fetch(path, { ...options, headers }).catch(() => {
      options.signal?.throwIfAborted();
      throw this.#outage("the server did not answer");
    });
  }

  /** Turns a refusal into an error. */
  async #accept(response) {
    if (response.ok) return response;
    const { status } = response;
    // A proxy's own errors are not JSON.
    const { detail = `the server answered with status ${status}` } = await response
      .json()
      .catch(() => ({}));
    if (status === 404) this.dispatchEvent(new Event("changed"));
    if ([502, 503, 504].includes(status)) throw this.#outage(detail);
    throw Object.assign(new Error(detail), { status });
  }

  #outage(message) {
    this.dispatchEvent(new Event("changed"));
    return Object.assign(new Error(message), { outage: true });
  }
}

const modelPath = (id) => `model/${encodeURIComponent(id)}`;
const voiceQuery = (id) => new URLSearchParams({ reference_id: id });
const header = (response, name) => decodeURIComponent(response.headers.get(name) ?? "");
const jsonBody = (fields) => new Blob([JSON.stringify(fields)], { type: "application/json" });

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    // The media type before the data may have commas of its own.
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error("the recording cannot be read: upload it again"));
    reader.readAsDataURL(file);
  });
}
