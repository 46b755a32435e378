// One task: its tables, what teaching has done for it, and a place to drop the next table.

import { call, get, path } from "../api.js";
import { button, confirmed, element, fill, link } from "../dom.js";
import { Activity } from "../problems.js";
import { count } from "../words.js";
import { isEditable } from "./answers-form.js";
import { revisionCharts } from "./charts.js";
import { purpose } from "./describe.js";
import { deleteJob, jobCard, jobsOf } from "./job.js";
import { dropZone } from "./upload.js";

const LATEST = 2; // tables that are shown before the user asks for the rest

export async function taskScreen(signal, name) {
  const address = path`v1/tasks/${name}`;
  const [task, jobs] = await Promise.all([get(address, signal), jobsOf(name, signal)]);
  const charts = element("section.card.stack", revisionCharts(task));
  const redraw = () =>
    get(address, signal).then(
      (now) => fill(charts, revisionCharts(now)),
      () => {},
    );
  const cards = jobs.map((job) => jobCard(job, signal, redraw));
  const earlier = cards.splice(LATEST);
  const taught = task.taught ? `has been taught ${count(task.taught, "row")}` : "has not been taught yet";
  const activity = new Activity();

  async function remove() {
    const loss = `All that it was taught will be gone, and so will its ${count(jobs.length, "table")} on this server.`;
    if (!(await confirmed(`Delete ${name}?`, loss, "Delete the task"))) return;
    activity.run("Deleting", "The task could not be deleted.", async () => {
      for (const job of await jobsOf(name)) await deleteJob(job.id);
      await call("DELETE", address);
      location.hash = "#/tasks";
    });
  }

  return element(
    "div.stack.wide",
    link("a.back", "#/tasks", "All tasks"),
    element("h1", task.name),
    element("p.lead", `${purpose(task)} It uses the model ${task.model}, and ${taught}.`),
    cards,
    earlier.length > 0 &&
      element("details.stack", element("summary", count(earlier.length, "earlier table")), earlier),
    charts,
    dropZone(
      jobs.length ? "Drop another table here" : "Drop a table here",
      signal,
      (table) => path`#/tasks/${name}/try/${table.id}`,
    ),
    element(
      "div.actions",
      jobs.length > 0 &&
        isEditable(task.definition) &&
        link("a.button", path`#/tasks/${name}/change/${jobs[0].id}`, "Change the task"),
      element("span.gap"),
      button("button.plain", "Delete this task", remove),
    ),
    activity.node,
  );
}
