// FIFO queue of outgoing requests. It is in localStorage, so it survives a reload and any tab of the same labeler can
// deliver it. A request is dequeued only when this run has accepted or rejected it.

import { RequestError, retryRequest, sendRequest } from "./api.js";

/** HTTP statuses of rejections that the owner can reverse, by resuming the labeler or raising a limit. */
export const REVERSIBLE_STATUSES = [403, 409];

export class Outbox {
  /** Resolves once every request enqueued so far has been accepted or rejected. */
  drained = Promise.resolve();
  #keyPrefix;
  #rejectedKey;
  #lastSequence = 0;

  constructor(labelerKey, { onResponse, onRejection }) {
    Object.assign(this, { onResponse, onRejection });
    this.#keyPrefix = `freshrl ${labelerKey} `;
    this.#rejectedKey = `freshrl-refused ${labelerKey}`;
    this.#scheduleDrain();
    addEventListener("storage", ({ key, newValue }) => {
      if (newValue && key.startsWith(this.#keyPrefix)) this.#scheduleDrain();
    });
  }

  /** `quotaChange` is what the request will add to the labeler's `answered` count. */
  enqueueRequest(method, path, body, quotaChange = 0) {
    const lastStoredSequence = Number(this.#getQueueKeys().at(-1)?.slice(this.#keyPrefix.length) ?? 0);
    this.#lastSequence = Math.max(Date.now(), this.#lastSequence + 1, lastStoredSequence + 1);
    localStorage[this.#keyPrefix + this.#lastSequence] = JSON.stringify({ method, path, body, quotaChange });
    this.#scheduleDrain();
  }

  getPendingRequests() {
    return this.#getQueueKeys().map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  }

  /** Rejected answers and withdrawals that no later request has superseded, each with its `status` and `reason`. */
  getRejectedRequests() {
    return JSON.parse(localStorage[this.#rejectedKey] ?? "[]");
  }

  retryRejectedRequests() {
    const pendingPaths = new Set(this.getPendingRequests().map(({ path }) => path));
    for (const { method, path, body, quotaChange, status } of this.getRejectedRequests()) {
      if (REVERSIBLE_STATUSES.includes(status) && !pendingPaths.has(path)) {
        this.enqueueRequest(method, path, body, quotaChange);
      }
    }
  }

  #getQueueKeys() {
    return Object.keys(localStorage).filter((key) => key.startsWith(this.#keyPrefix)).sort();
  }

  #scheduleDrain() {
    // The lock keeps two tabs from reordering requests. Browsers offer it only on HTTPS and loopback.
    const runWithLock = (callback) => navigator.locks?.request(this.#keyPrefix, callback) ?? callback();
    const drainQueue = async () => {
      while (this.#getQueueKeys().length) {
        await retryRequest((timeoutFactor) => runWithLock(() => this.#sendOldestRequest(timeoutFactor)));
      }
    };
    this.drained = this.drained.then(drainQueue, drainQueue);
  }

  /** Reads the queue on every attempt, because another tab may have delivered the request since the previous one. */
  async #sendOldestRequest(timeoutFactor) {
    const [key] = this.#getQueueKeys();
    const request = key && JSON.parse(localStorage.getItem(key));
    if (!request) return;
    let response, rejection;
    try {
      response = await sendRequest(request.method, request.path, { body: request.body }, timeoutFactor);
    } catch (error) {
      if (!(error instanceof RequestError && error.isFinal)) throw error;
      rejection = error;
    }
    if (request.method !== "POST") this.#recordOutcome(request, rejection);
    localStorage.removeItem(key);
    if (rejection) this.onRejection(rejection);
    else this.onResponse(response);
  }

  #recordOutcome(request, rejection) {
    const rejectedRequests = this.getRejectedRequests().filter(({ path }) => path !== request.path);
    if (rejection) rejectedRequests.push({ ...request, status: rejection.status, reason: rejection.message });
    if (rejectedRequests.length) localStorage[this.#rejectedKey] = JSON.stringify(rejectedRequests);
    else localStorage.removeItem(this.#rejectedKey);
  }
}
