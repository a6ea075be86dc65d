// Drawing a box on the large view, for a missed call or as a correction.

import { getDetailView } from "./detail.js";
import { $, bindDrag, showStatus } from "./dom.js";
import { getViewExtent } from "./spectrogram.js";

const MIN_DRAG_PX = 4;
const [stage, outline] = [$("#stage"), $("#outline")];
let request = null;

export function cancelBox() {
  request = null;
  stage.classList.remove("drawing");
  for (const button of document.querySelectorAll("#tools [aria-pressed]")) button.ariaPressed = false;
}

/** Call `onBox` with the next box that is dragged. A second call for `action` cancels. */
export function requestBox(action, detection, onBox) {
  const isRepeated = request?.action === action;
  cancelBox();
  if (isRepeated || !detection) return;
  request = { action, detection, onBox };
  stage.classList.add("drawing");
  stage.scrollIntoView({ block: "nearest" });
  $(`[data-action=${action}]`).ariaPressed = true;
  showStatus("Drag a box around the call in the large view.");
}

const getRange = (from, to, axis) => [Math.min(from[axis], to[axis]), Math.max(from[axis], to[axis])];

bindDrag(stage, {
  isEnabled: () => request,
  onMove(from, to) {
    outline.hidden = !from;
    if (!from) return;
    const [[left, right], [top, bottom]] = [getRange(from, to, "x"), getRange(from, to, "y")];
    outline.style.inset = [top, 1 - right, 1 - bottom, left].map((fraction) => `${100 * fraction}%`).join(" ");
  },
  onDrop(from, to) {
    if (!request || Math.min(Math.abs(to.clientX - from.clientX), Math.abs(to.clientY - from.clientY)) < MIN_DRAG_PX) return;
    const { detection, onBox } = request;
    const { start, length, topHz } = getViewExtent(detection, getDetailView(detection));
    const timesS = getRange(from, to, "x").map((x) => start + x * length);
    const frequenciesHz = getRange(from, to, "y").map((y) => (1 - y) * topHz).reverse();
    cancelBox();
    onBox([...timesS, ...frequenciesHz]);
  },
});
