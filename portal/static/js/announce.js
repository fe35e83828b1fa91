// One live region for the page. A region that an update replaces is not heard, and one around a section says too much.

export function announce(text) {
  const line = Object.assign(document.createElement("p"), { textContent: text });
  document.getElementById("announcements").append(line);
  setTimeout(() => line.remove(), 10_000);
}

// An element with data-news is read out when an update brings it: the attribute's text, or else its own.
const news = () => new Set([...document.querySelectorAll("[data-news]")].map((each) => (each.dataset.news || each.textContent).trim()));

let known = news();
document.addEventListener("htmx:afterSwap", () => {
  const [before, now] = [known, news()];
  known = now;
  const fresh = [...now].filter((text) => !before.has(text));
  if (fresh.length) announce(fresh.join(" "));
});
