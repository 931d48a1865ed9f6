// The WebSocket of live play. `freshrl.contracts.live_api` defines its messages.

const RESPONSE_TIMEOUT_MS = 15_000;
const NEWLINE = 10;

export class LiveConnection {
  /** The number of frames that were requested and are not drawn yet. The first frame needs no request. */
  pendingCount = 1;
  #socket = new WebSocket(new URL("live", location.href.replace(/^http/, "ws")));
  #lastMessage = Promise.resolve();
  #timeoutTimer;
  #handlers;

  /** `handlers` holds `onFrame(header, image)`, `onSaved(message)` and `onEnd(message)`, which is called once. */
  constructor(handlers) {
    this.#handlers = handlers;
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#enqueue(() => this.#handleMessage(data));
    this.#socket.onclose = () => this.#enqueue(() => this.#end({ reason: "unavailable" }));
    this.#restartTimeout();
  }

  requestFrame(request) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#socket.send(JSON.stringify(request));
    if (++this.pendingCount === 1) this.#restartTimeout();
  }

  /** Decoding an image is asynchronous, and messages must keep their order. */
  #enqueue(handle) {
    this.#lastMessage = this.#lastMessage.then(handle).catch(() => this.#end({ reason: "unavailable" }));
  }

  async #handleMessage(data) {
    if (typeof data === "string") {
      const message = JSON.parse(data);
      return message.kind === "end" ? this.#end(message) : this.#handlers?.onSaved(message);
    }
    const bytes = new Uint8Array(data);
    const headerLength = bytes.indexOf(NEWLINE);
    const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)));
    const image = await createImageBitmap(new Blob([bytes.subarray(headerLength + 1)]));
    this.pendingCount--;
    this.#restartTimeout();
    this.#handlers?.onFrame(header, image);
    image.close();
  }

  /** A browser can take minutes to notice that a connection is lost. */
  #restartTimeout() {
    clearTimeout(this.#timeoutTimer);
    if (this.pendingCount) this.#timeoutTimer = setTimeout(() => this.#end({ reason: "unavailable" }), RESPONSE_TIMEOUT_MS);
  }

  #end(message) {
    const handlers = this.#handlers;
    this.#handlers = null;
    this.#socket.close();
    handlers?.onEnd(message);
  }
}
