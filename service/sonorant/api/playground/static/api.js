// The server's routes. Every URL is relative, so the page works under any path prefix.

import { SAMPLE_RATE } from "./take.js";

export const BASE_URL = new URL(".", location.href).href.slice(0, -1);
const HEALTH_TIMEOUT_MILLISECONDS = 10_000;

/** The request's fields as `/v1/tts` names them, less those at their defaults. */
export function wireFields({ text, voice, speed, language, model }) {
  return {
    text,
    ...(voice && { reference_id: voice }),
    ...(language && { language }),
    ...(model && { model }),
    ...(speed !== 1 && { prosody: { speed } }),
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
  /** Those of the built-in voices, by id. Each takes a request. */
  #descriptions = new Map();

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

  /** Every voice, the default first. Only the `/model` routes have their descriptions. */
  async voices() {
    const { voices } = await this.#json("v1/audio/voices");
    const { items } = await this.#json(`model?page_size=${voices.length + 1}`);
    const stored = new Map(items.map((item) => [item._id, item]));
    const described = async ({ id, name, language }) => {
      const description = stored.get(id)?.description ?? (await this.#describeBuiltIn(id));
      return { id, name, description, language, stored: stored.has(id) };
    };
    return Promise.all(voices.filter(({ kind }) => kind !== "stock").map(described));
  }

  async #describeBuiltIn(id) {
    if (!this.#descriptions.has(id)) this.#descriptions.set(id, (await this.#json(modelPath(id))).description);
    return this.#descriptions.get(id);
  }

  /** Resolves to a reply that may have `warnings`. `replace` lets it take a built-in voice's name. */
  addVoice(id, { file, transcript }, replace) {
    const body = new FormData();
    const fields = { id, text: transcript, refine: this.server.canRefine, replace };
    for (const [name, value] of Object.entries(fields)) body.set(name, value);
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
    return this.#json(`v1/references/state?${new URLSearchParams({ reference_id: id })}`);
  }

  reading(request, signal) {
    return this.#json("v1/reading", { method: "POST", body: jsonBody(wireFields(request)), signal });
  }

  /** Throws if the server cannot use the file as a reference. It speaks a moment of silence with it. */
  async tryReference(file) {
    // Any transcript will do, and spares the server from making one.
    const request = { text: "…", speed: 1, reference: { file, transcript: "…" } };
    await (await this.#call("v1/tts", { method: "POST", body: await this.speechBody(request) })).blob();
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

  /** Resolves to the server's `warning`, if any, and the `chunks` of the samples as they come. */
  async speak(body, signal) {
    const response = await this.#call("v1/tts", { method: "POST", body, signal });
    const warning = decodeURIComponent(response.headers.get("X-Warning") ?? "");
    return { warning, chunks: this.#chunks(response.body.getReader(), signal) };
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
