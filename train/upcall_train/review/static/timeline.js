// Detections per hour of effort, stacked by verdict, over a strip of effort.

import { VERDICTS, fetchJson, updateListeners } from "./api.js";
import { $, bindDrag, clamp, formatClockTime, formatCount } from "./dom.js";

const canvas = $("#timeline canvas");
const [EFFORT_PX, LABELS_PX, AXIS_PX, MIN_BAR_PX, MIN_DRAG_PX] = [7, 15, 50, 3, 8];
const TICKS_S = [1, 5, 10, 15, 30, 60, 120, 360, 720, 1440, 2880, 10080, 20160, 40320].map((minutes) => 60 * minutes);
let timeline = null;
let scope = {}; // The label, site and day.
let zoomRange = {};
let selected = null;
let lastQuery = null;

const getBinCount = () => timeline?.effort_s.length ?? 0;
const getBinWidth = () => (canvas.clientWidth - AXIS_PX) / getBinCount();
const convertToBin = (seconds) => (seconds - timeline.start_s) / timeline.bin_width_s;
const convertToSeconds = (bin) => timeline.start_s + bin * timeline.bin_width_s;
const getBinAt = (pixels) => clamp((pixels - AXIS_PX) / getBinWidth(), 0, getBinCount() - 1e-6);
const sumValues = (values) => values.reduce((total, value) => total + value, 0);
const formatDuration = (seconds) =>
  seconds < 3600 ? `${+(seconds / 60).toFixed(1)} min` : `${formatCount(+(seconds / 3600).toFixed(1))} h`;
const formatRate = (rate) => formatCount(+rate.toPrecision(3));

/** A bin with no recorded effort counts as fully analysed. */
const getRateFactor = (bin) => 3600 / (timeline.effort_s[bin] || timeline.bin_width_s);

function formatBinStart(bin) {
  if (!timeline.utc) return formatClockTime(convertToSeconds(bin)).slice(0, -3);
  return new Date(1000 * convertToSeconds(bin)).toISOString().slice(0, timeline.bin_width_s < 86400 ? 16 : 10).replace("T", " ");
}

function formatEffort(count, effortS) {
  if (!effortS) return `${formatCount(count)} detected, with no record of effort`;
  return `${formatCount(count)} in ${formatDuration(effortS)} of effort: ${formatRate((3600 * count) / effortS)} an hour`;
}

function showNote() {
  if (!timeline) return;
  const undated = timeline.undated_count && `${formatCount(timeline.undated_count)} without a time`;
  const parts = [formatEffort(sumValues(timeline.counts.flat()), sumValues(timeline.effort_s)), timeline.warning, undated];
  $("#timeline-note").textContent = parts.filter(Boolean).join(" · ");
}

async function loadTimeline(range = zoomRange) {
  const query = (lastQuery = { ...scope, ...(zoomRange = range) });
  const response = await fetchJson("timeline", query);
  if (query !== lastQuery) return;
  timeline = response;
  $("#timeline-title").textContent = `Detections per hour of effort · ${timeline.utc ? "UTC" : "recordings end to end"}`;
  showNote();
  drawTimeline(selected);
}

export function setTimelineScope(newScope) {
  if (lastQuery && JSON.stringify(newScope) === JSON.stringify(scope)) return;
  scope = newScope;
  return loadTimeline({});
}

/** Scale the span by `factor`, around the selected detection if it is in view. Null shows all. */
export function zoomTimeline(factor) {
  if (!factor || !getBinCount()) return loadTimeline({});
  const bin = convertToBin(selected?.axis_s ?? NaN);
  const centre = bin >= 0 && bin < getBinCount() ? bin : getBinCount() / 2;
  return zoomToBins(centre - (factor * getBinCount()) / 2, centre + (factor * getBinCount()) / 2);
}

const zoomToBins = (first, last) => loadTimeline({ start_s: convertToSeconds(first), end_s: convertToSeconds(last) });

