// A plot of stacked bars, the newest at the right. The style sheet colours each series by its name.

import { element } from "../dom.js";
import { sum } from "../metrics.js";
import { number } from "../words.js";

const BARS = 60;

export class Plot {
  #names;
  #shares;
  #samples = [];
  #bars = Array.from({ length: BARS }, () => element("div.bar"));
  #scale = element("span.scale");
  #values;

  /** `series` maps each name to its explanation. With `shares`, every bar is scaled to its own sum. */
  constructor(series, { shares = false } = {}) {
    this.#names = Object.keys(series);
    this.#shares = shares;
    for (const bar of this.#bars) bar.append(...this.#names.map((name) => element(`div.${name}`)));
    this.#values = this.#names.map(() => element("b", "–"));
    const legend = this.#names.map((name, index) => {
      const words = element("span", element("span.term", name), element("span.hint", series[name]));
      const entry = element("div.entry", element(`i.${name}`), words, this.#values[index]);
      entry.dataset.series = name;
      return entry;
    });
    const plot = element("div.plot", { ariaHidden: "true" }, this.#scale, this.#bars);
    this.node = element("figure", plot, element("figcaption", legend));
  }

  /** Adds a bar. The legend shows `figures`. Both have a number for each series, or are null for a gap. */
  add(sample, figures = sample) {
    this.#samples = [...this.#samples, this.#names.map((name) => sample?.[name] ?? 0)].slice(-BARS);
    const top = this.#shares ? null : roundUp(Math.max(...this.#samples.map(sum)));
    this.#scale.textContent = top ? number(top) : "100%";
    this.#samples.forEach((values, index) => {
      const parts = this.#bars[BARS - this.#samples.length + index].children;
      const whole = top ?? (sum(values) || 1);
      values.forEach((value, series) => (parts[series].style.flexGrow = value / whole));
    });
    this.#names.forEach(
      (name, index) => (this.#values[index].textContent = figures ? number(figures[name]) : "–"),
    );
    this.node.classList.toggle("stale", !figures);
  }
}

/** The next of 2, 5, 10, 20, 50 and so on. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [2, 5, 10].find((step) => step * power >= value);
}
