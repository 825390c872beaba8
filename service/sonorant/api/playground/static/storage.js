// Keeps a tab's work through a reload or a visit to another page. Tabs do not share it.
// A browser that blocks cookies blocks storage too, and the page then works without it.

import { BASE_URL } from "./api.js";

const DATABASE = `sonorant at ${BASE_URL}`;
const AUDIO_MILLISECONDS = 7 * 24 * 60 * 60 * 1000;

/** `value` is anything that JSON holds. Returns whether it was kept. */
export function keep(name, value) {
  try {
    sessionStorage.setItem(`${DATABASE} ${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`${DATABASE} ${name}`));
  } catch {
    return null;
  }
}

const keptFields = () => document.querySelectorAll("[data-keep]");

/** Each control with `data-keep` names there the property that holds its state. */
export function keepFields() {
  for (const field of keptFields()) keep(`#${field.id}`, field[field.dataset.keep]);
}

export function restoreFields() {
  for (const field of keptFields()) {
    const value = recall(`#${field.id}`);
    if (value !== null) field[field.dataset.keep] = value;
  }
}

// Audio is too large for sessionStorage. IndexedDB outlives a tab, so its keys start with the time
// at which the tab was opened, and each visit deletes what old tabs left.
const TAB = recall("tab") ?? [Date.now(), Math.random()];
const tabIsKept = keep("tab", TAB);

const database = new Promise((resolve, reject) => {
  const request = indexedDB.open(DATABASE);
  request.onupgradeneeded = () => request.result.createObjectStore("audio");
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function transact(action) {
  const transaction = (await database).transaction("audio", "readwrite");
  const request = action(transaction.objectStore("audio"));
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

const expired = [Math.min(Date.now() - AUDIO_MILLISECONDS, TAB[0])];
transact((store) => store.delete(IDBKeyRange.upperBound(expired))).catch(() => {});

/**
 * `value` may hold blobs. Resolves to whether it was kept. A write takes time, and is lost if the
 * page goes first. So its number is kept at once, by which `recallAudio` tells an outdated value.
 */
export function keepAudio(name, value) {
  const number = Math.random();
  keep(`${name} number`, number);
  return transact((store) => store.put({ number, value }, [...TAB, name])).then(
    () => tabIsKept,
    () => false,
  );
}

export async function recallAudio(name) {
  const kept = await transact((store) => store.get([...TAB, name])).catch(() => undefined);
  return kept?.number === recall(`${name} number`) ? kept.value : undefined;
}
