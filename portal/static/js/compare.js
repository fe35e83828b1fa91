// The poller names the jobs to overlay. Their lines are fetched when those have changed or grown.
import { Charts } from "./charts.js";
import { progress } from "./job-charts.js";

const logarithmic = document.getElementById("logarithmic");

// Jobs that count steps cannot share an axis with those that count epochs.
function overlay({ metric, lines }) {
  const drawn = ([x, y]) => [x, logarithmic.checked && y <= 0 ? null : y];
  return [...new Set(lines.map((line) => line.axis))].map((axis) => ({
    description: `${metric} by ${axis}${logarithmic.checked ? ", logarithmic" : ""}`,
    x: progress(axis),
    y: logarithmic.checked ? { scale: { distr: 3 } } : {},
    lines: lines.filter((line) => line.axis === axis).map(({ label, points }) => ({ label, points: points.map(drawn) })),
  }));
}

const charts = new Charts(document.getElementById("charts"), overlay);
let answer;
let shown;
let busy = false;

async function catchUp() {
  const { chart, version } = document.getElementById("poller").dataset;
  const wanted = `${new URLSearchParams(chart).get("metric")} ${version}`;
  if (busy || !chart || wanted === shown) return;
  busy = true;
  try {
    const response = await fetch(chart);
    if (response.status === 404) return location.reload();
    answer = await response.json();
    charts.show(answer);
    shown = wanted;
  } catch {
    await new Promise((resume) => setTimeout(resume, 2000));
  }
  busy = false;
  catchUp();
}

logarithmic.addEventListener("change", () => answer && charts.show(answer));
document.addEventListener("htmx:afterSettle", catchUp);
catchUp();
