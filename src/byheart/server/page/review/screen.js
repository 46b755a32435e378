// The review of one job: its counts, the desk where rows are checked, and teaching.

import { get, path } from "../api.js";
import { button, element, field, fill, link, select, setText } from "../dom.js";
import { Activity, problem } from "../problems.js";
import { downloadButton, follow, isRunning, progressText, toReviewText } from "../tasks/job.js";
import { count, number } from "../words.js";
import { Desk } from "./desk.js";
import { keysHint } from "./keys.js";
import { outbox } from "./outbox.js";
import { VIEWS } from "./queue.js";
import { teaching } from "./teaching.js";

export async function reviewScreen(signal, id) {
  await outbox.deliver(id).catch(() => {}); // so the list starts after the rows that were checked before a reload
  const job = await get(path`v1/jobs/${id}`, signal);
  const desk = new Desk(job, signal);
  const [task] = await Promise.all([taskOf(job, signal), desk.open("unchecked")]);
  const [activity, lesson] = [new Activity(), new Activity()]; // a download must not wait for teaching
  const { start: teach, outcome } = teaching(job, task, lesson);
  const [tally, progress, unsaved] = [element("p.tally"), element("p.hint"), element("div.activity")];

  function showCounts({ to_review: toReview, accepted, corrected }) {
    fill(
      tally,
      element("strong", toReviewText(toReview)),
      " ",
      element("span", `${number(accepted)} accepted · ${number(corrected)} corrected`),
    );
    setText(teach, accepted + corrected ? `Teach ${count(accepted + corrected, "row")}` : "Teach");
    teach.disabled = accepted + corrected === 0;
    teach.classList.toggle("primary", !toReview && !teach.disabled && outcome.hidden);
  }

  function showUnsaved() {
    const entries = outbox.entries(id);
    const failure = outbox.failures.get(id);
    const refused = entries.find(({ refusal }) => refusal);
    const waiting = entries.filter(({ refusal }) => !refusal).length;
    const show = () => activity.run("Loading", "The row could not be shown.", () => desk.show(refused.index));
    const notices = element(
      "div",
      waiting > 0 &&
        failure &&
        problem(
          `The server has yet to get ${count(waiting, "check")}. This browser keeps your work, and sends it when it can.`,
          failure,
        ),
      refused &&
        element(
          "div.notice.line.refusal",
          element("p", `Row ${number(refused.index + 1)} has a correction that was not saved.`),
          button("button", "Show the row", show),
        ),
    );
    if (unsaved.textContent !== notices.textContent) fill(unsaved, [...notices.children]);
  }

  outbox.addEventListener(
    "saved",
    ({ detail }) => detail.entry.job === id && showCounts(detail.reply.counts),
    { signal },
  );
  outbox.addEventListener("change", showUnsaved, { signal });
  showCounts(job.counts);
  showUnsaved();
  progress.textContent = job.status === "completed" ? "" : progressText(job);
  let { done } = job.counts;
  follow(job, signal, (now) => {
    setText(progress, now ? progressText(now) : "The server does not answer, so the progress is unknown.");
    if (!now) return;
    if (!outbox.entries(id).length) showCounts(now.counts);
    if (now.counts.done > done || !isRunning(now)) desk.refresh();
    done = now.counts.done;
  });

  const view = select(Object.fromEntries(Object.entries(VIEWS).map(([key, { name }]) => [key, name])));
  const listing = new Activity();
  let listed = view.value;
  view.onchange = () =>
    listing.run("Loading", "The rows could not be fetched.", async () => {
      try {
        // Arrow keys pass through the views faster than they load.
        while (listed !== view.value) {
          const wanted = view.value;
          await desk.open(wanted);
          listed = wanted;
        }
      } finally {
        view.value = listed;
      }
    });
  return element(
    "div.stack.wide.review",
    link("a.back", task ? path`#/tasks/${job.task}` : "#/tasks", task ? job.task : "All tasks"),
    element(
      "div.title",
      element("div.heading", element("h1", `Review ${job.name}`), tally, progress),
      element("div.actions", teach, downloadButton(job, activity)),
    ),
    activity.node,
    lesson.node,
    outcome,
    element(
      "div.desk",
      element("div.stack.close", unsaved, desk.card, element("p.hint.keys", keysHint(job))),
      element("aside.stack.close", field("Rows", view), listing.node, desk.list),
    ),
  );
}

/** A job outlives its task, and can still be checked and downloaded. */
const taskOf = (job, signal) =>
  get(path`v1/tasks/${job.task}`, signal).catch((error) =>
    error.status === 404 ? null : Promise.reject(error),
  );
