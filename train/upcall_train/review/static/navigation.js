// The list of detections, the selection, and their copy in the URL.

import { VERDICTS, codes, detections, fetchDetections, fetchJson, fetchOrder, review } from "./api.js";
import { cancelBox } from "./box_editor.js";
import { drawCalendar, findNextCell, getCell, getFirstCell, loadCalendar, undatedCount } from "./calendar.js";
import { drawDetail, getClassSettings, getDetailView } from "./detail.js";
import { $, clamp, formatCount, showStatus } from "./dom.js";
import { drawGrid, fitGrid } from "./grid.js";
import { autoplay, stop } from "./player.js";
import { TILE, getImage } from "./spectrogram.js";
import { drawTimeline, setTimelineScope } from "./timeline.js";

const CONTROLS = ["order", "show", "class"];
const URL_DELAY_MS = 350; // Safari refuses more than 100 history changes in 30 s.

/** `list` is fixed until the order or a filter changes, so that tiles do not move. */
export const state = { list: new Uint32Array(), position: 0, cell: null, layout: fitGrid(), shownId: null };
let loadCount = 0;
let isLoading = false;
let urlTimer;

export const getSelectedId = () => state.list[state.position];
export const getSelected = () => detections.get(getSelectedId());
export const getPageStart = () => state.position - (state.position % state.layout.size);
export const getPageIds = (offset = 0) => state.list.subarray(getPageStart() + offset * state.layout.size).subarray(0, state.layout.size);
export const isByDay = () => $("#order").value === "day";
const waitForImages = (selector) => Promise.allSettled([...document.querySelectorAll(selector)].map((img) => img.complete || img.decode()));

/** `shownId` is the detection that a verdict may apply to: the selected one, once it is visible. */
export function setShownId(id) {
  state.shownId = id;
  document.body.dataset.shown = id ?? "";
}

function getScope() {
  if (isByDay() && state.cell) return { site: state.cell.site, day: state.cell.day, label: state.cell.label };
  return $("#class").value ? { label: $("#class").value } : {};
}

function saveUrl() {
  const entries = CONTROLS.map((name) => [name, $(`#${name}`).value]).filter(([, value]) => value);
  if (isByDay()) entries.push(...Object.entries(getScope()));
  if (state.list.length) entries.push(["id", getSelectedId()]);
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
}

export async function restoreUrl() {
  const parameters = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  $("#order").value = review.default_order;
  for (const name of CONTROLS) {
    if ([...$(`#${name}`)].some(({ value }) => value === parameters[name])) $(`#${name}`).value = parameters[name];
  }
  const id = VERDICTS[codes[parameters.id]] ? Number(parameters.id) : undefined;
  if (!isByDay()) return loadList(id);
  await loadCalendar();
  return getCell(parameters) ? selectCell(getCell(parameters), id) : selectFirstCell();
}

function getEmptyMessage() {
  if (!codes.length) return "There are no detections.";
  if (isByDay() && !state.cell && undatedCount) return "Review by day needs UTC times: run `upcall detect` with --timezone or --deployments.";
  return "No detection matches this filter.";
}

export async function drawPage() {
  $("#calendar").hidden = !isByDay();
  if (isByDay()) drawCalendar(state.cell);
  else $("#progress").textContent = "";
  while (getPageIds().some((id) => !detections.has(id))) await fetchDetections(getPageIds());
  const detection = getSelected();
  drawDetail(detection);
  drawGrid(getPageIds(), detection?.id, getEmptyMessage());
  drawTimeline(detection);
  VERDICTS.forEach((name, code) => ($(`#tally .${name}`).textContent = `${formatCount(review.counts[code])} ${name}`));
  $("#position").textContent = `${formatCount(Math.min(state.position + 1, state.list.length))} of ${formatCount(state.list.length)}`;
  clearTimeout(urlTimer);
  urlTimer = setTimeout(saveUrl, URL_DELAY_MS);
  if (detection) {
    $("#speed").value = getClassSettings(detection).speed;
    await waitForImages("#large img");
    if (isLoading || detection.id !== getSelectedId()) return;
    setShownId(detection.id);
    autoplay(detection);
  }
  prefetch();
}

/** Load the timeline, the next detections and the next page, after the visible images. */
async function prefetch() {
  const startId = getSelectedId();
  await waitForImages("img");
  setTimelineScope(getScope());
  const nextPageIds = getPageIds(1);
  await fetchDetections(nextPageIds);
  const nextDetections = [...state.list.subarray(state.position + 1, state.position + 3)].map((id) => detections.get(id));
  const views = nextDetections.filter(Boolean).map((detection) => [detection.id, getDetailView(detection)]);
  for (const [id, view] of [...views, ...Array.from(nextPageIds, (tileId) => [tileId, TILE])]) {
    if (getSelectedId() !== startId) return;
    const image = getImage(id, view, "low");
    if (!image.complete) await image.decode().catch(() => {});
  }
}

export function moveTo(position) {
  stop();
  cancelBox();
  state.position = clamp(position, 0, state.list.length - 1);
  if (getSelectedId() !== state.shownId) setShownId(null);
  return drawPage();
}

/** Select `id`, which is listed whatever the filters, or else the first that is unreviewed. */
export async function loadList(id) {
  const loadNumber = ++loadCount;
  isLoading = true;
  setShownId(null);
  try {
    if (isByDay()) await loadCalendar();
    const all = isByDay() && !state.cell ? new Uint32Array() : await fetchOrder({ by: $("#order").value, ...getScope() });
    if (loadNumber !== loadCount) return;
    const show = $("#show").value;
    state.list = show ? all.filter((otherId) => VERDICTS[codes[otherId]] === show || otherId === id) : all;
  } finally {
    if (loadNumber === loadCount) isLoading = false;
  }
  if (VERDICTS[codes[id]] && !state.list.includes(id)) state.list = Uint32Array.from([id, ...state.list]);
  await moveTo(state.list.includes(id) ? state.list.indexOf(id) : state.list.findIndex((otherId) => !codes[otherId]));
}

export function selectCell(cell, id) {
  state.cell = cell;
  return loadList(id);
}

export async function selectFirstCell() {
  await loadCalendar();
  return selectCell(findNextCell(null, $("#class").value) ?? getFirstCell($("#class").value));
}

export async function selectNextCell(prefix = "") {
  const cell = findNextCell(state.cell, $("#class").value);
  showStatus(cell ? prefix : `${prefix} No other day needs review.`);
  return cell ? selectCell(cell) : drawPage();
}

export async function selectDetection(id) {
  if (state.list.includes(id) && VERDICTS[codes[id]]) return moveTo(state.list.indexOf(id));
  await fetchDetections([id]);
  const { site, day, detected_as: label } = detections.get(id);
  return selectCell((isByDay() && getCell({ site, day, label })) || state.cell, id);
}

export async function selectTime(seconds) {
  const { id } = await fetchJson("nearest", { ...getScope(), axis_s: seconds, show: $("#show").value });
  if (id !== null) await selectDetection(id);
}

export function selectNextUnreviewed() {
  const nextIndex = state.list.findIndex((id, index) => index > state.position && !codes[id]);
  const targetIndex = nextIndex < 0 ? state.list.findIndex((id) => !codes[id]) : nextIndex;
  if (targetIndex >= 0) return moveTo(targetIndex);
  if (isByDay()) return selectNextCell();
  showStatus("All of these have a verdict.");
}
