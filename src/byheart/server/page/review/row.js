// A row under review: what the server said of it, with the user's unconfirmed check laid over that.

import { number } from "../words.js";
import { outbox } from "./outbox.js";

export const isSame = (a, b) => JSON.stringify(sorted(a) ?? null) === JSON.stringify(sorted(b) ?? null);

const areLabels = (value) => Array.isArray(value) && value.every((item) => typeof item === "string");
const sorted = (value) => (areLabels(value) ? value.toSorted() : value); // labels have no order

export class Row {
  typed = new Map(); // what the user has typed and not yet saved, by the answer's name

  constructor(job, data) {
    this.job = job;
    this.data = data;
    this.index = data.index;
    this.name = `Row ${number(data.index + 1)}`;
  }

  /** The right answers, or null while the row is unchecked. */
  get checked() {
    const entry = this.#entry;
    if (!entry || entry.refusal) return this.data.check?.answers ?? null;
    return entry.answers && { ...this.data.answers, ...entry.answers };
  }

  /** A check that was refused for one of its answers keeps the others. */
  get answers() {
    return { ...(this.checked ?? this.data.answers), ...this.refused?.answers };
  }

  /** One of "accepted", "corrected", "failed", "doubt" and "sure". */
  get state() {
    const { checked, data } = this;
    if (checked) return data.error || Object.keys(this.#changes(checked)).length ? "corrected" : "accepted";
    return data.error ? "failed" : data.doubts.length ? "doubt" : "sure";
  }

  /** The entry that the server would not take, if there is one. */
  get refused() {
    return this.#entry?.refusal ? this.#entry : null;
  }

  /** Makes these the right answers, or with null leaves the row unchecked. Resolves after a try to save it. */
  check(answers) {
    return outbox.put({ job: this.job.id, index: this.index, answers: answers && this.#changes(answers) });
  }

  /** A failed row has no answers to accept, so all of its answers count as changes. */
  #changes(answers) {
    const all = this.job.answers.map(({ name }) => [name, answers[name] ?? null]);
    return Object.fromEntries(
      all.filter(([name, value]) => this.data.error || !isSame(value, this.data.answers[name])),
    );
  }

  get #entry() {
    return outbox.entry(this.job.id, this.index);
  }
}
