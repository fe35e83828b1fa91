// Line charts that keep their size, follow the colour scheme, and show their latest values.

const HEIGHT = 180;
const COLOURS = ["--blue", "--amber", "--green", "--violet", "--red", "--faint"];
const DASHES = [[], [6, 4], [2, 3]];
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);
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
      for (const { target } of entries) this.plots.get(target.dataset.key)?.setSize({ width: target.clientWidth, height: this.height });
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.plots.forEach((plot) => plot.redraw()));
  }

  show(answer) {
    const charts = this.arrange(answer).map((chart) => ({ ...chart, key: JSON.stringify([chart.description, ...chart.lines.map((line) => line.label)]) }));
    if (!charts.length) return;
    if (charts.length !== this.plots.size || !charts.every(({ key }) => this.plots.has(key))) this.build(charts);
    for (const { key, lines } of charts) {
      this.plots.get(key).setData(uPlot.join(lines.map(({ points }) => [points.map((point) => point[0]), points.map((point) => point[1])])));
    }
  }

  build(charts) {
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
    figures.forEach((figure, index) => {
      this.plots.set(figure.dataset.key, new uPlot(options(charts[index], figure.clientWidth, this.height), [], figure));
      this.resizes.observe(figure);
    });
  }
}

// With the pointer elsewhere, each line shows its latest value. The lines need not share their last point.
function latest(plot, line) {
  return plot.data[line].findLast((value) => value !== undefined);
}

function options({ x, y = {}, lines }, width, height) {
  const axis = { stroke: colour("--faint"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
  const shown = (format) => (plot, value, line, index) => format(index == null && plot.data[line] ? latest(plot, line) : value);
  return {
    width,
    height,
    scales: { x: { time: false, range: (_, least, most) => (least === most ? [least - 1, most + 1] : [least, most]), ...x.scale }, y: y.scale ?? {} },
    axes: [
      { ...axis, size: 24, ...x.axis },
      { ...axis, size: 54, values: (_, ticks) => ticks.map((tick) => (tick == null ? "" : brief(tick))) },
    ],
    legend: { markers: { dash: (plot, index) => (plot.series[index].dash?.length ? "dashed" : "solid") } },
    hooks: { draw: [(plot) => plot.cursor.idx == null && plot.setLegend({ idx: null })] },
    series: [
      { label: x.label, value: shown(x.format) },
      ...lines.map(({ label }, index) => ({
        label,
        width: 2,
        stroke: colour(COLOURS[index % COLOURS.length]),
        dash: DASHES[Math.floor(index / COLOURS.length) % DASHES.length],
        value: shown(y.format ?? brief),
      })),
    ],
  };
}
