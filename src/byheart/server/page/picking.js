// Lets the user hand over files, by a button or by dropping them.

import { button, element } from "./dom.js";

const NOT_THE_USERS = /^(\.|~\$|(thumbs\.db|desktop\.ini)$)/i; // hidden files, and Word's lock files

/**
 * The button, and the hidden input behind it. `take` gets the files, also those dropped on `target`. It must
 * await them, since a folder takes time to list, and may fail to.
 */
export function filePicker(kind, label, target, take) {
  const input = element("input", { type: "file", multiple: true, hidden: true });
  input.onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = ""; // or the same file could not be chosen twice
  };
  target.ondragover = ({ dataTransfer }) =>
    void target.classList.toggle("dropping", dataTransfer.types.includes("Files"));
  target.ondragleave = () => target.classList.remove("dropping");
  target.ondrop = ({ dataTransfer }) => {
    target.classList.remove("dropping");
    const items = [...dataTransfer.items].filter(({ kind }) => kind === "file");
    const found = items.map((item) =>
      item.webkitGetAsEntry()?.isDirectory ? filesIn(item.webkitGetAsEntry()) : item.getAsFile(),
    );
    if (items.length) take(Promise.all(found).then((files) => files.flat()));
  };
  return [button(kind, label, () => input.click()), input];
}

/** At any depth, in the order of their names. Each is named by its path, as two may have the same name. */
async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [new File([file], entry.fullPath.slice(1))];
  }
  const [reader, entries] = [entry.createReader(), []];
  const nextEntries = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let some = await nextEntries(); some.length; some = await nextEntries()) entries.push(...some);
  const wanted = entries.filter(({ name }) => !NOT_THE_USERS.test(name));
  wanted.sort((a, b) => (a.name < b.name ? -1 : 1));
  return (await Promise.all(wanted.map(filesIn))).flat();
}
