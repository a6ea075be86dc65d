// The result of each site, day and class, shown one site and month at a time.

import { fetchJson, updateListeners } from "./api.js";
import { $, createElement, formatCount } from "./dom.js";

const SYMBOLS = { detected: "✓", possibly_detected: "?", not_detected: "–", not_available: "" };
const cells = new Map();
let sequence = []; // The cells by site, then day, then class.
let loading = null;
let shown = { site: null, month: null };
let current = null;
export let undatedCount = 0;

const getKey = ({ site, day, label }) => JSON.stringify([site, day, label]);
export const isRemaining = (cell) => cell.result === "unreviewed" && cell.unjudged_count > 0;
export const getCell = (key) => cells.get(getKey(key));
export const formatResult = (cell) => cell.result.replace("_", " ");

function storeCells({ columns, rows }) {
  const previousSize = cells.size;
  for (const row of rows) {
    const cell = Object.fromEntries(columns.map((name, index) => [name, row[index]]));
    cells.set(getKey(cell), Object.assign(getCell(cell) ?? {}, cell));
  }
  if (cells.size > previousSize) sequence = [...cells.keys()].sort().map((key) => cells.get(key));
}

export function loadCalendar() {
  return (loading ??= fetchJson("days").then((days) => {
    undatedCount = days.undated_count;
    storeCells(days);
  }));
}

updateListeners.push((update) => {
  if (update.hasNewRows) loading = null;
  if (cells.size) storeCells(update.days);
});

/** Return the first cell after `cell` that needs review, wrapping around. `label` may be empty. */
export function findNextCell(cell, label) {
  const startIndex = sequence.indexOf(cell);
  const isCandidate = (other) => isRemaining(other) && other !== cell && (!label || other.label === label);
  return sequence.find((other, index) => index > startIndex && isCandidate(other)) ?? sequence.find(isCandidate);
}

export const getFirstCell = (label) => sequence.find((cell) => cell.detection_count && (!label || cell.label === label));

function fillSelect(select, groups, value) {
  const options = [...groups].map(([name, members]) => new Option(`${name} · ${formatCount(members.filter(isRemaining).length)} left`, name));
  const getText = (list) => [...list].map((option) => option.text).join();
  if (getText(options) !== getText(select.options)) select.replaceChildren(...options);
  select.value = value;
}

function createDayButton(cell) {
  const description = `${cell.day} ${cell.label}: ${formatResult(cell)}. ${cell.confirmed_count} confirmed, ${cell.unjudged_count} to judge`;
  const dayNumber = Number(cell.day.slice(8));
  const properties = { className: `day ${cell.result}`, title: description, ariaLabel: description, ariaCurrent: cell === current };
  const button = createElement("button", properties, `${dayNumber}${SYMBOLS[cell.result] ?? ""}`);
  button.style.setProperty("--day", dayNumber);
  button.dataset.key = getKey(cell);
  return button;
}

export function drawCalendar(cell) {
  if (cell && cell !== current) shown = { site: cell.site, month: cell.day.slice(0, 7) };
  current = cell;
  const sites = Map.groupBy(sequence, ({ site }) => site);
  if (!sites.has(shown.site)) shown.site = sequence[0]?.site;
  const months = Map.groupBy(sites.get(shown.site) ?? [], ({ day }) => day.slice(0, 7));
  if (!months.has(shown.month)) shown.month = months.keys().next().value;
  fillSelect($("#site"), sites, shown.site);
  fillSelect($("#month"), months, shown.month);
  const rows = [...Map.groupBy(months.get(shown.month) ?? [], ({ label }) => label)].sort(([a], [b]) => a.localeCompare(b));
  $("#days").replaceChildren(
    ...rows.map(([label, members]) => createElement("div", {}, createElement("span", {}, label), ...members.map(createDayButton))),
  );
  $("#remaining").textContent = `${formatCount(sequence.filter(isRemaining).length)} left in all`;
  $("#progress").textContent = cell
    ? `${cell.site} · ${cell.day} · ${cell.label}: ${cell.confirmed_count} of ${cell.min_confirmed} confirmed`
    : "";
}

export function bindCalendar(onSelect) {
  $("#days").onclick = ({ target }) => target.dataset.key && onSelect(cells.get(target.dataset.key));
  $("#site").onchange = $("#month").onchange = () => {
    shown = { site: $("#site").value, month: $("#month").value };
    drawCalendar(current);
  };
}
