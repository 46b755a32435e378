// A task's accuracy and its time for a row, by revision.

import { element } from "../dom.js";
import { duration, number, percent } from "../words.js";

const MOST_SHOWN = 6;

export function revisionCharts({ revisions }) {
  // A revision that was taught nothing is measured later, as the one before the next.
  const accuracy = (revision) => {
    const measured = revision.after ?? revisions[revisions.indexOf(revision) + 1]?.before;
    return measured ? measured.right / measured.count : null;
  };
  const shown = revisions.slice(-MOST_SHOWN);
  const times = shown.map((revision) => revision.seconds_per_row);
  const title = element("h2", "What teaching has done");
  if (revisions.length === 1 && !revisions[0].after) {
    return [
      title,
      element(
        "p.hint",
        "Review some rows and teach them, and a chart of the accuracy and the time per row will appear here.",
      ),
    ];
  }
  return [
    title,
    element(
      "div.pair",
      chart("accuracy", "Accuracy", shown, shown.map(accuracy), 1, percent),
      chart("time", "Time per row", shown, times, Math.max(...times), duration),
    ),
    element(
      "p.hint",
      "Each time you teach or change a task, it gets a new revision. Accuracy is measured on the rows that you taught, " +
        "each answered as if it had not been. Time is measured when a table runs, and is shorter for rows that were answered before. " +
        "A dash means not measured yet.",
    ),
  ];
}

function chart(kind, title, revisions, values, top, format) {
  const columns = revisions.map(({ revision, taught }, place) => {
    const value = values[place];
    const bar = element("div.column-bar");
    bar.style.setProperty("--share", value ? value / top : 0);
    return element(
      "li",
      element("div.column", element("b", value === null ? "–" : format(value)), bar),
      element("span", `Rev. ${revision}`),
      element("span.hint", `${number(taught)} taught`),
    );
  });
  return element(`figure.chart.${kind}`, element("figcaption", title), element("ol", columns));
}
