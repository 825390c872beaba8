// Draws a take as a row of bars.

import { FRAMES_PER_PEAK } from "./take.js";

const PITCH = 4;
const BAR_WIDTH = 2;
const QUIETEST_SCALE = 0.1;

/** The canvas's width stands for `span` frames, of which the first `position` have been heard. */
export function drawWaveform(canvas, peaks, span, position) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  const style = getComputedStyle(canvas);
  const [played, ahead, empty] = ["played", "ahead", "empty"].map((name) =>
    style.getPropertyValue(`--wave-${name}`),
  );
  const count = Math.floor(width / PITCH);
  const levels = barLevels(peaks, span / FRAMES_PER_PEAK / count, count);
  const scale = (height - BAR_WIDTH) / Math.max(QUIETEST_SCALE, ...levels);
  for (let bar = 0; bar < count; bar++) {
    const length = BAR_WIDTH + (levels[bar] ?? 0) * scale;
    pen.fillStyle = bar >= levels.length ? empty : bar / count < position / span ? played : ahead;
    pen.beginPath();
    pen.roundRect(bar * PITCH, (height - length) / 2, BAR_WIDTH, length, BAR_WIDTH / 2);
    pen.fill();
  }
}

/** One level for each bar that has audio under it. */
function barLevels(peaks, peaksPerBar, count) {
  const levels = [];
  for (let bar = 0; bar < count && bar * peaksPerBar < peaks.length; bar++) {
    const end = Math.min((bar + 1) * peaksPerBar, peaks.length);
    let level = 0;
    for (let peak = Math.floor(bar * peaksPerBar); peak < end; peak++) {
      level = Math.max(level, peaks[peak]);
    }
    levels.push(level);
  }
  return levels;
}
