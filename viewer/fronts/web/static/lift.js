// Dims a panel's lines, and draws those of some runs over them.

import { across, down } from "./axes.js";
import { place } from "./placing.js";

const DIMMING = 0.78;
const OVERHANG = 3; // as in drawing/strokes.py

/**
 * @param {HTMLCanvasElement} canvas
 * @param {import("./values.js").Line[]} lines none clears it
 * @param {import("./axes.js").Axes | undefined} axes
 * @param {number} magnified CSS pixels in a logical one
 */
export function drawLifted(canvas, lines, axes, magnified) {
  canvas.hidden = !(lines.length && axes);
  const pen = canvas.hidden ? null : canvas.getContext("2d");
  if (!(pen && axes)) {
    canvas.width = canvas.height = 0;
    return;
  }
  const [left, top] = axes[0].map((at) => at - OVERHANG);
  const [, , width, height] = axes[0].map((side) => side + 2 * OVERHANG);
  const scale = magnified * devicePixelRatio;
  place(canvas, [left, top, width, height], magnified);
  Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale) });
  pen.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
  pen.globalAlpha = DIMMING;
  pen.fillStyle = getComputedStyle(canvas).getPropertyValue("--card");
  pen.fillRect(left, top, width, height);
  Object.assign(pen, { globalAlpha: 1, lineWidth: 2, lineJoin: "round", lineCap: "round" });
  for (const line of lines) {
    const [{ xs }, column] = [line, line.has("smooth") ? "smooth" : "value"];
    pen.beginPath();
    for (let row = 0, isJoined = false; row < line.length; row++) {
      const value = line.get(column, row);
      const [x, y] = [across(axes, xs[row]), down(axes, value)];
      if (!Number.isFinite(value + x) || (axes[2][2] && value <= 0)) {
        isJoined = false;
        continue;
      }
      if (!isJoined || xs[row] < xs[row - 1]) pen.moveTo(x - 0.01, y); // so that a lone point shows
      pen.lineTo(x, y);
      isJoined = true;
    }
    pen.strokeStyle = line.colour;
    pen.stroke();
  }
}
