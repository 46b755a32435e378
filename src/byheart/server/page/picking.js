// Lets the user hand over files, by a button or by dropping them.

import { button, element } from "./dom.js";

/** The button, and the hidden input behind it. `take` gets the files, also those dropped on `target`. */
export function filePicker(kind, label, target, take) {
  const input = element("input", { type: "file", multiple: true, hidden: true });
  input.onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = ""; // or the same file could not be chosen twice
  };
  target.ondragover = ({ dataTransfer }) =>
    void target.classList.toggle("dropping", dataTransfer.types.includes("Files"));
  target.ondragleave = () => target.classList.remove("dropping");
  target.ondrop = async ({ dataTransfer }) => {
    target.classList.remove("dropping");
    const items = [...dataTransfer.items].filter(({ kind }) => kind === "file");
    const files = await Promise.all(
      items.map((item) =>
        item.webkitGetAsEntry()?.isDirectory ? filesIn(item.webkitGetAsEntry()) : item.getAsFile(),
      ),
    );
    if (items.length) take(files.flat());
  };
  return [button(kind, label, () => input.click()), input];
}

/** Like a batch over a folder, it leaves out hidden files and Word's lock files. */
async function filesIn(entry) {
  if (/^(\.|~\$)/.test(entry.name)) return [];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, files] = [entry.createReader(), []];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return files;
    for (const inner of entries) files.push(...(await filesIn(inner)));
  }
}
