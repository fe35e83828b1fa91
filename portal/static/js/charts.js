// One chart for each metric, shared with its validation twin.

const HEIGHT = 180;
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);
const brief = (value) => (value == null ? "–" : String(Number(value.toPrecision(4))));

export class Charts {
  plots = new Map();

  constructor(element) {
    this.element = element;
    this.url = element.dataset.url;
    this.resizes = new ResizeObserver((entries) => {
      for (const { target } of entries) this.plots.get(target.dataset.names)?.setSize({ width: target.clientWidth, height: HEIGHT });
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.plots.forEach((plot) => plot.redraw()));
  }

  show({ series }) {
    const groups = new Map();
    for (const [name, points] of series) {
      const base = name.replace(/^val_/, "");
      groups.set(base, [...(groups.get(base) ?? []), { name, points }]);
    }
    const charts = [...groups.values()].map((lines) => ({
      names: JSON.stringify(lines.map((line) => line.name)),
      data: uPlot.join(lines.map(({ points }) => [points.map((point) => point[0]), points.map((point) => point[1])])),
    }));
    if (charts.length !== this.plots.size || !charts.every(({ names }) => this.plots.has(names))) this.build(charts);
    for (const { names, data } of charts) this.plots.get(names).setData(data);
  }

  build(charts) {
    this.plots.forEach((plot) => plot.destroy());
    this.plots.clear();
    this.resizes.disconnect();
    const figures = charts.map(({ names }) => {
      const figure = document.createElement("figure");
      figure.dataset.names = names;
      figure.ariaLabel = `${JSON.parse(names).join(" and ")} by epoch`;
      return figure;
    });
    this.element.replaceChildren(...figures);
    for (const figure of figures) {
      this.plots.set(figure.dataset.names, new uPlot(options(JSON.parse(figure.dataset.names), figure.clientWidth), [], figure));
      this.resizes.observe(figure);
    }
  }
}

function showLatest(plot) {
  if (plot.cursor.idx == null && plot.data[0]?.length) plot.setLegend({ idx: plot.data[0].length - 1 });
}

function options(names, width) {
  const axis = { stroke: colour("--faint"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
  const wholeSteps = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
  return {
    width,
    height: HEIGHT,
    scales: { x: { time: false, range: (_, least, most) => (least === most ? [least - 1, most + 1] : [least, most]) } },
    axes: [
      { ...axis, size: 24, incrs: wholeSteps },
      { ...axis, size: 54, values: (_, ticks) => ticks.map(brief) },
    ],
    // With the pointer elsewhere, the legend shows the latest epoch.
    hooks: { draw: [showLatest], setCursor: [showLatest] },
    series: [
      { label: "epoch" },
      ...names.map((label) => ({
        label,
        width: 2,
        stroke: colour(label.startsWith("val_") ? "--amber" : "--blue"),
        value: (_, value) => brief(value),
      })),
    ],
  };
}
