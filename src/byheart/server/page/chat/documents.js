// The files that the chat's questions are about. Each is uploaded once.

import { discard, path, upload } from "../api.js";
import { button, element, fill } from "../dom.js";
import { Activity } from "../problems.js";

export class Documents {
  #files = [];
  #list = element("div.documents");
  #activity = new Activity();
  #uploads = Promise.resolve();
  #afterRemoval;
  node = element("div.attached", this.#list, this.#activity.node);

  constructor(afterRemoval) {
    this.#afterRemoval = afterRemoval;
  }

  add(files) {
    const work = async () => {
      for (const file of files) {
        this.#activity.say(`Uploading ${file.name}`);
        this.#files.push({ name: file.name, id: await upload(file) });
        this.#show();
      }
    };
    this.#uploads = this.#uploads.then(() =>
      this.#activity.run("Uploading", "A file could not be added.", work),
    );
  }

  /** As a request names them. A question waits for the files that are still on their way. */
  async forRequest() {
    await this.#uploads;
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
