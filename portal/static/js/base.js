// What every page needs: local times, menus, confirmations, copying, and word of a lost connection.
import { announce } from "./announce.js";
import "./place.js";

function localiseTimes() {
  for (const element of document.querySelectorAll("time:not([title])")) {
    const moment = new Date(element.dateTime);
    const today = moment.toDateString() === new Date().toDateString();
    element.title = moment.toLocaleString();
    element.textContent = moment.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  }
}

// A screen reader then says a field's hint and errors with its label.
let described = 0;
function describeFields() {
  for (const control of document.querySelectorAll(".field > :is(input, select, textarea):not([hidden])")) {
    const texts = [...control.parentElement.querySelectorAll(":scope > :is(.kept, .hint, .errorlist)")];
    const ids = texts.filter((text) => getComputedStyle(text).display !== "none").map((text) => (text.id ||= `description-${++described}`));
    if (ids.length) control.setAttribute("aria-describedby", ids.join(" "));
  }
}

for (const finish of [localiseTimes, describeFields]) {
  finish();
  document.addEventListener("htmx:afterSwap", finish);
}
document.addEventListener("change", describeFields);

// An open menu would cover what the Tab key goes on to.
document.addEventListener("focusin", ({ target }) => {
  for (const menu of document.querySelectorAll(".top [popover]")) {
    if (!menu.contains(target) && target.popoverTargetElement !== menu) menu.togglePopover?.(false);
  }
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const note = document.getElementById("offline");
  if (detail.successful) note.hidden = true;
});
for (const failure of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
  document.addEventListener(failure, ({ detail }) => {
    if (detail.xhr.status === 404) return location.reload();
    const note = document.getElementById("offline");
    if (!note.hidden) return;
    note.textContent =
      detail.xhr.status === 429
        ? "Your pages have sent too many requests, so this one is not up to date. It catches up in a few seconds."
        : "The portal is not answering, so this page is not up to date. It catches up when the portal is back.";
    announce(note.textContent);
    note.hidden = false;
  });
}

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset?.copy) return;
  const source = document.getElementById(target.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    target.textContent = "Copied";
  } catch {
    // Browsers offer the clipboard only over HTTPS and on localhost.
    getSelection().selectAllChildren(source);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  announce(target.textContent);
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  else if (event.submitter && [event.target, event.submitter].some((each) => "once" in each.dataset)) lock(event);
});

// A disabled button sends no value, so a hidden field takes its place.
function lock({ target: form, submitter: { name, value } }) {
  if (name) form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value, className: "pressed" }));
  for (const control of form.elements) {
    if (control.type === "submit") control.disabled = true;
  }
}
// A page that comes back from the browser's history is as it was left.
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[data-once] button, button[form]")) button.disabled = false;
  for (const field of document.querySelectorAll("input.pressed")) field.remove();
});
