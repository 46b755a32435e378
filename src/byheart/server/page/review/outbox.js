// Checks that the server has not confirmed yet. They wait in the browser's storage, so neither a reload, a
// closed tab nor a failed request loses one, and they are sent again until the server has them.

import { call, parseJson, path } from "../api.js";
import { connection } from "../connection.js";

const PREFIX = "byheart-check ";
const PATIENCE_SECONDS = 15;
const RETRY_MILLISECONDS = 3000;

/**
 * An entry has the `job`, the row's `index`, and the `answers` to put, or null to remove the row's check.
 * One that the server refuses stays, with its `refusal`, until the user has dealt with it.
 *
 * All tabs share the entries, and any of them may send one. So each tab gets the event "saved", which has the
 * entry and the server's reply as its detail. "change" follows each attempt.
 */
class Outbox extends EventTarget {
  #otherTabs = new BroadcastChannel(PREFIX);
  #sending = Promise.resolve();
  #retry = null;
  failures = new Map(); // why a job's entries are still here

  start() {
    this.#otherTabs.onmessage = ({ data }) => {
      this.dispatchEvent(new CustomEvent("saved", { detail: parseJson(data) }));
      this.dispatchEvent(new Event("change"));
    };
    connection.addEventListener("back", () => this.#flush());
    this.#flush();
  }

  entries(job) {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(job ? `${PREFIX}${job} ` : PREFIX));
    return keys.map((key) => parseJson(localStorage.getItem(key))).filter(Boolean);
  }

  entry(job, index) {
    return parseJson(localStorage.getItem(keyOf({ job, index })));
  }

  /** Replaces the row's earlier entry. Resolves after an attempt to send it. */
  put(entry) {
    localStorage.setItem(keyOf(entry), JSON.stringify(entry));
    return this.#flush();
  }

  drop(entry) {
    localStorage.removeItem(keyOf(entry));
    this.dispatchEvent(new Event("change"));
  }

  forget(job) {
    for (const entry of this.entries(job)) this.drop(entry);
  }

  /** Throws unless the server has all of a job's checks, which teaching, running and downloading need. */
  async deliver(job) {
    // The user may go on checking rows meanwhile.
    while (this.entries(job).some(({ refusal }) => !refusal)) {
      await this.#flush();
      if (this.failures.has(job)) throw this.failures.get(job);
    }
    const [refused] = this.entries(job);
    if (refused)
      throw new Error(`your correction of row ${refused.index + 1} was refused; mend it in the review`);
  }

  /**
   * One request at a time, so an undo cannot overtake what it undoes. The lock makes that hold for all tabs,
   * but browsers offer it only over HTTPS and on localhost.
   */
  #flush() {
    const send = () => this.#sendAll();
    return (this.#sending = this.#sending.then(() => navigator.locks?.request(PREFIX, send) ?? send()));
  }

  async #sendAll() {
    clearTimeout(this.#retry);
    const failures = new Map();
    for (const entry of this.entries()) {
      if (entry.refusal || failures.has(entry.job)) continue;
      await this.#send(entry).catch((error) => failures.set(entry.job, error));
    }
    this.failures = failures;
    // A job that this key cannot see may be another tenant's, so its entries stay, but waiting will not help.
    if ([...failures.values()].some(({ code }) => code !== "job_not_found")) {
      this.#retry = setTimeout(() => this.#flush(), RETRY_MILLISECONDS);
    }
    this.dispatchEvent(new Event("change"));
  }

  async #send(entry) {
    const { job, index, answers } = entry;
    const isCurrent = () => localStorage.getItem(keyOf(entry)) === JSON.stringify(entry);
    if (!isCurrent()) return; // the flush that its successor asked for sends that
    try {
      const options = { body: answers && { answers }, seconds: PATIENCE_SECONDS };
      const reply = await call(answers ? "PUT" : "DELETE", path`v1/jobs/${job}/rows/${index}`, options);
      this.#otherTabs.postMessage(JSON.stringify({ entry, reply }));
      if (isCurrent()) localStorage.removeItem(keyOf(entry));
      this.dispatchEvent(new CustomEvent("saved", { detail: { entry, reply } }));
    } catch (error) {
      if (![400, 413].includes(error.status) && error.code !== "row_not_found") throw error;
      if (isCurrent())
        localStorage.setItem(keyOf(entry), JSON.stringify({ ...entry, refusal: error.message }));
    }
  }
}

const keyOf = ({ job, index }) => `${PREFIX}${job} ${index}`;

export const outbox = new Outbox();
