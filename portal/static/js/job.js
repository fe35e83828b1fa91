// The poller says how long the log, the metrics and the telemetry are. A poll says how much of each the page has, and
// its answer brings what has grown. The page itself comes with all there was. What neither has brought is fetched.
import { Charts } from "./charts.js";
import { metrics, telemetry } from "./job-charts.js";
import { Log } from "./log.js";

function follow(measure, view) {
  let shown = "0";
  let busy = false;
  let told = shown;
  function tell({ detail }) {
    if (detail.elt.id !== "poller") return;
    told = busy ? null : shown;
    if (busy) return;
    detail.parameters[measure] = shown;
    if ("offset" in view) detail.parameters.offset = view.offset;
  }
  async function catchUp() {
    const wanted = document.getElementById("poller").dataset[measure];
    if (busy || wanted === shown) return;
    const news = document.getElementById(`news-${measure}`);
    if (news && told === shown) {
      shown = wanted;
      return view.show(JSON.parse(news.textContent));
    }
    busy = true;
    try {
      const response = await fetch(view.url);
      view.show(await response.json());
      shown = wanted;
    } catch {
      await new Promise((resume) => setTimeout(resume, 2000));
    }
    busy = false;
    catchUp();
  }
  document.addEventListener("htmx:configRequest", tell);
  document.addEventListener("htmx:afterSettle", catchUp);
  catchUp();
}

follow("logSize", new Log(document.getElementById("log"), document.getElementById("log-cut")));
follow("points", new Charts(document.getElementById("charts"), metrics));
const gauges = document.getElementById("gauges");
if (gauges) follow("readings", new Charts(gauges, telemetry));

// A crowded portal names the seconds to wait, and a proxy may name hours. The poller's timer skips beats meanwhile.
let notBefore = 0;
document.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
  if (detail.elt.id !== "poller") return;
  notBefore = performance.now() + 1000 * (Math.min(10, detail.xhr.getResponseHeader("Retry-After")) - 0.5);
});
document.addEventListener("htmx:confirm", (event) => {
  if (event.detail.elt.id === "poller" && performance.now() < notBefore) event.preventDefault();
});
