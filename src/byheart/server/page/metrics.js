// The server's figures, from the same text that Prometheus reads.

export class Metrics {
  #samples;

  constructor(text) {
    this.#samples = [...text.matchAll(/^byheart_(\w+)\{([^\n]*)\} (\S+)$/gm)].map(
      ([, name, labels, value]) => {
        const pairs = [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
        return {
          name,
          value: Number(value),
          ...Object.fromEntries(pairs.map(([, key, text]) => [key, text])),
        };
      },
    );
  }

  /** The sum of a metric's samples over the models, or of those from some sources. */
  total(name, ...sources) {
    return sum(this.#of(name, sources).map(({ value }) => value));
  }

  /** What the reused tokens would have cost at each model's present speed. */
  get secondsSaved() {
    const saved = (part, sources) =>
      this.#of(`${part}_tokens_total`, sources).map(({ model, value }) => value * this.#cost(model, part));
    return sum([...saved("prompt", ["ram", "disk", "memo"]), ...saved("answer", ["memo"])]);
  }

  /** The same for one reply. */
  secondsSavedBy(model, { prompt_tokens_details: reused, completion_tokens: written }) {
    const cost = (part) => this.#cost(model, part);
    return reused.cached_tokens * cost("prompt") + (reused.memo_tokens ? written * cost("answer") : 0);
  }

  #cost(model, part) {
    const costs = this.#samples.filter((sample) => sample.name === "token_seconds" && sample.part === part);
    const own = costs.filter((sample) => sample.model === model);
    const known = own.length ? own : costs; // metrics have only the first of a model's names
    return known.length ? Math.min(...known.map(({ value }) => value)) : 0;
  }

  #of(name, sources) {
    const isWanted = (sample) => !sources.length || sources.includes(sample.source);
    return this.#samples.filter((sample) => sample.name === name && isWanted(sample));
  }
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);
