// Parallel coordinates: an axis for each column, and a line for each run.

import { HEIGHT, Ruler, label, onDrag, runShapes, setAttributes } from "./chart_parts.js";
import { svg } from "./elements.js";

/** @typedef {import("./chart_parts.js").Sweep} Sweep */
/** @typedef {import("./dimension.js").Dimension} Dimension */

const NARROWEST_GAP = 84;
const INDENT = 24; // for the first labels
const GRIP = 22; // the width in which an axis can be brushed

/**
 * Draws the chart. Settings come first, and the metric that leads the table comes last.
 * @param {Sweep} sweep
 * @param {number} room
 */
export function parallelChart(sweep, room) {
  const { dimensions } = sweep;
  const isMetric = (/** @type {number} */ n) => dimensions[n].kind === "metric";
  const places = [...dimensions.keys()];
  const order = [...places.filter((n) => !isMetric(n)), ...places.filter(isMetric).reverse()];
  const gap = Math.max(NARROWEST_GAP, Math.floor((room - INDENT) / order.length));
  const ruler = new Ruler(
    HEIGHT - 14,
    34,
    dimensions.some(({ aside }) => aside),
  );
  const across = (/** @type {number} */ n) => INDENT + (n + 0.5) * gap;
  const lines = runShapes(sweep, ({ cells }) => {
    const points = order.map((own, n) => [
      across(n),
      ruler.pixel(dimensions[own].place(cells[own])),
    ]);
    if (points.length === 1) points.push([points[0][0] + GRIP, points[0][1]]);
    return svg("polyline", {
      points: points
        .flat()
        .map((at) => at.toFixed(1))
        .join(" "),
    });
  });
  const axes = order.map((own, n) => axis(sweep, dimensions[own], across(n), ruler, gap));
  const size = { width: INDENT + gap * order.length, height: HEIGHT };
  return svg(
    "svg",
    { ...size, role: "group", "aria-label": "Parallel coordinates" },
    lines,
    ...axes,
  );
}

/**
 * @param {Sweep} sweep
 * @param {Dimension} dimension
 * @param {number} x
 * @param {Ruler} ruler
 * @param {number} gap
 */
function axis({ brushes, ask }, dimension, x, ruler, gap) {
  const [column] = dimension.column;
  const band = svg("rect", { class: "brush", x: x - GRIP / 2, width: GRIP, rx: 3 });
  const grip = svg("rect", {
    class: "grip",
    x: x - GRIP / 2,
    width: GRIP,
    y: 24,
    height: HEIGHT - 28,
  });
  /** @type {import("./run_list.js").Brush | null} */
  let brush = brushes[column] ?? null;
  /** @param {number[]} [places] */
  const cover = (places) => {
    const [y, height] = places ? ruler.cover(places) : [0, 0];
    setAttributes(band, { y, height });
  };
  /** @param {import("./run_list.js").Brush | null} chosen */
  const choose = (chosen) => {
    brush = chosen;
    cover(brush ? dimension.extent(brush) : undefined);
    ask({ do: "narrow", column, brush });
  };
  cover(brush ? dimension.extent(brush) : undefined);
  onDrag(
    grip,
    (start, end) => cover([start[1], end[1]].map(ruler.place)),
    (start, end) =>
      choose(end && dimension.brushBetween(ruler.place(start[1]), ruler.place(end[1]))),
  );
  const said = `Brush ${dimension.name}${brush ? `: ${dimension.describe(brush)}` : ""}`;
  const made = svg(
    "g",
    { class: "axis", tabindex: 0, role: "group", "aria-label": said, "data-column": column },
    svg("line", { x1: x, x2: x, y1: ruler.pixel(0), y2: ruler.pixel(1) }),
    band,
    label(dimension.name, { x, y: 8, class: "heading" }, gap - 8),
    label(dimension.isLog ? "log" : "", { x, y: 21, class: "below" }, gap),
    ...dimension.ticks(12).flatMap(([place, text]) => {
      const y = ruler.pixel(place);
      const tick = svg("line", { x1: x - 3, x2: x + 3, y1: y, y2: y });
      return [tick, label(text, { x: x - 6, y, class: "tick" }, Math.min(gap, x) - 14)];
    }),
    grip,
  );
  made.onkeydown = (event) => {
    const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (step) choose(moved(dimension, brush, step, event.shiftKey));
    else if (["Escape", "Delete", "Backspace"].includes(event.key)) choose(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  return made;
}

/**
 * Returns the brush with one of its ends moved to the next value.
 * @param {Dimension} dimension
 * @param {import("./run_list.js").Brush | null} brush
 * @param {number} step
 * @param {boolean} isUpper
 */
function moved(dimension, brush, step, isUpper) {
  const [{ stops }, [low, high]] = [dimension, brush ? dimension.extent(brush) : [0, 1]];
  let first = Math.max(
    0,
    stops.findIndex((place) => place >= low),
  );
  let last = Math.max(
    first,
    stops.findLastIndex((place) => place <= high),
  );
  if (isUpper) last = Math.min(Math.max(last + step, first), stops.length - 1);
  else first = Math.min(Math.max(first + step, 0), last);
  return first || last < stops.length - 1
    ? dimension.brushBetween(stops[first], stops[last])
    : null;
}
