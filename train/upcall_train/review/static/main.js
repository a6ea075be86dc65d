// Bind the controls to their actions, and load the page.

import { pollUpdates, review } from "./api.js";
import { cancelBox } from "./box_editor.js";
import { bindCalendar } from "./calendar.js";
import { getClassSettings } from "./detail.js";
import { $, clamp, formatCount, showError, showStatus } from "./dom.js";
import { fitGrid } from "./grid.js";
import { bindKeys } from "./keys.js";
import * as navigation from "./navigation.js";
import { isPlaying, play, stop } from "./player.js";
import { bindTimeline, zoomTimeline } from "./timeline.js";
import * as verdicts from "./verdicts.js";

const { state, getSelected, getSelectedId, getPageStart, isByDay, loadList, moveTo } = navigation;
const SPEEDS = [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 32];
const LIMITS = { speed: [1 / 16, 32], zoom: [1, 64], band: [1 / 4, 16] };
addEventListener("unhandledrejection", (event) => showError(event.reason.message));

/** Scale a display setting of the selected detection's class. */
function scaleSetting(name, factor) {
  if (!getSelected()) return;
  const settings = getClassSettings(getSelected());
  settings[name] = clamp(settings[name] * factor, ...LIMITS[name]);
  navigation.drawPage();
  if (name === "speed") play(getSelected());
  else stop();
}

function changeOrder() {
  const thresholds = review.classes.map(({ label, threshold }) => `${label} ${threshold.toFixed(2)}`);
  if ($("#order").value === "threshold") showStatus(`Nearest to: ${thresholds.join(", ")}. Change this with --model or --threshold.`);
  return isByDay() ? navigation.selectFirstCell() : loadList(getSelectedId());
}

function changeClass() {
  if (isByDay()) return navigation.selectFirstCell();
  return loadList([getSelected()?.detected_as, ""].includes($("#class").value) ? getSelectedId() : undefined);
}

function listClasses() {
  $("#class").append(...review.classes.slice($("#class").length - 1).map(({ label }) => new Option(label, label)));
  $("#class").parentElement.hidden = review.classes.length < 2;
}

const actions = {
  accept: () => verdicts.setVerdict("accepted"),
  reject: () => verdicts.setVerdict("rejected"),
  unsure: () => verdicts.setVerdict("unsure"),
  acceptAs: (number) => number <= review.labels.length && verdicts.setVerdict("accepted", review.labels[number - 1]),
  acceptPage: () => verdicts.setPageVerdict("accepted"),
  rejectPage: () => verdicts.setPageVerdict("rejected"),
  clear: verdicts.clearVerdict,
  relabel: verdicts.relabel,
  undo: verdicts.undo,
  drawCall: verdicts.drawCall,
  adjustBox: verdicts.adjustBox,
  cancelBox,
  comment: () => $("#comment").focus(),
  previous: () => moveTo(state.position - 1),
  next: () => moveTo(state.position + 1),
  up: () => state.position >= state.layout.columns && moveTo(state.position - state.layout.columns),
  down: () => moveTo(state.position + state.layout.columns),
  previousPage: () => moveTo(getPageStart() - state.layout.size),
  nextPage: () => moveTo(getPageStart() + state.layout.size),
  first: () => moveTo(0),
  last: () => moveTo(Infinity),
  nextUnreviewed: navigation.selectNextUnreviewed,
  nextDay: () => isByDay() && navigation.selectNextCell(),
  nextOrder() {
    $("#order").selectedIndex = ($("#order").selectedIndex + 1) % $("#order").length;
    changeOrder();
  },
  play: () => (isPlaying() ? stop() : play(getSelected())),
  playAll: () => play(getSelected(), true),
  slower: () => scaleSetting("speed", 1 / 2),
  faster: () => scaleSetting("speed", 2),
  zoomIn: () => scaleSetting("zoom", 1 / 2),
  zoomOut: () => scaleSetting("zoom", 2),
  narrowBand: () => scaleSetting("band", 1 / 2),
  widenBand: () => scaleSetting("band", 2),
  timelineIn: () => zoomTimeline(1 / 4),
  timelineOut: () => zoomTimeline(4),
  timelineAll: () => zoomTimeline(null),
  toggleTracks: () => document.body.classList.toggle("hide-tracks"),
  help: () => $("#help").showModal(),
  closeDialog: () => $("dialog[open]").close(),
};

document.title = `${review.name} · upcall review`;
$("#name").textContent = review.name;
if (review.home_url) Object.assign($("#name"), { href: review.home_url, textContent: "‹ Fleet" });
$("#speed").append(...SPEEDS.map((speed) => new Option(speed < 1 ? `1/${1 / speed}×` : `${speed}×`, speed)));
listClasses();
Object.assign($("#analyst"), { value: review.analyst, disabled: review.is_authenticated });
$("#analyst").oninput = () => sessionStorage.setItem(review.api, (review.analyst = $("#analyst").value));
$("#analyst").value = review.analyst = sessionStorage.getItem(review.api) ?? review.analyst;
$("#order").onchange = changeOrder;
$("#show").onchange = () => loadList(getSelectedId());
$("#class").onchange = changeClass;
$("#speed").onchange = () => getSelected() && scaleSetting("speed", $("#speed").value / getClassSettings(getSelected()).speed);
$("#large").onclick = () => $("#stage.drawing") || actions.playAll();
$("#grid").onclick = ({ target }) => target.closest(".tile") && navigation.selectDetection(Number(target.closest(".tile").dataset.id));
$("#grid").ondblclick = () => play(getSelected());
$("#error").onclick = () => showError("");
$("#comment").form.onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  verdicts.saveComment();
};
bindCalendar((cell) => {
  $("#plot").scrollIntoView({ block: "nearest" });
  navigation.selectCell(cell);
});
bindTimeline(navigation.selectTime);
showStatus(
  review.unmatched_count
    ? `Verdicts that match no detection in the source: ${formatCount(review.unmatched_count)}. They are listed and exported.`
    : `Verdicts are saved at once${review.is_authenticated ? "" : ` in ${review.output_directory}`}.`,
);
bindKeys(actions);
await navigation.restoreUrl();
new ResizeObserver(() => {
  state.layout = fitGrid();
  navigation.drawPage();
}).observe($("#grid"));
pollUpdates((update) => {
  listClasses();
  if (!update.hasNewRows) return navigation.drawPage();
  return isByDay() && !state.cell ? navigation.selectFirstCell() : loadList(getSelectedId());
});
