// Errors in plain words: what failed, what to do about it, and the cause as the server gave it.

import { element, fill } from "./dom.js";

const ADVICE_BY_CODE = {
  context_length_exceeded:
    "The text is longer than the model can read at once. Shorten it, or clear the chat.",
  file_not_found: "A file is no longer on the server. Remove it, and add it again.",
  job_not_found: "That table has been deleted, or belongs to another key.",
  model_not_found: "This server does not have the model that is needed.",
  out_of_resources: "The server has run out of memory or disk space. It is safe to try again.",
  storage_limit_exceeded: "Your space on the server is full. Delete a table that you no longer need.",
  table_not_found: "An upload is kept for only a day. Add the file again.",
  task_not_found: "That task has been deleted, or belongs to another key.",
};
const ADVICE_BY_STATUS = {
  0: "Check that the server is running and that you are online.",
  401: "The server did not accept your key.",
  403: "The server does not allow requests from this address.",
  413: "It is too large for this server.",
  429: "The server is busy, or your key has reached its limit. Try again in a moment.",
  500: "Something went wrong on the server.",
  502: "The server cannot be reached just now.",
  503: "The server is not ready.",
  504: "The server took too long to answer.",
};

/** `failure` is a sentence, such as "The file could not be read." */
export function problem(failure, error, ...actions) {
  const advice = ADVICE_BY_CODE[error?.code] ?? ADVICE_BY_STATUS[error?.status];
  return element(
    "div.notice.problem",
    { role: "alert" },
    element("p", element("strong", failure), advice && ` ${advice}`),
    error && element("p.cause", `Cause: ${withoutFlags(error.message)}`),
    actions.length > 0 && element("div.actions", actions),
  );
}

/** The server advises the command line's flags. The page has boxes for a sheet and an encoding. */
const withoutFlags = (message) =>
  message.replace(", or give --date-order", "").replace(/(?<=^| )--(sheet|encoding)\b/g, "the $1");

/** A place that says what is under way, and then why it failed. It runs one thing at a time. */
export class Activity {
  node = element("div.activity", { ariaLive: "polite" });
  #isBusy = false;

  /** Resolves to whether the work was done. */
  async run(doing, failure, work) {
    if (this.#isBusy) return false;
    this.#isBusy = true;
    this.say(doing);
    try {
      await work();
      fill(this.node);
      return true;
    } catch (error) {
      fill(this.node, error.name !== "AbortError" && problem(failure, error));
      this.node.scrollIntoView({ block: "nearest" });
      return false;
    } finally {
      this.#isBusy = false;
    }
  }

  say(doing) {
    fill(this.node, element("p.working", doing));
  }
}
