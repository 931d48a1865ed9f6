// Leases and downloads the next task while the current one is displayed, so that it appears without delay.

import { callApiUntilAuthorized, fetchSpriteSheet, sleep } from "./api.js";

const EMPTY_QUEUE_POLL_INTERVAL_MS = 1000;

export class TaskPrefetcher {
  /** The displayed task, or null. */
  currentTask = null;
  #prefetchedTasks = [];
  #finishedClipIds = new Set();
  #notifyLoop = () => {};

  /** `onTaskReady` and `onQueueEmpty` are called only while `currentTask` is null. */
  constructor(outbox, { onTaskReady, onQueueEmpty, onLoadError }) {
    Object.assign(this, { outbox, onTaskReady, onQueueEmpty, onLoadError });
  }

  /** Finishes the current task. Returns the next one, or null if none is prefetched. */
  advanceTask() {
    if (this.currentTask) this.#finishClip(this.currentTask.clip);
    this.currentTask = this.#prefetchedTasks.shift() ?? null;
    this.#notifyLoop();
    return this.currentTask;
  }

  /** Does not finish the tasks, because that would count as skipping their questions. */
  discardTasks() {
    this.currentTask = null;
    this.#prefetchedTasks = [];
    this.#notifyLoop();
  }

  /** Makes `task` current again. The task that it replaces comes next. */
  restoreTask(task) {
    if (this.currentTask && this.currentTask !== task) this.#prefetchedTasks.unshift(this.currentTask);
    this.currentTask = task;
  }

  async runLoop() {
    for (;;) {
      const isQueueEmpty = !this.#prefetchedTasks.length && !(await this.#prefetchTask());
      if (this.#prefetchedTasks.length) await (this.currentTask ? this.#waitForNotification() : this.onTaskReady());
      else if (isQueueEmpty && !this.currentTask) await this.onQueueEmpty();
      if (isQueueEmpty) await Promise.race([sleep(EMPTY_QUEUE_POLL_INTERVAL_MS), this.#waitForNotification()]);
    }
  }

  #waitForNotification() {
    return new Promise((resolve) => (this.#notifyLoop = resolve));
  }

  /** Resolves to false if the server has no task for this labeler. */
  async #prefetchTask() {
    await this.outbox.drained; // otherwise the server would lease a finished clip again
    const task = await callApiUntilAuthorized("POST", `tasks?details=true${this.currentTask ? `&besides=${this.currentTask.clip}` : ""}`);
    if (!task) return false;
    try {
      [task.spriteSheet, task.details] = await Promise.all([
        fetchSpriteSheet(`clips/${task.clip}/pictures?rendered_only=true`, callApiUntilAuthorized),
        task.details ?? callApiUntilAuthorized("GET", `clips/${task.clip}/details`),
      ]);
      // A gold question can come from an answer that another client gave on a step without a frame.
      task.questions = task.questions.filter(({ step, kind }) => kind === "comparison" || task.details.rendered_steps.includes(step));
      const isLoaded = [this.currentTask, ...this.#prefetchedTasks].some((loadedTask) => loadedTask?.clip === task.clip);
      if (!this.#finishedClipIds.has(task.clip) && !isLoaded) this.#prefetchedTasks.push(task);
    } catch (error) {
      if (error.status === 403) return false; // the labeler is banned; the clip is valid
      this.#finishClip(task.clip);
      this.onLoadError();
    }
    return true;
  }

  #finishClip(clipId) {
    this.#finishedClipIds.add(clipId);
    this.outbox.enqueueRequest("POST", `clips/${clipId}/finish`);
  }
}
