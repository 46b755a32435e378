// From files to a table on the server.

import { call, discard, path, upload } from "../api.js";
import { button, element, field, fill } from "../dom.js";
import { filePicker } from "../picking.js";
import { Activity } from "../problems.js";
import { number } from "../words.js";

/** Goes on to the address that `next` gives for the table. */
export function dropZone(title, signal, next) {
  const zone = element("div.drop-zone");
  const activity = new Activity();
  const sheet = element("input");
  const encoding = element("input", { placeholder: "utf-8" });
  let files = [];
  const options = element(
    "details.stack",
    element("summary", "Choose a sheet or an encoding"),
    element(
      "div.pair",
      field("Sheet", sheet, "The name of the sheet, if a workbook has several."),
      field("Encoding", encoding, "For a CSV file from an older Excel, try cp1252."),
    ),
  );
  const again = Object.assign(
    button("button", "Read it again", () => take(files)),
    { hidden: true },
  );

  function take(chosen) {
    activity.run("Uploading", "That could not be read as a table.", async () => {
      files = await chosen;
      const how = { sheet: sheet.value.trim() || undefined, encoding: encoding.value.trim() || undefined };
      try {
        location.hash = next(await readTable(files, how, activity, signal));
      } catch (error) {
        again.hidden = false;
        options.open ||= error.status === 400 && files.length === 1;
        throw error;
      }
    });
  }

  fill(
    zone,
    element("p.prompt", title),
    filePicker("button.primary", "Choose files", zone, take),
    element("p.hint", "One Excel, CSV or JSON Lines file, or any number of PDFs, Word files and emails."),
  );
  return element("div.stack.close", zone, activity.node, options, again);
}

async function readTable(files, how, activity, signal) {
  if (!files.length) throw new Error("the folder has no files");
  const ids = [];
  try {
    for (const file of files) {
      activity.say(
        `Uploading ${file.name}` + (files[1] ? `, ${number(ids.length + 1)} of ${number(files.length)}` : ""),
      );
      ids.push(await upload(file, signal));
    }
    activity.say(files[1] ? "Reading the files" : "Reading the file");
    return await call("POST", "v1/tables", { body: { files: ids, ...how }, signal });
  } finally {
    discardInTurn(ids); // a table has its own copy
  }
}

async function discardInTurn(ids) {
  for (const id of ids) await discard(path`v1/files/${id}`);
}
