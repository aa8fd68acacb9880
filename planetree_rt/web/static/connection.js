// HTTP and WebSocket transport. The page requests each frame, so a stalled page receives none.

const RECONNECT_DELAY_MS = 500;
const RESPONSE_TIMEOUT_MS = 6000; // the server responds within a second, even if nothing changed

const token = new URLSearchParams(location.search).get("token");

export const buildUrl = (path, query = {}) =>
  `${path}?${new URLSearchParams(token ? { ...query, token } : query)}`;

/** Returns the response. Throws the server's message for an error status. `body` implies POST. */
export async function fetchFromServer(path, query, body) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(buildUrl(path, query), options).catch(() => {
    throw new Error("The server is not responding. Check that planetree serve is running.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export class Connection {
  #listener;
  #socket;
  #responseTimer;
  #rejectionReason = null;

  /** `listener` has `getWatchedModel()`, `onFrame(frame)` and `onDisconnect(message)`. */
  constructor(listener) {
    this.#listener = listener;
    this.#openSocket();
  }

  sendCommand(model, command, values) {
    this.#sendMessage({ model, command, values });
  }

  /** Replaces the pending frame request, which may wait for a change in the previous model. */
  watchModel(model) {
    this.#sendMessage({ watch: model });
  }

  #sendMessage(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #openSocket() {
    this.#socket = new WebSocket(location.origin.replace("http", "ws") + buildUrl("/live"));
    this.#socket.onopen = () => this.#requestFrame();
    this.#socket.onclose = () => this.#reopenSocket();
    this.#socket.onmessage = ({ data }) => {
      clearTimeout(this.#responseTimer);
      const socket = this.#socket;
      requestAnimationFrame(() => socket === this.#socket && this.#requestFrame());
      this.#listener.onFrame(JSON.parse(data));
    };
    this.#startResponseTimer();
  }

  #requestFrame() {
    this.watchModel(this.#listener.getWatchedModel());
    this.#startResponseTimer();
  }

  // A device that leaves the network gets no close event.
  #startResponseTimer() {
    clearTimeout(this.#responseTimer);
    this.#responseTimer = setTimeout(() => this.#reopenSocket(), RESPONSE_TIMEOUT_MS);
  }

  async #reopenSocket() {
    clearTimeout(this.#responseTimer);
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#listener.onDisconnect(this.#rejectionReason ?? "Connection lost. Retrying…");
    // A rejected WebSocket exposes no reason, but an HTTP response does.
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const response = await fetch(buildUrl("/"), { signal }).catch(() => null);
    this.#rejectionReason = response?.status === 403 ? await response.text() : null;
    setTimeout(() => this.#openSocket(), RECONNECT_DELAY_MS);
  }
}
