// GPU-hours as stacked bars. The page's tables hold the same figures.
import { AXIS, colour, describe, offerKeys } from "./charts.js";

const HEIGHT = 220;
const COLOURS = ["--blue", "--amber", "--green", "--violet", "--red", "--edge"];
const amount = (value) => value.toLocaleString([], value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: value < 1000 ? 1 : 0 });

function draw(figure, { steps, step_seconds: seconds }, layers) {
  const time = (text) => Date.parse(text) / 1000;
  // The first step may be cut short by the range, and its bar is as wide as the others.
  const origin = steps.length > 1 ? time(steps[1].since) - seconds : time(steps[0].since);
  const middles = steps.map((_, index) => origin + (index + 0.5) * seconds);
  const day = { month: "short", day: "numeric" };
  const hour = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const named = (moment, shape) => new Date(moment * 1000).toLocaleString([], { timeZone: "UTC", ...shape });
  const tick = (moment, apart) =>
    named(moment, apart >= 28 * 86400 ? { year: "numeric", month: "short" } : moment % 86400 ? hour : day);

  // Each layer is a bar from the top of the one below.
  const floors = [steps.map(() => 0)];
  for (const { values } of layers) floors.push(floors.at(-1).map((floor, index) => floor + values[index]));
  const options = {
    width: figure.clientWidth,
    height: HEIGHT,
    tzDate: (moment) => uPlot.tzDate(new Date(moment * 1000), "Etc/UTC"),
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { range: () => [origin, origin + steps.length * seconds] },
      y: { range: () => [0, 1.05 * Math.max(...floors.at(-1)) || 1] },
    },
    axes: [
      { ...AXIS, size: 26, space: 80, grid: { show: false }, values: (_, ticks, __, ___, apart) => ticks.map((each) => tick(each, apart)) },
      { ...AXIS, size: 58, values: (_, ticks) => ticks.map(amount) },
    ],
    hooks: { draw: [(plot) => plot.cursor.idx == null && plot.setLegend({ idx: null })] },
    series: [
      { label: "From", value: (_, __, ___, index) => named(time(steps[index ?? 0].since), seconds < 86400 ? { ...day, ...hour } : day) + (index == null ? " on" : "") },
      ...layers.map(({ label, values, fill }, layer) => ({
        label,
        fill,
        stroke: fill,
        width: 0,
        points: { show: false },
        paths: uPlot.paths.bars({ size: [0.85, 60], disp: { y0: { unit: 1, values: () => floors[layer] }, y1: { unit: 1, values: () => floors[layer + 1] } } }),
        value: (_, __, ___, index) => amount(index == null ? values.reduce((sum, each) => sum + each) : values[index]),
      })),
    ],
  };
  const plot = new uPlot(options, [middles, ...floors.slice(1)], figure);
  describe(plot, `Stacked bars of ${layers.map(({ label }) => label).join("; ")}. The tables below have the figures.`);
  offerKeys(figure, plot);
  new ResizeObserver(() => plot.setSize({ width: figure.clientWidth, height: HEIGHT })).observe(figure);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    plot.redraw();
    figure.querySelectorAll(".u-series:not(:first-child) .u-marker").forEach(({ style }, layer) => (style.background = style.borderColor = layers[layer].fill()));
  });
}

const source = document.getElementById("history");
if (source) {
  const history = JSON.parse(source.textContent);
  const part = (label, fill, pick) => ({ label, fill, values: history.steps.map((step) => Math.max(0, pick(step) ?? 0)) });
  const parts = [
    part("Useful, measured", colour("--blue"), (step) => step.useful_gpu_hours - step.unmeasured_gpu_hours),
    part("Useful, idle unknown", colour("--blue", "70"), (step) => step.unmeasured_gpu_hours),
    part("Idle", colour("--amber"), (step) => step.idle_gpu_hours),
    part("Lost", colour("--red"), (step) => step.lost_gpu_hours),
  ];
  draw(document.getElementById("parts"), history, parts.filter(({ values }) => values.some((value) => value > 1e-6)));
  const lines = history.lines.map(({ label, gpu_hours }, index) => ({ label, values: gpu_hours, fill: colour(COLOURS[index]) }));
  draw(document.getElementById("lines"), history, lines);
}

// A group is first shown by member.
document.getElementById("group")?.addEventListener("change", ({ target }) => {
  if (target.value) document.getElementById("by").value = "user";
});
