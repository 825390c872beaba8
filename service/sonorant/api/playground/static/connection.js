// Follows the server's health, and asks for its key.

import { byId, element, isTyping, setText, sleep } from "./dom.js";
import { clearOutages, showError } from "./notices.js";
import { keep, recall } from "./storage.js";

const STATES = {
  ok: ["Ready", "good"],
  warming_up: ["Warming up", "waiting"],
  stopping: ["Stopping", "bad"],
  stuck: ["Model stuck", "bad"],
  failed: ["Model failed", "bad"],
  offline: ["Offline", "bad"],
};
const POLL_MILLISECONDS = 2000;
const RETRY_MILLISECONDS = 1000;

/** Fires `tick` at each poll that finds the server usable, and `lost` at each that does not. */
export class Connection extends EventTarget {
  #api;
  #reload;
  #state;
  /** Whether the server's settings or voices may differ from those on the page. */
  #stale = true;
  #wake;

  /** `reload` fetches what the page shows of the server. It runs whenever that may have changed. */
  constructor(api, reload) {
    super();
    this.#api = api;
    this.#reload = reload;
    api.key = recall("key") ?? "";
    // In any other state, failures are to be expected, and the page catches up when the state ends.
    api.addEventListener("changed", () => (this.#stale ||= this.#state === "ok"));
    api.addEventListener("unauthorised", (event) => this.#refuseKey(event.detail));
    // Someone who comes back to the tab may have changed the server from another window.
    addEventListener("focus", () => this.#recheck());
    document.addEventListener("visibilitychange", () => this.#recheck());
    byId("key-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#useKey(byId("key").value.trim());
    });
    this.#showKeyForm();
  }

  get locked() {
    return this.#api.server.needsKey && !this.#api.key;
  }

  /** Resolves once the server can speak and has the key, which is at once if that is so now. */
  async usable() {
    if (this.#isSettled && !this.locked) return;
    await new Promise((resolve) => this.addEventListener("tick", resolve, { once: true }));
  }

  async watch() {
    for (;;) {
      if (!document.hidden) await this.#poll();
      const woken = new Promise((wake) => (this.#wake = wake));
      await Promise.race([woken, sleep(this.#isSettled ? POLL_MILLISECONDS : RETRY_MILLISECONDS)]);
    }
  }

  get #isSettled() {
    return this.#state === "ok" && !this.#stale;
  }

  #recheck() {
    this.#stale = true;
    this.#wake?.();
  }

  async #poll() {
    const state = await this.#api.health();
    if (state !== this.#state) {
      if (this.#state !== "ok") clearOutages();
      this.#state = state;
      this.#stale = true;
    }
    // The settings and the voices need no model, so a server that is warming up gives them too.
    if (this.#stale && ["ok", "warming_up"].includes(state)) await this.#catchUp();
    this.#show(state);
    this.dispatchEvent(new Event(state === "ok" && !this.locked ? "tick" : "lost"));
  }

  async #catchUp() {
    this.#stale = false;
    try {
      await this.#api.describeServer();
      this.#showKeyForm();
      await this.#reload();
    } catch (error) {
      if (!error.outage && error.status !== 401) showError("speech-error", error);
    }
  }

  #show(state) {
    const [label, tone] = STATES[state] ?? STATES.offline;
    const model = ` · ${this.#api.server.models.join(", ")}`;
    if (byId("health").textContent === label + model) return;
    byId("health").dataset.tone = tone;
    byId("health").replaceChildren(label, element("span", {}, model));
  }

  #showKeyForm() {
    const appears = this.locked && byId("key-form").hidden;
    byId("key-form").hidden = !this.locked;
    if (appears && !isTyping()) byId("key").focus();
  }

  #refuseKey(refusal) {
    if (this.#api.key) showError("key-error", refusal);
    keep("key", (this.#api.key = ""));
    this.#api.server.needsKey = true;
    this.#showKeyForm();
  }

  /** The form stays until the server has accepted the key. */
  async #useKey(key) {
    // Anything else cannot go in a header, and the browser would not say why.
    if (!/^[!-~]+$/.test(key)) {
      setText("key-error", "A key is printable ASCII, without spaces.");
      return;
    }
    try {
      await this.#api.checkKey(key);
    } catch (error) {
      if (this.locked) showError("key-error", error);
      return;
    }
    keep("key", (this.#api.key = key));
    if (byId("key-form").contains(document.activeElement)) byId("speak").focus();
    byId("key-form").reset();
    this.#showKeyForm();
    for (const id of ["key-error", "speech-error", "save-error"]) setText(id, "");
    this.#recheck();
  }
}
