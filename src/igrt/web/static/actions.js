// All user actions go through one queue, so that a key or a button is never handled before an earlier stroke.
const STALL_TIMEOUT_MS = 8000;
const queue = [];
let pendingRequest = null;

export const getState = () => window.trame?.state?.get("ui");
export const addListener = (type, handler) => window.addEventListener(type, handler, { capture: true, passive: false });

// The state is out of date until the server has received the last action and published its result.
export const transfer = window.Vue.reactive({
  isPending: false, isDrawing: false, isStalled: false, uploadCount: 0, revision: 0, hasUnsentEdit: false,
});
const isCurrent = (ui) => !transfer.isPending && ui.revision >= transfer.revision;
export const isSaved = (ui) => !transfer.isDrawing && !ui.unsaved && (!transfer.hasUnsentEdit || isCurrent(ui));
export const isIdle = (ui) => isCurrent(ui) && !ui.active && !transfer.uploadCount;

export function sendAction(...action) {
  if (isCurrent(getState())) transfer.hasUnsentEdit = false;
  transfer.hasUnsentEdit ||= !/_view$|^set_window_level$|^hide_contours$/.test(action[0]);
  transfer.isPending = true;
  queue.push(action);
  pendingRequest ??= sendQueue().finally(() => (pendingRequest = null));
}

// For a drag, whose actions would otherwise accumulate while the server is busy.
export function sendMergedAction(merge, ...action) {
  const isSame = queue.at(-1)?.[0] == action[0] && (!action[0].endsWith("_view") || queue.at(-1)[1] == action[1]);
  sendAction(...(isSame ? merge(queue.pop(), action) : action));
}

async function sendQueue() {
  while (queue.length) {
    const timer = setTimeout(() => (transfer.isStalled = true), STALL_TIMEOUT_MS);
    try {
      transfer.revision = await window.trame.trigger("run_actions", [queue.splice(0)]);
    } catch (error) {
      console.error(error);
    }
    clearTimeout(timer);
    transfer.isStalled = false;
  }
  transfer.isPending = false;
}

// Resolves when the server has received every action.
export const flushActions = () => pendingRequest;

// The server shows upload and download errors in the status bar.
export async function uploadFiles(kind, input) {
  const form = new FormData();
  for (const file of input.files) form.append("file", file);
  input.value = "";
  transfer.uploadCount++;
  try {
    await flushActions();
    await fetch(`upload/${kind}`, { method: "POST", body: form });
  } finally {
    transfer.uploadCount--;
  }
}

export async function downloadFile(fileName) {
  await flushActions();
  const response = await fetch(`download/${fileName}`, { method: "POST" });
  if (!response.ok) return;
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: response.headers.get("X-File-Name") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
