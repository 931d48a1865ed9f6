// Plays a clip on a canvas. The clip is a sprite sheet in row-major order, with one frame per rendered step.

import { sleep } from "./api.js";

const LOOP_DELAY_MS = 500;
const WIDE_ASPECT_RATIO = 1.8;

export class ClipPlayer {
  step = 0;
  frameIndex = 0;
  #firstSpriteIndex = 0;
  #generation = 0; // incremented to cancel a pending `play` or `holdFrame`

  constructor(canvas, getStepsPerSecond, onStep = () => {}) {
    Object.assign(this, { canvas, getStepsPerSecond, onStep });
  }

  /**
   * `steps` holds the step of each frame, in ascending order. Only these steps are displayed, from `firstStep` to `lastStep`.
   * `crop` is the [top, bottom, left, right] of the displayed region of each frame, in pixels.
   */
  load(spriteSheet, steps, { columnCount = 1, crop, firstStep = 0, lastStep = Infinity } = {}) {
    this.stop();
    const frameWidth = spriteSheet.width / columnCount;
    const frameHeight = spriteSheet.height / Math.ceil(steps.length / columnCount);
    const [top, bottom, left, right] = crop ?? [0, frameHeight, 0, frameWidth];
    Object.assign(this, { spriteSheet, columnCount, frameWidth, frameHeight, cropTop: top, cropLeft: left, step: 0 });
    Object.assign(this.canvas, { width: right - left, height: bottom - top });
    this.steps = steps.filter((step) => firstStep <= step && step <= lastStep);
    this.#firstSpriteIndex = steps.indexOf(this.steps[0]);
    this.frameIndex = 0;
  }

  get isWide() {
    return this.canvas.width > WIDE_ASPECT_RATIO * this.canvas.height;
  }

  stop() {
    this.#generation++;
  }

  /** Displays the last frame at or before `step`. */
  seek(step) {
    this.seekFrame(this.#findFrameIndex(step));
  }

  seekFrame(frameIndex) {
    this.stop();
    this.#drawFrame(frameIndex);
  }

  /** Takes at least one step's duration. Resolves to false if playback is canceled before `lastStep`. */
  async play(firstStep, lastStep) {
    this.seek(firstStep);
    const generation = this.#generation;
    const lastIndex = this.#findFrameIndex(lastStep);
    do {
      const nextIndex = Math.min(lastIndex, this.frameIndex + 1);
      await sleep((1000 * Math.max(1, this.steps[nextIndex] - this.step)) / this.getStepsPerSecond());
      if (generation !== this.#generation) return false;
      this.#drawFrame(nextIndex);
    } while (this.frameIndex < lastIndex);
    return true;
  }

  /** Resolves to false if playback is canceled within `durationMs`. */
  async holdFrame(durationMs) {
    const generation = this.#generation;
    await sleep(durationMs);
    return generation === this.#generation;
  }

  /** Repeats until canceled. Only the first iteration begins at `startStep`. */
  async loop(firstStep, lastStep, startStep = firstStep) {
    while ((await this.play(startStep, lastStep)) && (await this.holdFrame(LOOP_DELAY_MS))) startStep = firstStep;
  }

  #findFrameIndex(step) {
    return Math.max(0, this.steps.findLastIndex((frameStep) => frameStep <= step));
  }

  #drawFrame(frameIndex) {
    this.frameIndex = Math.max(0, Math.min(frameIndex, this.steps.length - 1));
    this.step = this.steps[this.frameIndex];
    const spriteIndex = this.#firstSpriteIndex + this.frameIndex;
    const sourceX = (spriteIndex % this.columnCount) * this.frameWidth + this.cropLeft;
    const sourceY = Math.floor(spriteIndex / this.columnCount) * this.frameHeight + this.cropTop;
    this.canvas.getContext("2d").drawImage(this.spriteSheet, -sourceX, -sourceY);
    this.onStep(this.step);
  }
}
