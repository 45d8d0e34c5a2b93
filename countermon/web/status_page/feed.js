// One answer of the daemon's, asked for again and again, and why it cannot be had if it cannot.

const RETRY_MS = 5000;
const MEANINGS = {
  401: "The daemon wants a login. Reload the page to give it.",
  502: "The proxy cannot reach the daemon (status 502).",
  504: "The proxy has no answer from the daemon (status 504).",
};

class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Not against the page's own URL: fetch refuses one that holds a login. */
export const urlOf = (path) => new URL(path, location.origin + location.pathname);

export function query(path, parameters) {
  const pairs = Object.entries(parameters).filter(([, value]) => value);
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

async function ask(path, timeoutMs) {
  let response, text;
  try {
    response = await fetch(urlOf(path), { signal: AbortSignal.timeout(timeoutMs) });
    text = await response.text();
  } catch (error) {
    throw new Failure(
      error instanceof TypeError
        ? "The daemon does not answer: it has stopped, or cannot be reached."
        : `The daemon does not answer within ${timeoutMs / 1000} s.`,
    );
  }
  const { status, headers } = response;
  if (!response.ok) {
    const ours = headers.get("Content-Type")?.startsWith("text/plain");
    const cause = ours ? text.trim().slice(0, 500) : response.statusText;
    const refusal = ours && (status === 400 || status === 403);
    const message = refusal ? cause : `The daemon answers with error ${status}: ${cause}`;
    throw new Failure(MEANINGS[status] ?? message, status);
  }
  try {
    return JSON.parse(text);
  } catch {
    throw new Failure("The answer is not countermon's. A proxy may want a login: reload the page.");
  }
}

export class Feed {
  data = null;
  failure = null;
  #path = null;
  #dueMs = 0;
  #request = null;

  /** An answer costs dom0 CPU, so the next waits `costFactor` times as long as it took to come. */
  constructor({ everyMs, costFactor, timeoutMs }, onAnswer) {
    Object.assign(this, { everyMs, costFactor, timeoutMs, onAnswer });
  }

  get ageSeconds() {
    return (Date.now() - this.answeredMs) / 1000;
  }

  /** Asks if it is time. With no path it rests, and keeps its answer for a return. */
  async follow(path) {
    if (!path) return;
    if (path !== this.#path) {
      this.#path = path;
      this.data = this.failure = this.#request = null;
    } else if (this.#request || performance.now() < this.#dueMs) return;
    const began = performance.now();
    const request = (this.#request = ask(path, this.timeoutMs).catch((failure) => failure));
    const answer = await request;
    if (request !== this.#request) return;
    const costMs = this.costFactor * (performance.now() - began);
    let waitMs = Math.min(Math.max(this.everyMs, costMs), 12 * this.everyMs);
    if (answer instanceof Failure) {
      this.failure = answer;
      // An error of the daemon's own may have cost it as much as an answer.
      waitMs = answer.status < 502 ? Math.min(waitMs, Math.max(RETRY_MS, costMs)) : RETRY_MS;
    } else {
      Object.assign(this, { data: answer, failure: null, answeredMs: Date.now() });
    }
    this.#dueMs = performance.now() + waitMs;
    this.#request = null;
    this.onAnswer();
  }
}
