// The poller says how long the log, the metrics and the telemetry are. Each is fetched when it has grown.
import { Charts } from "./charts.js";
import { metrics, telemetry } from "./job-charts.js";
import { Log } from "./log.js";

function follow(measure, view) {
  let shown = "0";
  let busy = false;
  async function catchUp() {
    const wanted = document.getElementById("poller").dataset[measure];
    if (busy || wanted === shown) return;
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
  document.addEventListener("htmx:afterSettle", catchUp);
  catchUp();
}

follow("logSize", new Log(document.getElementById("log"), document.getElementById("log-cut")));
follow("points", new Charts(document.getElementById("charts"), metrics));
const gauges = document.getElementById("gauges");
if (gauges) follow("readings", new Charts(gauges, telemetry));
