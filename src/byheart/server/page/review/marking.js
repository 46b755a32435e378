// A row's text, with the places of its candidates marked.

import { element } from "../dom.js";

/**
 * Each mark has a `span`, the `kind` of its element, and its `properties`. Of two that overlap, the earlier in
 * the list is shown. The server counts code points, and a JavaScript string counts an emoji as two.
 */
export function markedText(text, marks) {
  const points = [...text];
  const isTaken = new Uint8Array(points.length);
  const shown = marks.filter(({ span: [start, end] }) => {
    if (start >= end || end > points.length || isTaken.subarray(start, end).includes(1)) return false;
    isTaken.fill(1, start, end);
    return true;
  });
  const nodes = [];
  let done = 0;
  for (const {
    span: [start, end],
    kind,
    properties,
  } of shown.sort((a, b) => a.span[0] - b.span[0])) {
    nodes.push(
      points.slice(done, start).join(""),
      element(kind, properties, points.slice(start, end).join("")),
    );
    done = end;
  }
  return [...nodes, points.slice(done).join("")];
}
