// DOM helpers. Strings become text nodes, so labels and file names are never parsed as HTML.

export const $ = (selector) => document.querySelector(selector);

export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const formatCount = (number) => number.toLocaleString("en");

export function formatClockTime(seconds) {
  const minutes = Math.floor(seconds / 60);
  const padTwoDigits = (number) => String(Math.floor(number)).padStart(2, "0");
  return `${Math.floor(minutes / 60)}:${padTwoDigits(minutes % 60)}:${padTwoDigits(seconds % 60)}`;
}

export const showStatus = (text) => ($("#status").textContent = text);
export const showError = (text) => Object.assign($("#error"), { textContent: text, hidden: !text });
export const clamp = (value, minimum, maximum) => Math.max(Math.min(value, maximum), minimum);

/** Report drags on `element`, with points as fractions of its size. `onMove(null)` ends each. */
export function bindDrag(element, { isEnabled = () => true, onMove, onDrop }) {
  let start = null;
  const getPoint = ({ clientX, clientY }) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    return { x: clamp((clientX - left) / width, 0, 1), y: clamp((clientY - top) / height, 0, 1), clientX, clientY };
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button || !isEnabled()) return;
    start = getPoint(event);
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => start && onMove(start, getPoint(event)));
  element.addEventListener("pointerup", (event) => start && onDrop(start, getPoint(event)));
  element.addEventListener("lostpointercapture", () => onMove((start = null)));
}