updateListeners.push((update, previousCodes) => {
  if (!timeline) return;
  if (update.hasNewRows) return loadTimeline();
  update.changed.forEach(({ axis_s, site, detected_as, code }, index) => {
    const counts = timeline.counts[Math.floor(convertToBin(axis_s ?? NaN))];
    if (!counts || (scope.site ?? site) !== site || (scope.label ?? detected_as) !== detected_as) return;
    if (VERDICTS[previousCodes[index]]) counts[previousCodes[index]]--;
    if (VERDICTS[code]) counts[code]++;
  });
});

/** A click calls `onSelect` with a time on the axis, and a drag zooms. */
export function bindTimeline(onSelect) {
  const highlight = $("#timeline-range");
  canvas.onmouseleave = showNote;
  canvas.onmousemove = ({ offsetX }) => {
    if (!getBinCount()) return;
    const bin = Math.floor(getBinAt(offsetX));
    $("#timeline-note").textContent = `${formatBinStart(bin)} · ${formatEffort(sumValues(timeline.counts[bin]), timeline.effort_s[bin])}`;
  };
  bindDrag(canvas, {
    isEnabled: getBinCount,
    onMove(from, to) {
      highlight.hidden = !from;
      if (from) highlight.style.inset = `0 ${100 - 100 * Math.max(from.x, to.x)}% 0 ${100 * Math.min(from.x, to.x)}%`;
    },
    onDrop(from, to) {
      const [first, last] = [from, to].map(({ x }) => getBinAt(x * canvas.clientWidth)).sort((a, b) => a - b);
      if (Math.abs(to.clientX - from.clientX) < MIN_DRAG_PX) onSelect(convertToSeconds(first));
      else zoomToBins(Math.floor(first), Math.ceil(last));
    },
  });
}

export function drawTimeline(detection) {
  selected = detection;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  if (!getBinCount()) return;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colours = Object.fromEntries(
    [...VERDICTS, "effort", "background", "muted"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
  );
  const fillBox = (colour, ...box) => {
    context.fillStyle = colour;
    context.fillRect(...box);
  };

  const { counts, effort_s, bin_width_s } = timeline;
  const step = getBinWidth();
  const thickness = Math.max(step > 4 ? step - 1 : step, MIN_BAR_PX);
  const baseline = height - LABELS_PX - EFFORT_PX - 2;
  const maxRate = Math.max(...counts.map((binCounts, bin) => sumValues(binCounts) * getRateFactor(bin))) || 1;
  const fullEffort = Math.max(...effort_s);
  fillBox(colours.background, AXIS_PX, baseline + 2, width, EFFORT_PX);
  effort_s.forEach((seconds, bin) => {
    const left = Math.min(AXIS_PX + bin * step, width - thickness);
    if (seconds) fillBox(colours.effort, left, baseline + 2 + EFFORT_PX, thickness + 1, -Math.max((EFFORT_PX * seconds) / fullEffort, 1));
    const unit = Math.max(((baseline - 4) * getRateFactor(bin)) / maxRate, MIN_BAR_PX / (sumValues(counts[bin]) || 1));
    let base = baseline;
    for (const code of [1, 3, 2, 0]) {
      fillBox(colours[VERDICTS[code]], left, base, thickness, -counts[bin][code] * unit);
      base -= counts[bin][code] * unit;
    }
  });
  const selectedBin = convertToBin(selected?.axis_s ?? NaN);
  if (selectedBin >= 0) fillBox("#fff", AXIS_PX + selectedBin * step - 1, 0, 2, baseline);

  Object.assign(context, { fillStyle: colours.muted, font: "11px system-ui, sans-serif" });
  const minTickS = Math.ceil(115 / step) * bin_width_s;
  const tickS = TICKS_S.find((seconds) => seconds >= minTickS && seconds % bin_width_s === 0) ?? minTickS;
  for (let bin = convertToBin(Math.ceil(timeline.start_s / tickS) * tickS); AXIS_PX + bin * step < width - 100; bin += tickS / bin_width_s) {
    context.fillRect(AXIS_PX + bin * step, height - LABELS_PX, 1, 12);
    context.fillText(formatBinStart(bin), AXIS_PX + bin * step + 4, height - 3);
  }
  context.textAlign = "right";
  context.fillText(formatRate(maxRate), AXIS_PX - 6, 13);
  context.fillText("effort", AXIS_PX - 6, baseline + 9);
}
