// The form on the Datasets page.

import { announce } from "./announce.js";
import { member } from "./folder.js";
import { upload } from "./uploader.js";

const form = document.getElementById("add-dataset");
const part = (id) => document.getElementById(id);
const [chooser, folderChooser, unpack] = ["dataset-file", "dataset-folder", "dataset-unpack"].map(part);
const stop = part("uploading").querySelector("button");
const archives = new RegExp(form.dataset.archives, "i");
let folder; // the tar that stands for a chosen folder
let stopper;
let told; // the stage of the upload that was last read out

function size(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 4);
  return `${Number((count / 1024 ** power).toFixed(1))} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

function arrange() {
  for (const fields of form.querySelectorAll("[data-kind]")) {
    fields.hidden = fields.disabled = fields.dataset.kind !== form.elements.kind.value;
  }
  part("on-nodes").hidden = part("dataset-cluster").selectedOptions[0]?.dataset.scheduler !== "htcondor";
  const [file] = chooser.files;
  part("unpacking").hidden = !file || Boolean(folder) || !archives.test(file.name);
}
form.addEventListener("change", arrange);
addEventListener("pageshow", arrange);
arrange();

// An unfinished upload may have a name of its own, which nobody should have to remember.
function recognise() {
  const [file] = chooser.files;
  const rows = [...document.querySelectorAll("[data-unfinished]")].map((row) => row.dataset);
  const same = rows.find((row) => row.source === file?.name.normalize() && Number(row.size) === file.size);
  if (!same) return;
  part("dataset-name").value ||= same.unfinished;
  unpack.checked = same.unpack === "true";
}

chooser.addEventListener("change", () => {
  folder = undefined;
  recognise();
});
part("choose-data-folder").addEventListener("click", () => folderChooser.click());
folderChooser.addEventListener("change", () => {
  // In one order, and without what Finder rewrites at a glance, the same folder gives the same bytes again.
  const files = [...folderChooser.files].filter((file) => file.name !== ".DS_Store");
  files.sort((one, other) => (one.webkitRelativePath < other.webkitRelativePath ? -1 : 1));
  if (!files.length) return complain("That folder has no files.");
  folder = new File([...files.flatMap(member), new Uint8Array(1024)], `${files[0].webkitRelativePath.split("/")[0]}.tar`);
  const transfer = new DataTransfer();
  transfer.items.add(folder);
  chooser.files = transfer.files;
  folderChooser.value = "";
  recognise();
});

function complain(text) {
  Object.assign(part("problem"), { textContent: text, hidden: !text });
}

function show(file, doing, done) {
  const amounts = `${size(done)} of ${size(file.size)}`;
  Object.assign(form.querySelector("progress"), { max: file.size, value: done });
  const text = {
    comparing: `Comparing with what is already here: ${amounts}.`,
    sending: `Uploading: ${amounts}.`,
    waiting: `The portal is not answering. The upload goes on by itself from ${amounts}.`,
  }[doing];
  part("uploaded").textContent = text;
  const stage = `${doing} ${Math.floor((4 * done) / file.size)}`;
  if (stage !== told) announce(text);
  told = stage;
}

form.addEventListener("submit", async (event) => {
  if (form.elements.kind.value !== "upload") return;
  event.preventDefault();
  const file = folder ?? chooser.files[0];
  const fields = new FormData(form);
  fields.set("filename", file.name);
  fields.set("size", file.size);
  if (!part("unpacking").hidden) fields.set("unpack", unpack.checked);
  stopper = new AbortController();
  complain("");
  show(file, "sending", 0);
  [part("entries").disabled, part("uploading").hidden] = [true, false];
  stop.focus();
  try {
    const report = (doing, done) => show(file, doing, done);
    await upload(form.dataset.uploads, file, fields, { token: fields.get("csrfmiddlewaretoken"), signal: stopper.signal, report });
    folder = undefined;
    chooser.value = part("dataset-name").value = part("dataset-place").value = "";
  } catch (error) {
    if (!stopper.signal.aborted) complain(error.message);
  }
  const hadFocus = document.activeElement === stop;
  [part("entries").disabled, part("uploading").hidden] = [false, true];
  arrange();
  if (hadFocus) chooser.focus();
  document.body.dispatchEvent(new Event("datasets-changed"));
});

stop.addEventListener("click", () => stopper.abort());
