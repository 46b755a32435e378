// Checks that the server has not confirmed yet. They wait in the browser's storage, so neither a reload, a
// closed tab nor a failed request loses one, and they are sent again until the server has them.

import { ApiError, call, path } from "../api.js";
import { connection } from "../connection.js";

const PREFIX = "byheart-check ";
const PATIENCE_SECONDS = 15;
const RETRY_MILLISECONDS = 3000;

/**
 * An entry has the `job`, the row's `index`, and the `answers` to put, or null to remove the row's check.
 * One that the server refuses stays, with its `refusal`, until the user has dealt with it.
 *
 * The event "saved" has the entry and the server's reply as its detail, and "change" follows each attempt.
 */
class Outbox extends EventTarget {
  #sending = Promise.resolve();
  #retry = null;
  failures = new Map(); // why a job's entries are still here

  start() {
    connection.addEventListener("back", () => this.#flush());
    this.#flush();
  }

  entries(job) {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(job ? `${PREFIX}${job} ` : PREFIX));
    return keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  }

  entry(job, index) {
    return JSON.parse(localStorage.getItem(keyOf({ job, index })));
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
    await this.#flush();
    const [left] = this.entries(job);
    if (left?.refusal)
      throw new Error(`your correction of row ${left.index + 1} was refused; mend it in the review`);
    if (left)
      throw this.failures.get(job) ?? new ApiError(0, "some of your checks have not reached the server yet");
  }

  /** One request at a time, so an undo cannot overtake what it undoes. */
  #flush() {
    return (this.#sending = this.#sending.then(() => this.#sendAll()));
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
      if (isCurrent()) localStorage.removeItem(keyOf(entry));
      this.dispatchEvent(new CustomEvent("saved", { detail: { entry, reply } }));
    } catch (error) {
      if (error.status !== 400 && error.code !== "row_not_found") throw error;
      if (isCurrent())
        localStorage.setItem(keyOf(entry), JSON.stringify({ ...entry, refusal: error.message }));
    }
  }
}

const keyOf = ({ job, index }) => `${PREFIX}${job} ${index}`;

export const outbox = new Outbox();
