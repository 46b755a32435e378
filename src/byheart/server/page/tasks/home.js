// The first screen: a place to drop a table, the tasks, and the tables that were filled last.

import { get, path } from "../api.js";
import { element, link } from "../dom.js";
import { count } from "../words.js";
import { purpose } from "./describe.js";
import { jobCard } from "./job.js";
import { dropZone } from "./upload.js";

export async function homeScreen(signal) {
  const [tasks, jobs] = await Promise.all([get("v1/tasks", signal), get("v1/jobs?limit=3", signal)]);
  const cards = jobs.data.map((job) => jobCard(job, signal));
  return element(
    "div.stack.wide",
    element("h1", "Fill a table"),
    element(
      "p.lead",
      "byheart adds columns to your table: a label for each row, or fields such as dates and amounts. " +
        "You check the rows that it doubts, and it learns from your corrections.",
    ),
    dropZone("Drop a spreadsheet or some documents here", signal, (table) => path`#/new/${table.id}`),
    cards.length > 0 && element("section.stack", element("h2", "Latest tables"), cards),
    tasks.data.length > 0 &&
      element(
        "section.stack",
        element("h2", "Your tasks"),
        element(
          "p.hint",
          "A task remembers what to fill in and all that it was taught, for your next table.",
        ),
        element("div.tiles", tasks.data.map(tile)),
      ),
  );
}

const tile = (task) =>
  link(
    "a.card.tile",
    path`#/tasks/${task.name}`,
    element("strong", task.name),
    element("span", purpose(task)),
    element("span.hint", task.taught ? `Taught ${count(task.taught, "row")}` : "Not taught yet"),
  );
