// Line charts that keep their size, follow the colour scheme, and show their latest values.
import { announce } from "./announce.js";

const HEIGHT = 180;
const COLOURS = ["--blue", "--amber", "--green", "--violet", "--red", "--faint"];
const DASHES = { solid: [], dashed: [7, 4], dotted: [2, 3] };
// Neighbours differ in more than colour, and a colour comes round again with another dash.
const dash = (index) => Object.keys(DASHES)[(index + Math.floor(index / COLOURS.length)) % 3];
const scheme = matchMedia("(prefers-color-scheme: dark)");
// Looked up once for each scheme, since a look restyles the page.
const palette = new Map();
export const colour = (name, opacity = "") => () => {
  const key = `${scheme.matches} ${name}`;
  if (!palette.has(key)) palette.set(key, getComputedStyle(document.documentElement).getPropertyValue(name).trim());
  return palette.get(key) + opacity;
};
export const AXIS = { stroke: colour("--faint"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
export const brief = (value) => (value == null ? "–" : String(Number(value.toPrecision(4))));

// A chart is { description, caption, x, y, lines }, and a line { label, points }. x and y are uPlot's options.
export class Charts {
  plots = new Map();

  constructor(element, arrange) {
    this.element = element;
    this.url = element.dataset.url;
    this.arrange = arrange;
    this.height = Number(element.dataset.height ?? HEIGHT);
    this.resizes = new ResizeObserver((entries) => {
      const resized = entries.map(({ target }) => [this.plots.get(target.dataset.key), target.clientWidth]);
      for (const [plot, width] of resized) if (plot && plot.width !== width) plot.setSize({ width, height: this.height });
    });
    scheme.addEventListener("change", () => this.plots.forEach((plot) => plot.redraw()));
  }

  show(answer) {
    const charts = this.arrange(answer).map((chart) => ({ ...chart, key: JSON.stringify([chart.description, ...chart.lines.map((line) => line.label)]) }));
    if (!charts.length) return;
    if (charts.length !== this.plots.size || !charts.every(({ key }) => this.plots.has(key))) this.build(charts);
    for (const { key, lines, y } of charts) {
      const plot = this.plots.get(key);
      describe(plot, lines.map((line) => course(line, y?.format ?? brief)).join(" "));
      plot.setData(uPlot.join(lines.map(({ points }) => [points.map((point) => point[0]), points.map((point) => point[1])])));
    }
  }

  build(charts) {
    const focused = [...this.element.children].indexOf(document.activeElement);
    this.plots.forEach((plot) => plot.destroy());
    this.plots.clear();
    this.resizes.disconnect();
    const figures = charts.map(({ key, description, caption }) => {
      const figure = document.createElement("figure");
      figure.dataset.key = key;
      figure.ariaLabel = description;
      if (caption) figure.append(Object.assign(document.createElement("figcaption"), { textContent: caption }));
      return figure;
    });
    this.element.replaceChildren(...figures);
    const widths = figures.map((figure) => figure.clientWidth); // read between insertions, each would lay the page out anew
    figures.forEach((figure, index) => {
      const plot = new uPlot(options(charts[index], widths[index], this.height), [], figure);
      this.plots.set(figure.dataset.key, plot);
      offerKeys(figure, plot);
      this.resizes.observe(figure);
    });
    figures[Math.min(focused, figures.length - 1)]?.focus({ preventScroll: true });
  }
}

export function describe(plot, text) {
  plot.ctx.canvas.setAttribute("role", "img");
  plot.ctx.canvas.setAttribute("aria-label", text);
}

function course({ label, points }, format) {
  const values = points.map((point) => point[1]).filter((value) => value != null);
  if (!values.length) return `${label} has no values.`;
  const [least, most] = [Math.min, Math.max].map((pick) => format(values.reduce((one, other) => pick(one, other))));
  return `${label} goes from ${format(values[0])} to ${format(values.at(-1))}, with a low of ${least} and a high of ${most}.`;
}

// The arrow keys, Home and End do what the pointer does: the legend shows the values at one point.
export function offerKeys(figure, plot) {
  figure.tabIndex = 0;
  figure.addEventListener("blur", () => plot.setCursor({ left: -10, top: -10 }));
  figure.addEventListener("keydown", (event) => {
    const last = plot.data[0].length - 1;
    const at = plot.cursor.idx ?? last;
    const index = { ArrowLeft: Math.max(at - 1, 0), ArrowRight: Math.min(at + 1, last), Home: 0, End: last }[event.key];
    if (index === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    plot.setCursor({ left: plot.valToPos(plot.data[0][index], "x"), top: 0 });
    if (!event.repeat) announce([...figure.querySelectorAll(".u-series")].map((row) => [...row.cells].map((cell) => cell.textContent).join(" ")).join(", "));
  });
}

// With the pointer elsewhere, each line shows its latest value. The lines need not share their last point.
function latest(plot, line) {
  return plot.data[line].findLast((value) => value !== undefined);
}

function options({ x, y = {}, lines }, width, height) {
  const shown = (format) => (plot, value, line, index) => format(index == null && plot.data[line] ? latest(plot, line) : value);
  return {
    width,
    height,
    scales: { x: { time: false, range: (_, least, most) => (least === most ? [least - 1, most + 1] : [least, most]), ...x.scale }, y: y.scale ?? {} },
    axes: [
      { ...AXIS, size: 24, ...x.axis },
      { ...AXIS, size: 54, values: (_, ticks) => ticks.map((tick) => (tick == null ? "" : brief(tick))) },
    ],
    legend: { markers: { dash: (_, series) => dash(series - 1), stroke: (_, series) => `var(${COLOURS[(series - 1) % COLOURS.length]})` } },
    hooks: { draw: [(plot) => plot.cursor.idx == null && plot.setLegend({ idx: null })] },
    series: [
      { label: x.label, value: shown(x.format) },
      ...lines.map(({ label }, index) => ({
        label,
        width: 2,
        stroke: colour(COLOURS[index % COLOURS.length]),
        dash: DASHES[dash(index)].map((length) => length * devicePixelRatio),
        value: shown(y.format ?? brief),
      })),
    ],
  };
}
