// What the whole server is doing. The plots go on filling while another screen is shown.

import { connection } from "../connection.js";
import { element, setText } from "../dom.js";
import { count, duration, percent } from "../words.js";
import { Plot } from "./plot.js";

const saved = element("p.headline", "–");
const savedHow = element("p.hint");
const memory = element("p.hint");
const writing = new Plot({ writing: "Tokens of answers, other than remembered ones" });
const reading = new Plot({ reading: "Tokens of prompts that had to be computed" });
const queue = new Plot({
  running: "Requests that a model is working on",
  waiting: "Requests that wait for their turn",
});
const sources = new Plot(
  {
    computed: "Read or written the slow way",
    cached: "Reused from earlier work",
    drafted: "Guessed ahead, and confirmed by the model",
    forced: "Dictated by the form that the answer must have",
  },
  { shares: true },
);

const card = (title, ...children) => element("section.card.stack", element("h2", title), ...children);
const screen = element(
  "div.stack.wide",
  element("h1", "Server"),
  element(
    "p.lead",
    "These figures are for all users together, and the plots show the last minute. " +
      "A token is the piece of text that a model reads or writes at a time, about three quarters of a word.",
  ),
  card("Time saved by reuse", saved, savedHow),
  element(
    "div.plots",
    card(
      "Where tokens came from",
      sources.node,
      element("p.hint", "The totals are since the model was loaded."),
    ),
    card("Tokens a second", writing.node, reading.node),
    card("Queue", queue.node, memory),
  ),
);

export const serverScreen = () => screen;

let previous = null;

connection.addEventListener("figures", () =>
  connection.metrics ? showFigures(connection.metrics) : showGap(),
);

function showFigures(metrics) {
  const prompt = (...from) => metrics.total("prompt_tokens_total", ...from);
  const answer = (...from) => metrics.total("answer_tokens_total", ...from);
  const counts = {
    writing: answer("drawn", "drafted", "forced"),
    reading: prompt("computed"),
    computed: prompt("computed") + answer("drawn"),
    cached: prompt("ram", "disk", "memo") + answer("memo"),
    drafted: answer("drafted"),
    forced: answer("forced"),
  };
  const now = performance.now() / 1000;
  const rates = {};
  for (const name in counts) {
    // Counts fall when a model is unloaded, or the server restarts.
    rates[name] = previous ? Math.max(0, counts[name] - previous.counts[name]) / (now - previous.at) : 0;
  }
  previous = { counts, at: now };

  writing.add(rates);
  reading.add(rates);
  sources.add(rates, counts);
  queue.add({ running: metrics.total("requests_running"), waiting: metrics.total("requests_waiting") });
  const full = metrics.total("kv_used_tokens") / (metrics.total("kv_capacity_tokens") || 1);
  setText(
    memory,
    `The memory for text that was already read is ${percent(full)} full. It is normal for it to fill up.`,
  );
  setText(saved, metrics.secondsSaved ? `About ${duration(metrics.secondsSaved)}` : "None yet");
  setText(
    savedHow,
    `byheart keeps what it has computed, and has reused ${count(counts.cached, "token")}. ` +
      "This is how long they would have taken at the model's present speed.",
  );
}

function showGap() {
  previous = null;
  for (const plot of [writing, reading, sources, queue]) plot.add(null);
  setText(saved, "–");
  setText(savedHow, "There are no figures until the server answers again.");
  setText(memory, "");
}
