// The job form previews a sweep as it is typed. The script itself is not sent for that, only its name.

const preview = document.getElementById("sweep-preview");
const form = document.getElementById("job-form");

function program() {
  const script = form.elements.script.files[0]?.name ?? form.querySelector("[name=kept_script] + strong")?.textContent;
  const entry = form.elements.entry.value.trim() || script || "";
  if (/^\S+\.py$/.test(entry)) return `python ${entry}`;
  return /^\S+\.sh$/.test(entry) ? `bash ${entry}` : entry;
}

function refresh() {
  const { grid, list, list_file: file, kept_list_file: kept } = form.elements;
  if (grid.value || list.value || file.files.length || kept || preview.textContent.trim()) htmx.trigger(preview, "outdated");
}

if (preview) {
  preview.addEventListener("htmx:configRequest", ({ detail }) => detail.formData.set("program", program()));
  form.addEventListener("input", ({ target }) => target.closest("#code, #sweep") && refresh());
  addEventListener("pageshow", () => setTimeout(refresh, 200));
}
