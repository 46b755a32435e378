// A job, which the page calls a table: how far it is, and what can be done with it.

import { call, get, path } from "../api.js";
import { button, confirmed, element, goTo, link, setText } from "../dom.js";
import { Activity } from "../problems.js";
import { outbox } from "../review/outbox.js";
import { count, duration, moment, number } from "../words.js";

const POLL_MILLISECONDS = 1000;

export const isRunning = ({ status }) => status === "in_progress" || status === "cancelling";

export async function startJob(task, source) {
  const screen = location.hash;
  if (source.job) await outbox.deliver(source.job);
  await call("POST", "v1/jobs", { body: { task, ...source } });
  if (location.hash === screen) goTo(path`#/tasks/${task}`); // a long table takes seconds to copy
}

/** Calls `hear` with the job until it has ended, or with null while the server does not say. */
export async function follow(job, signal, hear) {
  while (isRunning(job)) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (signal.aborted) return;
    if (document.hidden) continue;
    try {
      job = await call("GET", path`v1/jobs/${job.id}`, { signal, seconds: 10 });
    } catch (error) {
      if (signal.aborted || error.status === 404) return;
      hear(null);
      continue;
    }
    hear(job);
  }
}

/** It is fetched, as a link could not carry the key. */
export function downloadButton(job, activity) {
  const download = async () => {
    await outbox.deliver(job.id);
    const file = await call("GET", path`v1/jobs/${job.id}/content`, { read: (reply) => reply.blob() });
    const href = URL.createObjectURL(file);
    element("a", { href, download: `${job.name.replace(/\.\w+$/, "")}-filled.${job.format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return button("button", "Download", () =>
    activity.run("Writing the table", "The table could not be downloaded.", download),
  );
}

export async function deleteJob(id) {
  await call("DELETE", path`v1/jobs/${id}`);
  outbox.forget(id);
}

/** `onEnd` is called if the job ends while it is shown. */
export function jobCard(job, signal, onEnd = () => {}) {
  const activity = new Activity();
  const bar = element("progress", { max: job.counts.total || 1, ariaLabel: "Rows answered" });
  const [progress, checks] = [element("p.progress"), element("p.hint.checks")];
  const review = link("a.button.primary", path`#/review/${job.id}`, "Review");
  const download = downloadButton(job, activity);
  const act = (label, doing, failure, work) =>
    button("button", label, () => activity.run(doing, failure, work));
  const stop = act("Stop", "Stopping", "The table could not be stopped.", async () => {
    show(await call("POST", path`v1/jobs/${job.id}/cancel`));
    card.focus();
  });
  const resume = act("Run again", "Starting", "The table could not be started.", () =>
    startJob(job.task, { job: job.id }),
  );
  const remove = button("button.plain", "Delete", async () => {
    const loss =
      "Its answers will be gone, and so will any corrections that you have not taught or downloaded.";
    if (!(await confirmed(`Delete ${job.name}?`, loss, "Delete the table"))) return;
    activity.run("Deleting", "The table could not be deleted.", async () => {
      await deleteJob(job.id);
      goTo(location.hash);
    });
  });
  const origin = `${job.task}, revision ${job.revision} · ${moment(job.created_at)}`;
  const card = element(
    "article.card.stack.close.job",
    { tabIndex: -1 },
    element("div.title", element("h3", job.name), element("span.hint", origin)),
    bar,
    element("div", progress, checks),
    element("div.actions", review, download, stop, resume, element("span.gap"), remove),
    activity.node,
  );

  function show(now) {
    card.classList.toggle("stale", !now);
    if (!now) return setText(progress, "The server does not answer, so the progress is unknown.");
    bar.value = now.counts.done;
    bar.hidden = now.status === "completed";
    review.hidden = download.hidden = !now.counts.done;
    stop.hidden = now.status !== "in_progress";
    resume.hidden = now.status !== "cancelled" && now.status !== "failed";
    setText(progress, progressText(now));
    setText(checks, checksText(now.counts));
  }

  show(job);
  follow(job, signal, (now) => {
    show(now);
    if (now && !isRunning(now)) onEnd();
  });
  return card;
}

export function progressText({ status, error, counts: { done, total }, seconds, seconds_per_row: pace }) {
  const share = `${number(done)} of ${count(total, "row")}`;
  if (status === "completed") return `Finished ${count(total, "row")} in ${duration(seconds)}.`;
  if (status === "cancelled") return `Stopped after ${share}.`;
  if (status === "cancelling") return `Stopping after ${share}.`;
  if (status === "failed") return `It could not go on after ${share}. Cause: ${error}`;
  if (error) return `Waiting after ${share}. Cause: ${error}`;
  if (!done) return `Waiting for the first of ${count(total, "row")}. Tables are filled one at a time.`;
  return `Answered ${share}.` + (pace ? ` About ${duration(pace * (total - done))} to go.` : "");
}

export const toReviewText = (rows) => `${rows ? count(rows, "doubtful row") : "No doubtful rows"} to review`;

function checksText({ done, failed, to_review: toReview, accepted, corrected }) {
  return [
    done && toReviewText(toReview),
    failed && `${number(failed)} could not be answered`,
    accepted && `${number(accepted)}\u00a0accepted`,
    corrected && `${number(corrected)}\u00a0corrected`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** All of a task's jobs, the newest first. */
export async function jobsOf(task, signal) {
  const jobs = [];
  for (let page = { has_more: true }; page.has_more; jobs.push(...page.data)) {
    page = await get(
      path`v1/jobs?task=${task}&limit=100` + (jobs.length ? path`&after=${jobs.at(-1).id}` : ""),
      signal,
    );
  }
  return jobs;
}
