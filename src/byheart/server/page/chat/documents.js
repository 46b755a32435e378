// The files that the chat's questions are about. Each is uploaded once.

import { discard, path, upload } from "../api.js";
import { button, element, fill } from "../dom.js";
import { Activity } from "../problems.js";

export class Documents {
  #files = [];
  #list = element("div.documents");
  #activity = new Activity();
  #uploads = null; // while files are on their way, it resolves to whether they all arrived
  #afterRemoval;
  node = element("div.attached", this.#list, this.#activity.node);

  constructor(afterRemoval) {
    this.#afterRemoval = afterRemoval;
  }

  add(files) {
    const work = async () => {
      for (const file of await files) {
        this.#activity.say(`Uploading ${file.name}`);
        this.#files.push({ name: file.name, id: await upload(file) });
        this.#show();
      }
    };
    const uploads = Promise.resolve(this.#uploads).then(async (earlier) => {
      const hasArrived = await this.#activity.run("Uploading", "A file could not be added.", work);
      if (this.#uploads === uploads) this.#uploads = null;
      return hasArrived && earlier !== false;
    });
    this.#uploads = uploads;
  }

  /** As a request names them. A question waits for the files that are still on their way. */
  async forRequest() {
    if ((await this.#uploads) === false) throw new Error("a file that it is about did not arrive");
    return this.#files.map(({ id }) => ({ file_id: id }));
  }

  #remove(file) {
    this.#files = this.#files.filter((other) => other !== file);
    discard(path`v1/files/${file.id}`);
    this.#show();
    this.#afterRemoval();
  }

  #show() {
    const chips = this.#files.map((file) => {
      const remove = button("button.plain", "×", () => this.#remove(file));
      remove.ariaLabel = `Remove ${file.name}`;
      return element("span.chip", element("span", file.name), remove);
    });
    const hint = element(
      "p.hint",
      "Each question is answered from these files, without the earlier messages.",
    );
    fill(this.#list, chips, chips.length > 0 && hint);
  }
}
