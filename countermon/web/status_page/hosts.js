// The verdict on each host, with what to do about it.

import { address } from "./address.js";
import { badge, byId, element, fill, fillDetails } from "./dom.js";
import * as format from "./format.js";

const MOST_SHOWN = 4;
const ORDER = ["down", "affected", "suspect", "unknown", "healthy"];

const VERDICTS = {
  affected: [
    "has 32-bit counters, so other tools can miscount its guests",
    "Graph and bill from countermon, which corrects them. A 64-bit dom0 with Linux 4.10 or later ends netback's fault.",
  ],
  suspect: [
    "may have 32-bit counters",
    "Bill from countermon. The verdict settles once a guest has moved a few GB.",
  ],
  healthy: ["has sound counters", "Nothing needs doing."],
  unknown: ["cannot be judged", "If it runs Xen guests, the verdict comes with their traffic."],
};

function words(host, source) {
  if (!source.up)
    return ["cannot be polled", source.error, "Counting resumes by itself once it can."];
  const [verdict, remedy] = VERDICTS[host.verdict];
  const onlyTheAgent = "Poll its 64-bit columns, with SNMP v2c or v3.";
  return [verdict, host.message, host.basis === "type" ? onlyTheAgent : remedy];
}

function draw({ host, source }) {
  const [verdict, evidence, remedy] = words(host, source);
  const href = address({ list: "interfaces", filter: `"${host.target}"`, sort: "" });
  const name = host.target === "local" ? "This host" : format.visible(host.target);
  const read =
    source.age_seconds == null ? "never read" : `read ${format.age(source.age_seconds)} ago`;
  const pace = source.up ? `polled every ${format.duration(source.interval_seconds)}` : read;
  return element(
    "li",
    element("span", !source.up && badge("down"), (source.up || host.basis) && badge(host.verdict)),
    element(
      "p",
      element("a", { href, "data-focus": `host ${host.target}` }, element("bdi", name)),
      ` ${verdict}. ${remedy}`,
      element(
        "small",
        [evidence, host.kernel && `Linux ${host.kernel}`, pace].filter(Boolean).join(" · "),
      ),
    ),
  );
}

export function showHosts(report) {
  const sources = new Map(report.sources.map((source) => [source.target, source]));
  const rank = ({ host, source }) => ORDER.indexOf(source.up ? host.verdict : "down");
  const hosts = report.hosts.map((host) => ({ host, source: sources.get(host.target) }));
  hosts.sort((a, b) => rank(a) - rank(b));
  const others = hosts.slice(MOST_SHOWN);
  const tally = ORDER.map((word, index) => [
    others.filter((each) => rank(each) === index).length,
    word,
  ]);
  const summary = tally
    .filter(([number]) => number)
    .map((pair) => pair.join(" "))
    .join(", ");
  fill(byId("hosts"), hosts.slice(0, MOST_SHOWN).map(draw));
  fillDetails(
    byId("other-hosts"),
    `${format.count(others.length, "more host")}: ${summary}`,
    others.map(draw),
  );
}
