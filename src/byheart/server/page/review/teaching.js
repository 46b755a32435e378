// Teaches a job's checks, says what that did to the accuracy, and runs the table again.

import { call, path } from "../api.js";
import { button, element, fill } from "../dom.js";
import { startJob } from "../tasks/job.js";
import { count, number, percent } from "../words.js";
import { outbox } from "./outbox.js";

const TEACHING =
  "Teaching, and measuring the accuracy. This can take minutes, so keep this tab open. You can go on checking rows.";

/** The button, and the card for the outcome. `task` is null if it has been deleted. */
export function teaching(job, task, activity) {
  const outcome = element("section.card.stack.outcome", { hidden: true, tabIndex: -1 });
  const again = button("button.primary", "Run the table again", () =>
    activity.run("Starting", "The table could not be started.", () => startJob(job.task, { job: job.id })),
  );

  function show({ revision, revisions, added }) {
    const { before, after, taught } = revisions.at(-1);
    const isNewer = revision > job.revision;
    fill(
      outcome,
      element(
        "h2",
        added === 0
          ? "The task already knew these rows"
          : `Revision ${revision} has been taught ${count(taught, "row")}`,
      ),
      isNewer &&
        after &&
        element("div.accuracies", before && accuracy("Before", before), accuracy("After", after)),
      isNewer && element("p.hint", after ? HOW_MEASURED : "Its accuracy has not been measured yet."),
      isNewer &&
        element(
          "div.actions",
          again,
          element("span.hint", "Checked rows keep their answers, unless you have changed the task."),
        ),
    );
    outcome.hidden = false;
    start.classList.remove("primary"); // running the table again is now the next step
  }

  const teach = async () => {
    await outbox.deliver(job.id);
    show(await call("POST", path`v1/tasks/${job.task}/teach`, { body: { job: job.id } }));
    outcome.scrollIntoView({ block: "nearest" });
    if (document.activeElement === start) outcome.focus();
  };
  const start = button("button", "Teach", () =>
    activity.run(TEACHING, "Nothing was taught, but your checks are kept.", teach),
  );
  start.hidden = !task;
  if (task?.taught && task.revision > job.revision) show(task);
  return { start, outcome };
}

const HOW_MEASURED =
  "This is measured on the rows that you taught, each answered as if it had not been. " +
  "Doubtful rows are the hard ones, so the whole table is usually more accurate.";

const accuracy = (when, { right, count: rows }) =>
  element(
    `div.accuracy-figure.${when.toLowerCase()}`,
    element("span", when),
    element("b.headline", percent(right / rows)),
    element("span.hint", `${number(right)} of ${number(rows)} right`),
  );
