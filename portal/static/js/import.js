// Fill the job form in place from a submit file's report, so that chosen files stay chosen.

const card = document.getElementById("import");
const chooser = document.getElementById("import-file");
const report = document.getElementById("import-report");
const form = document.getElementById("job-form");
// Servers limit an address's length. A longer value is entered once the options are back.
const LONGEST_PARAMETER = 300;

const controls = (name, within = form) => [...within.querySelectorAll(`[name="${name}"]`)];

function enter(name, value) {
  const wanted = [value].flat().map(String);
  let entered = false;
  for (const control of controls(name)) {
    if (control.type === "checkbox") {
      control.checked = value === true || wanted.includes(control.value);
      entered ||= control.checked;
    } else if (!control.options || [...control.options].some((option) => option.value === wanted[0])) {
      control.value = wanted[0];
      entered = true;
    }
    control.closest("details")?.setAttribute("open", "");
  }
  return entered;
}

async function loadOptions(fields) {
  const [cluster] = controls("cluster");
  const options = document.getElementById("options");
  const values = {};
  if (cluster.value === fields.cluster) {
    const data = new FormData(form);
    for (const name of data.keys()) if (controls(name, options).length) values[name] = data.getAll(name);
    if (fields.pools) delete values.job_length;
  }
  const wanted = Object.entries({ ...values, ...fields });
  const short = wanted.filter(([name, value]) => name !== "arguments" && String(value).length <= LONGEST_PARAMETER);
  const query = new URLSearchParams(short.flatMap(([name, value]) => [value].flat().map((one) => [name, one])));
  const before = options.firstElementChild;
  await htmx.ajax("GET", `${cluster.getAttribute("hx-get")}?${query}`, { source: options, target: options });
  if (before?.isConnected) throw new Error("The options were not replaced.");
  for (const [name, value] of wanted) if (!short.some(([sent]) => sent === name)) enter(name, value);
}

function warn(text) {
  report.prepend(Object.assign(document.createElement("p"), { className: "note warning", textContent: text }));
}

report.addEventListener("htmx:afterSettle", async ({ target }) => {
  const filled = target === report && report.querySelector("[data-fields]");
  if (!filled) return;
  const fields = JSON.parse(filled.dataset.fields);
  try {
    await loadOptions(fields);
  } catch {
    report.replaceChildren();
    return warn("The portal did not answer, so the form is as it was. Choose the file again.");
  }
  const missed = Object.entries(fields).filter(([name, value]) => !enter(name, value));
  if (missed.length) warn(`The form has no place for ${missed.map(([name, value]) => `${name} “${value}”`).join(", ")}.`);
  form.dispatchEvent(new Event("input")); // which refreshes the preview
});

// Otherwise choosing the same file again, after an edit, would be no change.
card.addEventListener("htmx:afterRequest", ({ target }) => target === card && (chooser.value = ""));

// A drop on the job form counts too, unless it is meant for one of that form's own file fields.
const isForUs = (event) =>
  event.dataTransfer.types.includes("Files") &&
  !event.defaultPrevented &&
  !event.target.closest("#job-form input[type=file]");

for (const area of [card, form]) {
  area.addEventListener("dragover", (event) => {
    if (card.classList.toggle("receiving", isForUs(event))) event.preventDefault();
  });
  area.addEventListener("dragleave", () => card.classList.remove("receiving"));
  area.addEventListener("drop", (event) => {
    card.classList.remove("receiving");
    if (!isForUs(event)) return;
    event.preventDefault();
    card.scrollIntoView({ block: "nearest" });
    if (event.dataTransfer.files.length !== 1 || event.dataTransfer.items[0].webkitGetAsEntry()?.isDirectory) {
      report.replaceChildren();
      return warn("Drop one submit file here. Your code goes in the form below.");
    }
    chooser.files = event.dataTransfer.files;
    chooser.dispatchEvent(new Event("change", { bubbles: true }));
  });
}
