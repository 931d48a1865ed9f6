// HTTP client for the labeling API. The bearer token is the last directory in the page's URL.

const token = location.pathname.split("/").at(-2);
const RETRY_DELAY_MS = 1000;
const UNAUTHORIZED_RETRY_DELAY_MS = 3000; // the server rate-limits unknown tokens by IP address
const TIMEOUT_MS = 10_000;
const DOWNLOAD_TIMEOUT_MS = 600_000; // an export is written in full before its first byte is sent
const MAX_TIMEOUT_FACTOR = 16;

const offlineBanner = document.getElementById("offline-banner");
const offlineText = offlineBanner.textContent;
const errorsByRequest = new Map(); // the latest error of each request that is being retried

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

/** A 4xx response from a labeling service. `isFinal` is false for an unknown token or route: another run may have the port. */
export class RequestError extends Error {
  constructor(status, body, isFinal = false) {
    super(body.startsWith("{") ? JSON.parse(body).detail : body);
    Object.assign(this, { status, isFinal });
  }
}

/** No usable response from a labeling service. `status` is set if another server, such as a proxy, responded. */
class TransportError extends Error {
  constructor({ status, isTimeout }) {
    super("no response from the labeling service");
    Object.assign(this, { status, isTimeout });
  }
}

/** Makes one attempt. The timeout includes reading the response body. */
export async function sendRequest(method, path, options = {}, timeoutFactor = 1) {
  const { body, responseType = "json", timeoutMs = responseType === "blob" ? DOWNLOAD_TIMEOUT_MS : TIMEOUT_MS } = options;
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const controller = new AbortController();
  const { signal } = controller;
  const timer = setTimeout(() => controller.abort(), timeoutMs * timeoutFactor);
  let response, content;
  try {
    response = await fetch(`../../api/${path}`, { method, headers, body: JSON.stringify(body), signal, redirect: "error" });
    const hasApiContent = response.ok && response.status !== 204 && response.headers.has("Freshrl-Api");
    content = await response[hasApiContent ? responseType : "text"]();
  } catch {
    throw new TransportError({ isTimeout: signal.aborted });
  } finally {
    clearTimeout(timer);
  }
  const { status } = response;
  if (!response.headers.has("Freshrl-Api")) throw new TransportError({ status });
  if (status >= 500 || status === 429) throw new TransportError({});
  if (!response.ok) throw new RequestError(status, content, status !== 401 && response.headers.has("Freshrl-Refusal"));
  return content;
}

/**
 * Repeats `sendAttempt(timeoutFactor)` until it succeeds or throws a final `RequestError`, and shows the offline banner
 * meanwhile. `timeoutFactor` doubles after each timeout, so that a slow connection still completes a request.
 */
export async function retryRequest(sendAttempt, { throwAnyRequestError = false } = {}) {
  let timeoutFactor = 1;
  try {
    for (;;) {
      try {
        return await sendAttempt(timeoutFactor);
      } catch (error) {
        const isRetryable =
          error instanceof RequestError ? !error.isFinal && !throwAnyRequestError : error instanceof TransportError;
        if (!isRetryable) throw error;
        if (error.isTimeout) timeoutFactor = Math.min(2 * timeoutFactor, MAX_TIMEOUT_FACTOR);
        errorsByRequest.set(sendAttempt, error);
        renderOfflineBanner();
        await sleep(error.status === 401 ? UNAUTHORIZED_RETRY_DELAY_MS : RETRY_DELAY_MS);
      }
    }
  } finally {
    errorsByRequest.delete(sendAttempt);
    renderOfflineBanner();
  }
}

function renderOfflineBanner() {
  const [error] = errorsByRequest.values();
  offlineBanner.hidden = !error;
  if (!error) return;
  const isUnauthorized = error instanceof RequestError && error.status === 401;
  const cause = error.status ? ` (Something else at this address replied with HTTP ${error.status}.)` : "";
  const text = isUnauthorized ? offlineBanner.dataset.unauthorized : offlineText + cause;
  if (offlineBanner.textContent !== text) offlineBanner.textContent = text; // screen readers announce every assignment
}

/** Retries until a labeling service responds. Every API request is safe to repeat. */
export const callApi = (method, path, options) =>
  retryRequest((timeoutFactor) => sendRequest(method, path, options, timeoutFactor), { throwAnyRequestError: true });

/** Like `callApi`, but also retries while the token is unknown, as it is while another run has the port. */
export const callApiUntilAuthorized = (method, path, options) =>
  retryRequest((timeoutFactor) => sendRequest(method, path, options, timeoutFactor));

export const fetchSpriteSheet = async (path, callEndpoint = callApi) =>
  createImageBitmap(await callEndpoint("GET", path, { responseType: "blob", timeoutMs: 2 * TIMEOUT_MS }));
