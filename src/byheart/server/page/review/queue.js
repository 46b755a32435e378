// The rows of one view of a job, and the user's place among them. It holds only those that the user has
// come near, so a table's size does not matter.

import { get, path } from "../api.js";
import { Row } from "./row.js";

const PAGE = 30;
const AHEAD = 10; // rows; with fewer than this after the current one, the next page is fetched

export const VIEWS = {
  unchecked: { name: "Not checked, doubtful first", query: "only=unchecked" },
  checked: { name: "Checked", query: "only=checked&order=index" },
  all: { name: "All, in the table's order", query: "order=index" },
};

export class Queue {
  rows = [];
  place = 0; // it is one past the last row once all are done
  hasMore = true;
  #known; // every Row of this visit by its index, which all views share
  #last = null; // the row that the latest page ended with
  #job;
  #view;
  #signal;
  #loading = Promise.resolve();

  constructor(job, view, known, signal) {
    [this.#job, this.#view, this.#known, this.#signal] = [job, view, known, signal];
  }

  get current() {
    return this.rows[this.place];
  }

  /** Fetches more rows if the end is near. */
  fill() {
    return this.#inTurn(() => this.#fill());
  }

  /** A running job may have answered rows that are more doubtful than those that would come next. */
  refresh() {
    return this.#inTurn(async () => {
      let place, page;
      while (place !== this.place) {
        place = this.place; // if the user moves on meanwhile, the page may not fit
        page = await this.#fetch(this.#view === "unchecked" ? null : (this.current ?? this.rows.at(-1)));
      }
      this.#add(page, place + 1);
      await this.#fill(); // the page may have had only rows that were skipped
    });
  }

  /** Goes to a row, which is put at the current place if this view does not have it. */
  goTo(row) {
    if (!this.rows.includes(row)) this.rows.splice(this.place, 0, row);
    this.place = this.rows.indexOf(row);
  }

  async find(index) {
    const after = index ? `&after=${index - 1}` : "";
    const page = await get(path`v1/jobs/${this.#job.id}/rows?order=index&limit=1` + after, this.#signal);
    return this.#rowOf(page.data[0]);
  }

  #inTurn(work) {
    return (this.#loading = this.#loading.then(work, work));
  }

  async #fill() {
    while (this.hasMore && this.rows.length - this.place <= AHEAD) {
      this.#add(await this.#fetch(this.#last), this.rows.length);
    }
  }

  #fetch(after) {
    const query = `${VIEWS[this.#view].query}&limit=${PAGE}${after ? `&after=${after.index}` : ""}`;
    return get(path`v1/jobs/${this.#job.id}/rows?` + query, this.#signal);
  }

  /** The page takes the place of all but the first `kept` rows. */
  #add(page, kept) {
    const earlier = this.rows.slice(0, kept);
    const seen = new Set(earlier);
    this.rows = [...earlier, ...page.data.map((data) => this.#rowOf(data)).filter((row) => !seen.has(row))];
    this.#last = page.data.at(-1) ?? this.#last;
    this.hasMore = page.has_more;
  }

  /** A row that is known is not replaced: a page may be older than the reply to the row's last check. */
  #rowOf(data) {
    if (!this.#known.has(data.index)) this.#known.set(data.index, new Row(this.#job, data));
    return this.#known.get(data.index);
  }
}
