// One column against another, with a dot for each run.

import { HEIGHT, Ruler, label, onDrag, runShapes, setAttributes } from "./chart_parts.js";
import { svg } from "./elements.js";

const LEFT = 62;

/**
 * @param {import("./chart_parts.js").Sweep} sweep
 * @param {number[]} chosen the places of the columns on x and y
 * @param {number} width
 */
export function scatterChart(sweep, chosen, width) {
  const [x, y] = chosen.map((n) => sweep.dimensions[n]);
  const [right, bottom] = [width - 22, HEIGHT - 26];
  const rulers = [new Ruler(LEFT + 12, right, !!x.aside), new Ruler(bottom - 8, 14, !!y.aside)];
  const band = svg("rect", { class: "brush", rx: 3 });
  const grip = svg("rect", { class: "grip", x: LEFT, y: 0, width: width - LEFT, height: bottom });
  /** @param {number[][]} places on x and on y */
  const cover = (places) => {
    const [[left, across], [top, down]] = places.map((ends, n) => rulers[n].cover(ends));
    setAttributes(band, { x: left, width: across, y: top, height: down });
  };
  /** @type {(start: number[], end: number[]) => number[][]} */
  const between = (start, end) => rulers.map((ruler, n) => [start[n], end[n]].map(ruler.place));
  const brushes = [x, y].map(({ id }) => sweep.brushes[id]);
  if (brushes.some(Boolean))
    cover([x, y].map((axis, n) => (brushes[n] ? axis.extent(brushes[n]) : [0, 1])));
  onDrag(
    grip,
    (start, end) => cover(between(start, end)),
    (start, end) => {
      const places = end ? between(start, end) : [];
      const found = places.map(([from, to], n) => [x, y][n].brushBetween(from, to));
      setAttributes(band, { width: 0 });
      [x, y].forEach(({ id: column }, n) => {
        sweep.ask({ do: "narrow", column, brush: found.includes(null) ? null : found[n] });
      });
    },
  );
  const xTicks = x.ticks(Math.floor((right - LEFT) / 44));
  const ticks = [
    ...xTicks.flatMap(([place, text]) => {
      const at = rulers[0].pixel(place);
      const room = (right - LEFT) / xTicks.length - 2;
      return [
        svg("line", { x1: at, x2: at, y1: 6, y2: bottom }),
        label(text, { x: at, y: bottom + 14, class: "tick below" }, room),
      ];
    }),
    ...y.ticks(12).flatMap(([place, text]) => {
      const at = rulers[1].pixel(place);
      return [
        svg("line", { x1: LEFT, x2: right + 8, y1: at, y2: at }),
        label(text, { x: LEFT - 5, y: at, class: "tick" }, LEFT - 6),
      ];
    }),
  ];
  const dots = runShapes(sweep, ({ cells }) => {
    const [cx, cy] = [x, y].map((axis, n) => rulers[n].pixel(axis.place(cells[chosen[n]])));
    return svg("circle", { cx, cy, r: 4 });
  });
  const about = { role: "group", "aria-label": `${y.heading} against ${x.heading}` };
  const grid = svg("g", { class: "grid-lines" }, ...ticks);
  return svg("svg", { width, height: HEIGHT, ...about }, grid, band, grip, dots);
}
