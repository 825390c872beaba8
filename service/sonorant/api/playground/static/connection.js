// Getting to a server that can speak: waiting for its health, and asking for its key.

import { BASE_URL, SERVER } from "./api.js";
import { byId, element, setText, showError, sleep } from "./dom.js";

const STATES = {
  ok: ["Ready", "good"],
  warming_up: ["Warming up", "waiting"],
  stopping: ["Stopping", "bad"],
  stuck: ["Model stuck", "bad"],
  failed: ["Model failed", "bad"],
  offline: ["Offline", "bad"],
};
const POLL_MILLISECONDS = 1000;
const STORAGE_NAME = `sonorant key for ${BASE_URL}`;

export class Connection {
  #api;
  #onReady;
  #state;
  #waiting = false;

  /** `onReady` runs each time the server becomes usable. */
  constructor(api, onReady) {
    this.#api = api;
    this.#onReady = onReady;
    api.key = withStorage((storage) => storage.getItem(STORAGE_NAME)) ?? "";
    api.addEventListener("unavailable", () => this.connect());
    api.addEventListener("unauthorised", (event) => this.#askForKey(event.detail));
    byId("key-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#useKey(byId("key").value.trim());
    });
    if (SERVER.needsKey && !api.key) this.#askForKey();
  }

  async connect() {
    if (this.#waiting) return;
    this.#waiting = true;
    while (!(await this.#attempt())) await sleep(POLL_MILLISECONDS);
    this.#waiting = false;
  }

  /** False if waiting may help. */
  async #attempt() {
    if (this.#show(await this.#api.health()) !== "ok") return false;
    try {
      if (byId("key-form").hidden) await this.#onReady();
    } catch (error) {
      if (error.passing) return false;
      if (error.status !== 401) showError("speech-error", error);
    }
    return true;
  }

  #show(state) {
    if (state !== this.#state) {
      const [label, tone] = STATES[state] ?? STATES.offline;
      byId("health").dataset.tone = tone;
      byId("health").replaceChildren(label, element("span", {}, ` · ${SERVER.model}`));
    }
    return (this.#state = state);
  }

  #askForKey(refusal) {
    if (this.#api.key) showError("key-error", new Error(refusal));
    this.#api.key = "";
    withStorage((storage) => storage.removeItem(STORAGE_NAME));
    byId("key-form").hidden = false;
    byId("key").focus();
  }

  #useKey(key) {
    // Anything else cannot go in a header, and the browser would not say why.
    if (!/^[!-~]+$/.test(key)) {
      setText("key-error", "A key is printable ASCII, without spaces.");
      return;
    }
    this.#api.key = key;
    withStorage((storage) => storage.setItem(STORAGE_NAME, key));
    byId("key-form").reset();
    byId("key-form").hidden = true;
    setText("key-error", "");
    setText("speech-error", "");
    byId("text").focus();
    this.connect();
  }
}

/** A browser that blocks cookies blocks storage too. The key then lasts until a reload. */
function withStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}
