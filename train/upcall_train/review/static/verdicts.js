// Actions that change verdicts.

import { VERDICTS, codes, detections, fetchUpdate, postChange, review } from "./api.js";
import { requestBox } from "./box_editor.js";
import { formatResult, isRemaining } from "./calendar.js";
import { $, createElement, formatCount, showError, showStatus } from "./dom.js";
import * as navigation from "./navigation.js";

const { state, getSelected, getPageIds, isByDay } = navigation;
let isBlocked = false; // True while a change is in progress whose result determines the selection.

/** Return true if the analyst can see the selected detection. */
function checkShown() {
  const isShown = !isBlocked && state.shownId !== null;
  if (!isShown && state.list.length) showStatus("Ignored: the detection was still loading.");
  return isShown;
}

async function runBlocking(action) {
  isBlocked = true;
  navigation.setShownId(null);
  try {
    await action();
  } finally {
    isBlocked = false;
    navigation.drawPage();
  }
}

/** Return the update, or null after showing the error and selecting `id` again. */
async function saveChange(path, fields, id) {
  try {
    const update = await postChange(path, fields);
    if (!$("#error").dataset.id || $("#error").dataset.id === String(id)) showError("");
    return update;
  } catch (error) {
    showError(`Not saved: ${error.message}`);
    $("#error").dataset.id = id ?? "";
    await fetchUpdate().catch(() => {});
    await (id === undefined ? navigation.drawPage() : navigation.selectDetection(id));
    return null;
  }
}

/** A tile shows its verdict only after the server has saved it. */
async function saveVerdict(ids, fields) {
  const update = await saveChange("verdicts", { ids, label: null, ...fields }, ids[0]);
  if (!update) return false;
  const { code, label } = detections.get(ids[0]);
  const description = code === 1 && fields.label ? `accepted as ${label}` : (VERDICTS[code] ?? "removed");
  showStatus(`Saved: ${formatCount(ids.length)} ${description}.${review.counts[0] ? "" : " Every detection has a verdict."}`);
  return true;
}

/** Run `save`, and go to the next day if that decides the current one, or else call `advance`. */
function saveOnDay(save, advance) {
  const { cell, position } = state;
  const wasRemaining = isByDay() && cell && isRemaining(cell);
  return runBlocking(async () => {
    if (!(await save()) || state.cell !== cell || state.position !== position) return;
    if (!wasRemaining || isRemaining(cell)) return advance?.();
    await navigation.selectNextCell(`${cell.site}, ${cell.day}, ${cell.label}: ${formatResult(cell)}.`);
  });
}

async function saveAndAdvance(ids, fields, nextPosition) {
  if (!ids.length || !checkShown()) return;
  if (isByDay()) {
    const advance = isRemaining(state.cell) ? navigation.selectNextUnreviewed : () => navigation.moveTo(nextPosition);
    return saveOnDay(() => saveVerdict(ids, fields), advance);
  }
  const saving = saveVerdict(ids, fields);
  navigation.moveTo(nextPosition);
  if (await saving) await navigation.drawPage();
}

export const setVerdict = (verdict, label = null) =>
  saveAndAdvance([...state.list.subarray(state.position, state.position + 1)], { verdict, label, comment: $("#comment").value }, state.position + 1);

export function setPageVerdict(verdict) {
  if (![...document.querySelectorAll("#grid img")].every((image) => image.complete)) return showStatus("Ignored: the page was still loading.");
  return saveAndAdvance([...getPageIds()].filter((id) => !codes[id]), { verdict }, navigation.getPageStart() + state.layout.size);
}

export function clearVerdict() {
  if (!checkShown()) return;
  const id = state.shownId;
  return runBlocking(async () => {
    if ((await saveVerdict([id], { verdict: "unreviewed" })) && !VERDICTS[codes[id]]) await navigation.loadList();
  });
}

export async function saveComment() {
  if (!checkShown()) return;
  const verdict = VERDICTS[codes[state.shownId]];
  if (verdict === "unreviewed") return showStatus("The comment is saved with the verdict.");
  if (await saveVerdict([state.shownId], { verdict, comment: $("#comment").value })) await navigation.drawPage();
}

export function undo() {
  if (isBlocked) return;
  return runBlocking(async () => {
    const selectedId = navigation.getSelectedId();
    const update = await saveChange("undo", {});
    if (!update) return;
    const [id] = update.ids;
    showStatus(id === undefined ? "Nothing to undo." : `Undone: ${formatCount(update.ids.length)}.`);
    if (id !== undefined) await (VERDICTS[codes[id]] ? navigation.selectDetection(id) : navigation.loadList(selectedId));
  });
}

export function adjustBox() {
  const detection = getSelected();
  requestBox("adjustBox", detection, (box) => {
    const verdict = VERDICTS[codes[detection.id]] === "unsure" ? "unsure" : "accepted";
    saveOnDay(() => saveVerdict([detection.id], { verdict, box, comment: $("#comment").value }));
  });
}

export function drawCall() {
  const detection = getSelected();
  const addCall = async (box, label) => {
    if (!(await saveChange("calls", { ids: [detection.id], box, label }, detection.id))) return false;
    showStatus("Saved: 1 drawn call.");
    await navigation.loadList(detection.id);
    return true;
  };
  requestBox("drawCall", detection, (box) => requestLabel(detection.label, (label) => saveOnDay(() => addCall(box, label))));
}

export const relabel = () => checkShown() && requestLabel("", (label) => setVerdict("accepted", label));

function requestLabel(initialLabel, onLabel) {
  const submitLabel = (label) => {
    $("#relabel").close();
    document.activeElement.blur();
    onLabel(label);
  };
  const choices = review.labels.map((label, index) => {
    const number = index < 9 ? createElement("kbd", {}, index + 1) : "";
    return createElement("button", { type: "button", onclick: () => submitLabel(label) }, label, " ", number);
  });
  $("#known-labels").replaceChildren(...choices);
  $("#new-label").value = initialLabel;
  $("#relabel form").onsubmit = (event) => {
    event.preventDefault();
    submitLabel($("#new-label").value);
  };
  $("#relabel").showModal();
  $("#new-label").select();
}
