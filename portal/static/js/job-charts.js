// What a job's page charts.
import { brief } from "./charts.js";

const steps = (powers) => powers.flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
const WHOLE = steps([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
const PARTS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5];

// An x axis of epochs or steps.
export function progress(label) {
  const increments = (plot) => (plot.data[0].every(Number.isInteger) ? WHOLE : [...PARTS, ...WHOLE]);
  const format = (value) => (value == null ? "–" : String(Number(value.toFixed(2))));
  return { label, axis: { incrs: increments }, format };
}

// One chart for each metric, shared with its validation twin.
export function metrics({ series, axes }) {
  const groups = new Map();
  for (const [label, points] of series) {
    const key = `${axes[label]} ${label.replace(/^(val|valid|eval)_/, "")}`;
    groups.set(key, [...(groups.get(key) ?? []), { label, points }]);
  }
  return [...groups.values()].map((lines) => ({
    description: `${lines.map((line) => line.label).join(" and ")} by ${axes[lines[0].label]}`,
    x: progress(axes[lines[0].label]),
    lines,
  }));
}

function clock(seconds, span) {
  const shape = span > 86400 ? { month: "short", day: "numeric", hour: "numeric" } : { timeStyle: span > 600 ? "short" : "medium" };
  return new Date(seconds * 1000).toLocaleString([], shape);
}

// All share one span of time, so that what happened together lines up.
let span = [0, 1];

export function telemetry({ charts }) {
  const ends = charts.flatMap(({ lines }) => lines.flatMap(([, points]) => [points[0][0], points.at(-1)[0]]));
  span = [Math.min(...ends) - 1, Math.max(...ends) + 1];
  const x = {
    label: "time",
    scale: { time: true, range: () => span },
    axis: { space: 100, values: (_, ticks) => ticks.map((tick) => clock(tick, span[1] - span[0])) },
    format: (value) => (value == null ? "–" : clock(value, 0)),
  };
  return charts.map(({ title, unit, lines }) => ({
    description: `${title} over time`,
    caption: `${title} (${unit})`,
    x,
    y: {
      scale: { range: (_, least, most) => [0, unit === "%" ? 100 : 1.1 * most || 1] },
      format: (value) => (value === null ? "unknown" : brief(value)),
    },
    lines: lines.map(([label, points]) => ({ label, points })),
  }));
}
