// Amounts in words, as the commands write them.

const NONE = "–";
const BARS = "▁▂▃▄▅▆▇█";
const POINTS_PER_BAR = 4;

const threeFigures = (value) => (value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

function withPrefix(amount, unit) {
  let value = Math.round(amount);
  for (const prefix of ["", "k", "M", "G", "T"]) {
    if (value < 999.5) return `${threeFigures(value)} ${prefix}${unit}`;
    value /= 1000;
  }
  return `${threeFigures(value)} P${unit}`;
}

export const bytes = (count) => (count == null ? NONE : withPrefix(count, "B"));
export const bits = (perSecond) => (perSecond == null ? NONE : withPrefix(perSecond, "bit/s"));
export const rate = (perSecond) => (perSecond == null ? NONE : bits(perSecond * 8));
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Rounded down, so that only the whole is 100%. The margin is for slots a millisecond short. */
export const share = (ratio) => (ratio == null ? NONE : `${Math.floor(ratio * 100 + 1e-3)}%`);

export function duration(seconds) {
  if (seconds < 1) return `${threeFigures(seconds * 1000)} ms`;
  if (seconds > 365 * 86400) return "over a year";
  for (const [unit, length] of [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ]) {
    if (seconds >= 2 * length || seconds === length)
      return `${threeFigures(seconds / length)} ${unit}`;
  }
  return `${threeFigures(seconds)} s`;
}

export const age = (seconds) =>
  seconds < 120 ? `${Math.round(seconds)} s` : duration(Math.round(seconds / 60) * 60);

/** Rates that end at the same moment, added up, on their own scale. */
export function trend(histories) {
  const sums = [];
  for (const history of histories) {
    history.forEach((value, index) => {
      const place = Math.floor((history.length - 1 - index) / POINTS_PER_BAR);
      const points = Math.min(POINTS_PER_BAR, history.length - place * POINTS_PER_BAR);
      sums[place] = (sums[place] ?? 0) + value / points;
    });
  }
  if (sums.length < 2) return "";
  const peak = Math.max(...sums) || 1;
  return sums
    .reverse()
    .map((sum) => BARS[Math.round((sum / peak) * (BARS.length - 1))])
    .join("");
}

/** Control characters could hide or reorder the text around a name. */
export const visible = (name) =>
  name.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (found) => `\\u{${found.codePointAt(0).toString(16)}}`,
  );

export const sentence = (text) => text.replace(/\.?$/, ".");
