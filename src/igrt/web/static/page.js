// The functions that the templates call.
import { downloadFile, flushActions, isIdle, isSaved, sendAction, transfer, uploadFiles } from "./actions.js";
import "./keyboard.js";
import "./reconnection.js";
import { commitOutline } from "./pointer.js";
import { formatColour, getSegmentIndex, selectSegment, sendEdit, settings } from "./settings.js";

// A button acts on a finished outline.
function run(...action) {
  commitOutline();
  sendAction(...action);
}

// Drawing is off in a view that is meant for checking, until the user chooses a tool again.
function show(...action) {
  run(...action);
  settings.tool = "navigate";
}

function edit(...action) {
  commitOutline();
  sendEdit(...action);
}

window.igrt = {
  downloadFile, edit, flushActions, formatColour, getSegmentIndex, isIdle, isSaved, run, selectSegment,
  sendAction, settings, show, transfer, uploadFiles,
};
