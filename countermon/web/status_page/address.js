// The whole view lives in the address, so that it can be sent to someone and Back works.

const INTERVALS = new Map([
  ["", "300"],
  ["5m", "300"],
  ["1m", "60"],
]);

export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The present address, with these changes. An empty value removes its key. */
export function address(changes) {
  const pairs = Object.entries({ ...view(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(pairs)}`;
}

/** Whose polling is judged: "own", or a duration that the daemon reads. */
export const interval = ({ interval: typed = "" }) => INTERVALS.get(typed) ?? typed;
