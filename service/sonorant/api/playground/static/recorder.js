// Records from the microphone.

const PROBLEMS = {
  NotAllowedError: "The microphone was refused. Allow it for this site, or upload a file.",
  NotFoundError: "No microphone was found. Connect one, or upload a file.",
  NotReadableError: "The microphone is busy or broken. Try again, or upload a file.",
};
// What suits a call changes the voice.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/**
 * Records until `signal` aborts or the device goes, and calls `onStart` once the microphone is open.
 * Resolves to the file, or to nothing if the signal came first.
 */
export async function record(signal, onStart) {
  const stream = await openMicrophone();
  try {
    return signal.aborted ? undefined : await capture(stream, signal, onStart);
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}

async function capture(stream, signal, onStart) {
  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 });
  const parts = [];
  recorder.ondataavailable = ({ data }) => parts.push(data);
  signal.addEventListener("abort", () => recorder.stop());
  recorder.start();
  onStart();
  await new Promise((stopped) => (recorder.onstop = stopped));
  const type = parts[0]?.type ?? "";
  const extension = type.includes("mp4") ? "m4a" : type.includes("ogg") ? "ogg" : "webm";
  return new File(parts, `recording.${extension}`, { type });
}

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers record only over HTTPS or on localhost. Upload a file instead.");
  }
  // On iOS, the session that the player sets cannot record.
  if (navigator.audioSession) navigator.audioSession.type = "auto";
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
  } catch (error) {
    throw new Error(PROBLEMS[error.name] ?? `The microphone did not start: ${error.message}`);
  }
}
