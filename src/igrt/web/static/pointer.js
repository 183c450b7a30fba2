// The mouse in the slice views.
import { addListener, getState, sendAction, sendMergedAction, transfer } from "./actions.js";
import { settings } from "./settings.js";
import { createShape, Stroke } from "./stroke.js";
import { getGeometry } from "./view_geometry.js";

const WHEEL_DELTA_PER_SLICE = 40;
const CLICK_RADIUS_PIXELS = 6;
const ZOOM_PER_PIXEL = 0.006;
const [LEFT, MIDDLE, RIGHT] = [0, 1, 2];
let drag = null, outline = null, cursor = null, wheelDelta = 0;

export const isDragging = () => drag != null;
export const hasOutline = () => outline != null;

export function commitOutline() {
  outline?.commit();
  outline = null;
}

export function cancelOutline() {
  outline?.cancel();
  outline = null;
}

export function removeOutlinePoint() {
  outline?.removePoint();
  if (!outline?.points.length) cancelOutline();
}

const isNear = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY) <= CLICK_RADIUS_PIXELS;
const addValues = (last, next) => next.map((value, index) => (typeof value == "number" ? value + last[index] : value));

// Each function starts a drag, and returns its handlers.
function startBrush(view, event) {
  const stroke = new Stroke(view);
  stroke.addPoint(event);
  return { move: (next) => stroke.addPoint(next), end: () => stroke.commit() };
}

// A drag draws a whole outline. Clicks add vertices, until the first or the last one is clicked again.
function startOutline(view, event) {
  if (outline?.view != view) commitOutline();
  const start = getGeometry(view).toPixel(event), isNew = !outline;
  if (outline?.pixels.length > 2 && [0, -1].some((index) => isNear(start, outline.pixels.at(index)))) {
    return { move() {}, end: commitOutline };
  }
  outline ??= new Stroke(view);
  outline.addPoint(event);
  let isFreehand = false;
  return {
    move(next) {
      isFreehand ||= !isNear(start, getGeometry(view).toPixel(next));
      if (isFreehand) outline?.addPoint(next);
    },
    end: () => isNew && isFreehand && commitOutline(),
  };
}

function startWindow() {
  let [width, level] = getState().window.values;
  return {
    move(_, x, y) {
      level += (y * width) / 400;
      width = Math.min(Math.max(width * Math.exp(x / 250), 10), 6000);
      sendMergedAction((_, next) => next, "set_window_level", Math.round(width), Math.round(level));
    },
  };
}

function startPan(view, event) {
  const { pixelMm, toPixel, toPoint } = getGeometry(view), start = toPixel(event);
  return {
    move: (_, x, y) => sendMergedAction(addValues, "pan_view", view.id, x * pixelMm, -y * pixelMm),
    end: (last) => event.button == LEFT && isNear(start, toPixel(last)) && sendAction("centre_other_views", view.id, toPoint(start)),
  };
}

function startZoom(view) {
  const multiply = (last, next) => [next[0], next[1], last[2] * next[2]];
  return { move: (_, x, y) => sendMergedAction(multiply, "zoom_view", view.id, Math.exp(-y * ZOOM_PER_PIXEL)) };
}

function startPlanTranslation(view) {
  const { toVector } = getGeometry(view);
  return { move: (_, x, y) => sendMergedAction(addValues, "translate_plan", ...toVector(x, y)) };
}

function chooseDrag(button) {
  if (button != LEFT) return { [MIDDLE]: startPan, [RIGHT]: startZoom }[button];
  const ui = getState(), canDraw = ui.segmentation || transfer.isPending || ui.revision < transfer.revision;
  return {
    paint: canDraw && startBrush,
    erase: canDraw && startBrush,
    draw: canDraw && startOutline,
    window: !ui.window.locked && startWindow,
    move: ["FUSION", "CHECKERBOARD"].includes(ui.view_mode) && startPlanTranslation,
  }[settings.tool] || startPan;
}

addListener("pointerdown", (event) => {
  const view = event.target.closest?.(".view");
  if (drag || !view || !getGeometry(view)) return;
  const startDrag = chooseDrag(event.button);
  if (startDrag != startOutline) commitOutline();
  view.querySelector(".overlay").setPointerCapture(event.pointerId);
  drag = { ...startDrag?.(view, event), last: event };
});

addListener("pointermove", (event) => {
  if (drag && !event.buttons) endDrag(event);
  for (const each of drag ? [...(event.getCoalescedEvents?.() ?? []), event] : []) {
    const x = each.clientX - drag.last.clientX, y = each.clientY - drag.last.clientY;
    if (x || y) drag.move?.(each, x, y);
    drag.last = each;
  }
  const view = event.target.closest?.(".view"), geometry = view && getGeometry(view);
  if (geometry && outline?.view == view) outline.render(geometry.toPixel(event));
  cursor?.remove();
  if (geometry && ["paint", "erase"].includes(settings.tool)) {
    const [cx, cy] = geometry.toPixel(event);
    cursor = createShape(view, "circle", "cursor");
    Object.assign(cursor.style, { cx, cy, r: settings.brushMm / geometry.pixelMm / 2 });
  }
});

function endDrag(event) {
  const ended = drag;
  drag = null;
  ended?.end?.(event);
}

addListener("pointerup", endDrag);
addListener("pointercancel", endDrag);
addListener("contextmenu", (event) => event.target.closest?.(".view") && event.preventDefault());
window.Vue.watch(settings, () => drag || commitOutline(), { flush: "sync" });

addListener("wheel", (event) => {
  const view = event.target.closest?.(".view");
  if (!view) return;
  event.preventDefault();
  if (drag) return;
  // A touchpad sends many small deltas.
  wheelDelta += event.deltaMode ? WHEEL_DELTA_PER_SLICE * Math.sign(event.deltaY) : event.deltaY;
  if (Math.abs(wheelDelta) < WHEEL_DELTA_PER_SLICE) return;
  commitOutline();
  if (event.ctrlKey) sendAction("zoom_view", view.id, 1.15 ** -Math.sign(wheelDelta));
  else sendMergedAction(addValues, "scroll_view", view.id, -Math.sign(wheelDelta));
  wheelDelta = 0;
});
