// Keyboard shortcuts. The help dialog is generated from the same table.

import { $, createElement } from "./dom.js";

const KEYS = [
  ["A, R, U", "Accept, reject or mark unsure, and advance", { a: "accept", r: "reject", u: "unsure" }],
  ["L", "Accept under another label", { l: "relabel" }],
  ["1 to 9", "Accept as the label with that number", {}],
  ["Shift+A, Shift+R", "Accept or reject all that is unreviewed on this page", { "shift+a": "acceptPage", "shift+r": "rejectPage" }],
  ["D, B", "Draw a missed call, or correct this box. Esc cancels", { d: "drawCall", b: "adjustBox", escape: "cancelBox" }],
  ["C", "Type a comment", { c: "comment" }],
  ["Z", "Undo", { z: "undo", "control+z": "undo" }],
  ["Backspace", "Clear the verdict", { backspace: "clear", delete: "clear" }],
  ["Arrows", "Move", { arrowleft: "previous", arrowright: "next", arrowup: "up", arrowdown: "down" }],
  ["Page Up, Page Down", "Previous or next page", { pageup: "previousPage", pagedown: "nextPage" }],
  ["Home, End", "First or last", { home: "first", end: "last" }],
  ["N, Shift+N", "Next unreviewed detection, or day", { n: "nextUnreviewed", "shift+n": "nextDay" }],
  ["O", "Next order", { o: "nextOrder" }],
  ["Space", "Play or stop", { " ": "play" }],
  ["Shift+Space", "Play all of the large view", { "shift+ ": "playAll" }],
  ["S, F", "Slower or faster", { s: "slower", f: "faster" }],
  ["+, -", "Less or more context", { "+": "zoomIn", "=": "zoomIn", "-": "zoomOut" }],
  ["[, ]", "Narrower or wider frequency range", { "[": "narrowBand", "]": "widenBand" }],
  ["T", "Hide or show the boxes and pitch tracks", { t: "toggleTracks" }],
  ["?", "This list", { "?": "help" }],
];
const ACTIONS = Object.assign({}, ...KEYS.map((row) => row[2]));
// Auto-repeat applies to navigation only, never to verdicts.
const REPEATABLE = new Set(["previous", "next", "up", "down", "previousPage", "nextPage"]);
const ADVANCING = new Set(["accept", "reject", "unsure", "acceptPage", "rejectPage"]);
const DOUBLE_TAP_MS = 300;
let lastVerdictClickMs = -Infinity;

/** The second click of a double click would apply to the next detection. Taps are not counted. */
function isRepeatedClick({ detail, timeStamp }) {
  if (detail > 1 || timeStamp - lastVerdictClickMs < DOUBLE_TAP_MS) return true;
  lastVerdictClickMs = timeStamp;
  return false;
}

export function bindKeys(actions) {
  for (const [keys, description] of KEYS) {
    $("#help dl").append(createElement("dt", {}, createElement("kbd", {}, keys)), createElement("dd", {}, description));
  }
  addEventListener("keydown", (event) => {
    const onControl = event.target.matches("select, button, input");
    if ($("dialog[open]") || event.target.type === "text" || event.altKey || (onControl && /^( |Arrow.*|Home|End)$/.test(event.key))) return;
    const key = event.key.toLowerCase();
    const shifted = event.shiftKey && /^[a-z ]$/.test(key);
    const chord = `${event.ctrlKey || event.metaKey ? "control+" : ""}${shifted ? "shift+" : ""}${key}`;
    const action = /^[1-9]$/.test(chord) ? "acceptAs" : ACTIONS[chord];
    if (!action) return;
    event.preventDefault();
    if (onControl) event.target.blur();
    if (!event.repeat || REPEATABLE.has(action)) actions[action](Number(key));
  });
  // Remove focus from a clicked control, so that shortcuts apply to the grid again.
  addEventListener("click", (event) => {
    const button = event.target.closest("[data-action]");
    if (event.detail) button?.blur();
    const action = button?.dataset.action;
    if (action && !(ADVANCING.has(action) && isRepeatedClick(event))) actions[action]();
  });
  addEventListener("change", (event) => event.target.closest("form") || event.target.blur());
}
