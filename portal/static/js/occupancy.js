// The usage page's chart of each pool.
import { Charts } from "./charts.js";

// In the order of the colours, which are those of the table's bars.
const LINES = { portal: "portal", in_use: "all in use", free: "free", elsewhere: "elsewhere", offline: "offline", gpus: "GPUs" };
const DAY = 86400;
let span = [0, 1];

function clock(seconds, shape) {
  return new Date(seconds * 1000).toLocaleString([], shape);
}

// A mean holds for its whole step. With both ends drawn, one between two gaps still shows.
function stairs(times, values) {
  const step = times[1] - times[0];
  const last = values.findLastIndex((value) => value !== null);
  return times.slice(0, Math.max(last, 0) + 1).flatMap((time, index) => [[time, values[index]], [time + step - 1, values[index]]]);
}

function arrange({ times, pools }) {
  span = [times[0], 2 * times.at(-1) - times.at(-2)];
  const tick = span[1] - span[0] > 2 * DAY ? { month: "short", day: "numeric" } : { timeStyle: "short" };
  const x = {
    label: "time",
    scale: { time: true, range: () => span },
    axis: { space: 75, values: (_, ticks) => ticks.map((each) => clock(each, tick)) },
    format: (value) => (value == null ? "–" : clock(value, { dateStyle: "short", timeStyle: "short" })),
  };
  return pools.map((pool) => ({
    description: `GPUs of ${pool.pool} on ${pool.cluster} over time`,
    caption: `${pool.title} · ${pool.cluster}`,
    x,
    y: { scale: { range: (_, least, most) => [0, Math.max(4, 1.05 * most)] }, format: (value) => (value == null ? "unknown" : String(value)) },
    lines: Object.entries(LINES).map(([name, label]) => ({ label, points: stairs(times, pool[name]) })),
  }));
}

const charts = new Charts(document.getElementById("occupancy-charts"), arrange);

async function refresh() {
  let seconds = 15;
  try {
    if (document.hidden && charts.plots.size) return;
    const answer = await (await fetch(charts.url)).json();
    document.getElementById("no-occupancy").hidden = answer.pools.length > 0;
    charts.element.hidden = answer.pools.length === 0;
    charts.show(answer);
    if (answer.pools.length) seconds = Math.min(300, answer.times[1] - answer.times[0]);
  } catch (error) {
    // The table's own poll tells the reader when the portal is not answering, or has signed them out.
    console.warn(error);
  } finally {
    setTimeout(refresh, seconds * 1000);
  }
}
refresh();
