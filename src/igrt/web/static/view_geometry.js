// Conversion from the pointer's position to LPS millimetres.
import { getState } from "./actions.js";

const lastPlanes = {};

// All windows share one frame, which has the shape of the last window that was resized and is centred in the others.
export function getGeometry(view) {
  const frame = view.querySelector("img"), published = getState().views[view.id]?.plane;
  if (!published || !frame?.naturalWidth) return null;
  const aspect = frame.naturalWidth / frame.naturalHeight;
  // During a resize, the plane and the frame arrive one after the other.
  if (!lastPlanes[view.id] || Math.abs(published.size[0] / published.size[1] / aspect - 1) < 0.01) {
    lastPlanes[view.id] = published;
  }
  const { centre, right, up, size } = lastPlanes[view.id], box = view.getBoundingClientRect();
  const pixelMm = size[1] / Math.min(box.height, box.width / aspect);
  const toVector = (x, y) => right.map((_, axis) => (x * right[axis] - y * up[axis]) * pixelMm);
  const toPixel = (event) => [event.clientX - box.left, event.clientY - box.top];
  const toPoint = ([x, y]) => toVector(x - box.width / 2, y - box.height / 2).map((mm, axis) => mm + centre[axis]);
  return { pixelMm, toVector, toPixel, toPoint };
}
