// Draws the rows around the current one.

import { button, element } from "../dom.js";
import { badge } from "./card.js";

const BEFORE = 2; // rows
const LISTED = 8;

export function listItems({ rows, place, current }, goTo) {
  const start = Math.max(0, Math.min(place - BEFORE, rows.length - LISTED));
  return rows.slice(start, start + LISTED).map((row) => {
    const label = [
      element("span.hint", row.name),
      badge(row),
      element("span.excerpt", row.data.text.slice(0, 120)),
    ];
    const item = button("button", label, () => goTo(row));
    if (row === current) item.ariaCurrent = "true";
    return element("li", item);
  });
}
