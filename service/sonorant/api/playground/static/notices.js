// The server's messages, reworded for a person at this page.

import { byId, setText } from "./dom.js";

const REWORDINGS = [
  [
    /^.*not in a known format.*$/is,
    "That file is not audio, or it is damaged. Choose a WAV, FLAC, MP3, Ogg, M4A or WebM recording.",
  ],
  [/; the reference audio/g, ". It"],
  [/(the) reference audio/i, "$1 recording"],
  [/ cannot be a voice id:/, " cannot be a name:"],
  [/^voice (.*) already exists$/s, "There is already a voice named $1. Choose another name."],
  [/^this server needs an API key.*$/, "Enter the server's API key first."],
];

/** Most of the server's messages are clauses, with no capital or full stop. */
export function sentence(message) {
  const reworded = REWORDINGS.reduce((text, [from, to]) => text.replace(from, to), message);
  const text = reworded.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

export function showError(id, error) {
  byId(id).textContent = sentence(error.message);
  byId(id).dataset.outage = error.outage ? byId(id).textContent : "";
}

/** Take down every notice that still says that the server was unavailable. */
export function clearOutages() {
  for (const notice of document.querySelectorAll("[data-outage]")) {
    if (notice.textContent === notice.dataset.outage) setText(notice.id, "");
  }
}
