// An update replaces whole sections. The reader keeps their place: what is unfolded, scrolled and focused.

const SCROLLING = ".scrolls, .choices, .ends-in-view, pre";
const likeness = (element) => JSON.stringify(["href", "formaction", "name", "value", "class"].map((name) => element.getAttribute(name)));

// Returns a function that finds the element's successor: by its id, or by its likeness under the nearest id.
function track(element) {
  const id = element.closest("[id]")?.id;
  if (id === element.id) return () => document.getElementById(id);
  const alike = () => [...(document.getElementById(id)?.querySelectorAll(element.localName) ?? [])].filter((each) => likeness(each) === likeness(element));
  const index = alike().indexOf(element);
  return () => alike()[index];
}

function remember() {
  const unfolded = [...document.querySelectorAll("details[open][id]")].map(track);
  const scrolled = [...document.querySelectorAll(SCROLLING)]
    .filter((box) => box.scrollTop || box.scrollLeft)
    .map((box) => ({ box, find: track(box), top: box.scrollTop, left: box.scrollLeft }));
  const focused = document.activeElement;
  const findFocused = track(focused);
  const around = [];
  for (let each = focused.parentElement; each; each = each.parentElement) if (each.id) around.push(each.id);

  return () => {
    for (const find of unfolded) find()?.setAttribute("open", "");
    for (const { box, find, top, left } of scrolled) if (!box.isConnected) find()?.scrollTo({ top, left });
    if (focused.isConnected || document.activeElement !== document.body) return;
    // A control that is gone leaves the focus in its section, and never on another button.
    const successor = findFocused() ?? around.map((id) => document.getElementById(id)).find(Boolean);
    if (successor?.tabIndex < 0) successor.tabIndex = -1;
    successor?.focus({ preventScroll: true });
  };
}

let restore;
document.addEventListener("htmx:beforeSwap", ({ detail }) => detail.shouldSwap && (restore = remember()));
document.addEventListener("htmx:afterSwap", () => {
  restore?.();
  restore = undefined;
});
