// Why usage is missing, and the warnings that `usage` gives with it.

import { address } from "./address.js";
import { element, fillDetails, link, withCode } from "./dom.js";
import * as format from "./format.js";

const MOST_WARNINGS = 250;
const UUID = /([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/i;

/** A warning about one guest begins with its key. */
export const isAbout = (warning, key) => warning.startsWith(`${key} `);

/** Each UUID in it leads to that guest alone. */
export const linked = (warning) =>
  format
    .visible(warning)
    .split(UUID)
    .map((part, index) => (index % 2 ? link(address({ guest: part }), part) : part));

export function showWarnings(details, warnings) {
  const items = warnings.slice(0, MOST_WARNINGS).map((text) => element("li", linked(text)));
  fillDetails(details, `${format.count(warnings.length, "warning")} about usage`, items);
}

export function failureNote({ status, message }) {
  const why = format.sentence(format.visible(message));
  return status === 403
    ? element("p.note", "Usage, graphs and events are withheld. ", withCode(why))
    : element("p.note", `Usage is unavailable: ${why}`);
}
