// The keyboard shortcuts.
import { addListener, getState, sendAction } from "./actions.js";
import { cancelOutline, commitOutline, hasOutline, isDragging, removeOutlinePoint } from "./pointer.js";
import { resizeBrush, selectSegment, sendEdit, settings } from "./settings.js";

const TOOL_KEYS = { escape: "navigate", p: "paint", d: "draw", e: "erase", w: "window" };
const OUTLINE_KEYS = { escape: cancelOutline, enter: commitOutline, backspace: removeOutlinePoint, z: removeOutlinePoint };
let isHiding = false;

function hideContours(isHidden) {
  if (isHidden != isHiding) sendAction("hide_contours", (isHiding = isHidden));
}

function findCommand(key, event, ui) {
  const viewName = document.querySelector(".view:hover")?.id ?? "Red";
  if (key == "escape" && ui.status.options.length) return () => sendAction("cancel");
  if (key in TOOL_KEYS) return () => (settings.tool = TOOL_KEYS[key]);
  if (/^[1-9]$/.test(key)) return () => selectSegment(key - 1);
  return {
    z: () => sendAction(event.shiftKey ? "redo" : "undo"),
    y: () => sendAction("redo"),
    f: () => sendEdit("fill_slices"),
    s: () => sendEdit("smooth_segment"),
    c: () => sendEdit("copy_slice", viewName),
    r: ui.reference && (() => sendAction("request_reference", !ui.reference.requested)),
    "[": () => resizeBrush(-2),
    "]": () => resizeBrush(2),
    arrowup: () => sendAction("scroll_view", viewName, 1),
    arrowdown: () => sendAction("scroll_view", viewName, -1),
  }[key];
}

addListener("keydown", (event) => {
  const ui = getState(), key = event.key.toLowerCase();
  if (!ui || event.target.matches("select, input[type=number]") || event.altKey) return;
  if ((event.ctrlKey || event.metaKey) && !"zy".includes(key)) return;
  if (key == "h") return hideContours(true);
  const outlineCommand = hasOutline() && OUTLINE_KEYS[key], command = outlineCommand || findCommand(key, event, ui);
  if (!command) return;
  event.preventDefault();
  if (isDragging()) return;
  if (!outlineCommand) commitOutline();
  command();
});

addListener("keyup", (event) => event.key.toLowerCase() == "h" && hideContours(false));
window.addEventListener("blur", () => hideContours(false));
