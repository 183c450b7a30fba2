// A stroke or an outline. It is shown at once, and sent whole when it is finished, so latency cannot alter it.
import { flushActions, getState, sendAction, transfer } from "./actions.js";
import { formatColour, getEditTarget, settings } from "./settings.js";
import { getGeometry } from "./view_geometry.js";

const FRAME_TIMEOUT_MS = 400;

export function createShape(view, tag, className) {
  const create = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);
  const overlay = view.querySelector(".overlay");
  const shape = (overlay.firstChild ?? overlay.appendChild(create("svg"))).appendChild(create(tag));
  shape.setAttribute("class", className);
  return shape;
}

export class Stroke {
  pixels = [];
  points = [];

  constructor(view) {
    Object.assign(this, { view, tool: settings.tool, brushMm: settings.brushMm, target: getEditTarget() });
    this.shape = createShape(view, "polyline", `stroke ${this.tool}`);
    const colour = getState().segments[this.target[1]]?.colour;
    if (colour && this.tool != "erase") this.shape.style.color = formatColour(colour);
    if (this.tool != "draw") this.shape.style.strokeWidth = this.brushMm / getGeometry(view).pixelMm;
    transfer.isDrawing = true;
  }

  addPoint(event) {
    const geometry = getGeometry(this.view);
    if (!geometry) return;
    this.pixels.push(geometry.toPixel(event));
    this.points.push(geometry.toPoint(this.pixels.at(-1)));
    this.render();
  }

  removePoint() {
    this.pixels.pop();
    this.points.pop();
    this.render();
  }

  // The first point is repeated, because a single point would not be drawn.
  render(...extraPixels) {
    this.shape.setAttribute("points", [this.pixels[0] ?? [], ...this.pixels, ...extraPixels].join(" "));
  }

  cancel() {
    this.shape.remove();
    transfer.isDrawing = false;
  }

  async commit() {
    if (this.tool == "draw" && this.points.length < 3) return this.cancel();
    sendAction(this.tool, ...this.target, this.view.id, this.points, ...(this.tool == "draw" ? [] : [this.brushMm]));
    transfer.isDrawing = false;
    this.render(...(this.tool == "draw" ? [this.pixels[0]] : []));
    await flushActions();
    this.view.addEventListener("load", () => this.shape.remove(), { capture: true, once: true });
    setTimeout(() => this.shape.remove(), FRAME_TIMEOUT_MS);
  }
}
