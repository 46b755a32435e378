// A task's answers to the first rows of a table, how long the rest would take, and the button that runs it.

import { call, path } from "../api.js";
import { button, element, fill } from "../dom.js";
import { Activity } from "../problems.js";
import { cellText, count, duration } from "../words.js";
import { answerText } from "./describe.js";
import { startJob } from "./job.js";

const SHOWN = 6; // rows
// If those were remembered, taught or easy, they say little about the rest, so this many are timed.
const TIMED = 40;
const QUICK_SECONDS = 0.25; // for a row
const EXCERPT = 400; // characters

export class Preview {
  #source;
  #rowCount;
  #signal;
  #activity = new Activity();
  #rows = element("div.answered");
  #ending = element("div.ending");
  #card = element(
    "section.card.stack",
    { hidden: true },
    element("h2", "The first answers"),
    this.#rows,
    this.#ending,
  );
  #isOutdated = false;
  node = element("div.stack", this.#card, this.#activity.node);

  /** `source` names the table as a request does. */
  constructor(source, rowCount, signal) {
    [this.#source, this.#rowCount, this.#signal] = [source, rowCount, signal];
  }

  show(getTask) {
    const doing = "Answering the first rows. The first time, a model may have to be loaded.";
    this.#activity.run(doing, "The first rows could not be answered.", async () => {
      this.#isOutdated = false;
      this.#card.hidden = true;
      fill(this.#ending);
      this.#activity.node.scrollIntoView({ block: "nearest" });
      const task = await getTask();
      // One row alone comes soonest, and pays for loading the model, which would spoil the estimate.
      const first = await this.#showRows(task, 1);
      const secondsPerRow = (await this.#showRows(task, SHOWN)) ?? first;
      if (this.#isOutdated) this.outdate();
      else this.#offerRun(task, secondsPerRow);
    });
  }

  /** The form has changed, so Run would not do what it shows. */
  outdate() {
    this.#isOutdated = true;
    fill(
      this.#ending,
      element("p.hint", "You have changed the task since these answers. Try the first rows again."),
    );
  }

  #run(task, limit) {
    return call("POST", path`v1/tasks/${task.name}/run`, {
      body: { ...this.#source, limit },
      signal: this.#signal,
    });
  }

  /** Returns the seconds for a row, or null if all were remembered. */
  async #showRows(task, limit) {
    const { rows, columns, seconds_per_row: secondsPerRow } = await this.#run(task, limit);
    fill(
      this.#rows,
      rows.map((row) => answeredRow(task, columns, row)),
    );
    this.#card.hidden = false;
    this.#card.scrollIntoView({ block: "nearest" });
    return secondsPerRow;
  }

  async #offerRun(task, secondsPerRow) {
    const estimate = element("p.estimate", "Timing some more rows, for an estimate.");
    const run = button("button.primary", "Fill the whole table", () =>
      this.#activity.run("Starting", "The table could not be started.", () =>
        startJob(task.name, this.#source),
      ),
    );
    fill(this.#ending, estimate, run);
    run.focus();
    if (secondsPerRow < QUICK_SECONDS && this.#rowCount > SHOWN) {
      const longer = await this.#run(task, TIMED).catch(() => null); // the rough estimate then has to do
      secondsPerRow = longer?.seconds_per_row ?? secondsPerRow;
    }
    const time = secondsPerRow && duration(Math.max(1, secondsPerRow * this.#rowCount));
    fill(
      estimate,
      time
        ? [
            element("strong", `About ${time} for ${count(this.#rowCount, "row")}`),
            ", judging by the first ones.",
          ]
        : "These answers were remembered, so the time for the rest will show once it runs.",
      " You may close this tab while it runs.",
    );
  }
}

/** The output has the input's columns, then the answers, then ours, which make way for any of the same name. */
function answeredRow(task, columns, row) {
  const ours = (mark) => row[columns.findLast((column) => column.replaceAll("row_", "") === mark)];
  const given = columns.slice(0, columns.indexOf(task.answers[0].name));
  const read = given.filter((column) => task.columns.includes(column));
  const text = (read.length ? read : given)
    .map((column) => cellText(row[column]).slice(0, EXCERPT))
    .join(" · ");
  const answers = task.answers.map((answer) =>
    element("div", element("dt", answer.name), element("dd", answerText(row[answer.name], answer))),
  );
  return element(
    "div.answered-row",
    element("p.excerpt", text),
    ours("error")
      ? element("p.failure", `This row could not be answered: ${ours("error")}`)
      : element("div", element("dl", answers), ours("review") && element("span.badge.doubt", "In doubt")),
  );
}
