// The tool, the brush and the selected structure belong to the window, so that a key takes effect at once.
import { getState, sendAction } from "./actions.js";

const BRUSH_RANGE_MM = [2, 40];
const stored = JSON.parse(sessionStorage.getItem("igrt-settings"));
export const settings = window.Vue.reactive({ tool: "navigate", brushMm: 8, segment: 0, segmentation: null, ...stored });
window.Vue.watch(settings, () => sessionStorage.setItem("igrt-settings", JSON.stringify(settings)));

// Other contours, such as those of the next reading, start with their first structure.
export const getSegmentIndex = (ui) => ([null, ui.segmentation].includes(settings.segmentation) ? settings.segment : 0);

export function selectSegment(index) {
  const { segments, segmentation } = getState();
  if (index < segments.length || !segmentation) Object.assign(settings, { segment: index, segmentation });
}

export function resizeBrush(changeMm) {
  settings.brushMm = Math.min(Math.max(settings.brushMm + changeMm, BRUSH_RANGE_MM[0]), BRUSH_RANGE_MM[1]);
}

export const getEditTarget = () => [getState().segmentation, getSegmentIndex(getState())];
export const sendEdit = (name, ...values) => sendAction(name, ...getEditTarget(), ...values);
export const formatColour = (rgb) => `rgb(${rgb.map((component) => Math.round(255 * component)).join(" ")})`;
