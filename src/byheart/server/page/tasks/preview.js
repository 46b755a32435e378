// A task's answers to the first rows of a table, how long the rest would take, and the button that runs it.

import { call, path } from "../api.js";
import { button, element, fill } from "../dom.js";
import { Activity } from "../problems.js";
import { cellText, count, duration } from "../words.js";
import { answerText } from "./describe.js";
import { startJob } from "./job.js";

// One row alone comes soonest, and pays for loading the model, which would spoil the estimate.
const STEPS = [1, 6];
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
  #secondsPerRow = null;
  node = element("div.stack", this.#card, this.#activity.node);

  /** `source` names the table as a request does. */
  constructor(source, rowCount, signal) {
    [this.#source, this.#rowCount, this.#signal] = [source, rowCount, signal];
  }

  show(getTask) {
    this.#activity.run(
      "Answering the first rows. A model that is new to the server takes a moment to load.",
      "The first rows could not be answered.",
      async () => {
        this.#isOutdated = false;
        this.#card.hidden = true;
        fill(this.#ending);
        this.#activity.node.scrollIntoView({ block: "nearest" });
        const task = await getTask();
        for (const limit of STEPS) {
          const reply = await call("POST", path`v1/tasks/${task.name}/run`, {
            body: { ...this.#source, limit },
            signal: this.#signal,
          });
          this.#secondsPerRow = reply.seconds_per_row ?? this.#secondsPerRow;
          fill(
            this.#rows,
            reply.rows.map((row) => answeredRow(task, reply.columns, row)),
          );
          this.#card.hidden = false;
          this.#card.scrollIntoView({ block: "nearest" });
        }
        if (this.#isOutdated) this.outdate();
        else this.#offerRun(task);
      },
    );
  }

  /** The form has changed, so Run would not do what it shows. */
  outdate() {
    this.#isOutdated = true;
    fill(
      this.#ending,
      element("p.hint", "You have changed the task since these answers. Try the first rows again."),
    );
  }

  #offerRun(task) {
    const rows = count(this.#rowCount, "row");
    const estimate = this.#secondsPerRow
      ? [
          element("strong", `About ${duration(this.#secondsPerRow * this.#rowCount)} for ${rows}`),
          `, judging by these.`,
        ]
      : ["These answers were remembered, so the time for the rest will show once it runs."];
    const start = () => startJob(task.name, this.#source);
    const run = button("button.primary", "Fill the whole table", () =>
      this.#activity.run("Starting", "The table could not be started.", start),
    );
    fill(this.#ending, element("p.estimate", estimate, " You may close this tab while it runs."), run);
    run.focus();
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
  const answers = task.answers.map(({ name }) =>
    element("div", element("dt", name), element("dd", answerText(row[name]))),
  );
  return element(
    "div.answered-row",
    element("p.excerpt", text),
    ours("error")
      ? element("p.failure", `This row could not be answered: ${ours("error")}`)
      : element("div", element("dl", answers), ours("review") && element("span.badge.doubt", "In doubt")),
  );
}
