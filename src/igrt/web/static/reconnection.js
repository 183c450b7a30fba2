// After the connection is lost: say what is saved, and reload when the same server answers again.
import { addListener, getState, isSaved, transfer } from "./actions.js";

const RETRY_INTERVAL_MS = 1000;
const secret = window.trame.config.secret;
let savedAt = new Date(), isDisconnected = false, isLeaving = false;

setInterval(() => isDisconnected || (isSaved(getState()) && (savedAt = new Date())), 250);

// Closing the tab would discard a stroke that the server has not received.
addListener("beforeunload", (event) => {
  if (!isDisconnected && transfer.isPending && transfer.hasUnsentEdit) event.preventDefault();
});
addListener("pagehide", () => (isLeaving = true));

function describeSavedWork(ui) {
  if (!ui.autosaved && !ui.unsaved) return "There were no contours to save.";
  if (isSaved(ui)) return "All your contours are saved.";
  return `Your contours are saved up to ${savedAt.toLocaleTimeString()}. Check the edits that you made after that.`;
}

// Another program could now listen on the port, so it must prove that it knows the secret.
async function isSameServer() {
  const nonce = crypto.randomUUID(), encode = (text) => new TextEncoder().encode(text);
  const response = await fetch(`ping?nonce=${nonce}`, { credentials: "omit", referrerPolicy: "no-referrer" });
  const signature = Uint8Array.from((await response.text()).match(/../g), (digits) => parseInt(digits, 16));
  const key = await crypto.subtle.importKey("raw", encode(secret), { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  return crypto.subtle.verify("HMAC", key, signature, encode(nonce));
}

async function reconnect() {
  if (isDisconnected || isLeaving) return;
  isDisconnected = true;
  const savedWork = describeSavedWork(getState()), notice = document.body.appendChild(document.createElement("div"));
  Object.assign(notice, { className: "notice", id: "disconnected", role: "alert" });
  for (const [tag, textContent] of [
    ["h1", "The connection to the server is lost"],
    ["p", savedWork],
    ["p", "This page reconnects by itself. If the server has stopped, start it again with the same command."],
  ]) notice.append(Object.assign(document.createElement(tag), { textContent }));
  if (!isSaved(getState())) sessionStorage.setItem("igrt-reconnection", savedWork);
  do await new Promise((resolve) => setTimeout(resolve, RETRY_INTERVAL_MS));
  while (!(await isSameServer().catch(() => false)));
  location.replace(`${location.pathname}?secret=${secret}`);
}

window.trame.client.onConnectionClose(reconnect);
window.trame.client.onConnectionError(reconnect);
transfer.reconnectionNote = sessionStorage.getItem("igrt-reconnection");
sessionStorage.removeItem("igrt-reconnection");
