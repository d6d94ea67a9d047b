// The page of a diff. Only what opdiff found significant has colour, and it has a sign as well.

import { CallTree } from "./calls.js";
import { searchMatches, searchTest, setUpChrome } from "./chrome.js";
import { readFunctions } from "./data.js";
import { byId, inputById, make, selectById } from "./dom.js";
import { Flame } from "./flame.js";
import { formatAmount, formatChange, formatCount, imageName, nameLabel } from "./format.js";
import { Table } from "./table.js";

/** @import { Changes, DiffData } from "./data.js" */
/** @import { Frame } from "./flame.js" */
/** @import { Column } from "./table.js" */

/** In the order of enum pp_verdict, and then cost that only moved, and what no test could judge. */
const VERDICTS = [
  { name: "within noise", colour: "noise", sign: "" },
  { name: "slower", colour: "up", sign: "▲ " },
  { name: "faster", colour: "down", sign: "▼ " },
  { name: "new", colour: "up", sign: "▲ " },
  { name: "gone", colour: "down", sign: "▼ " },
  { name: "moved", colour: "noise", sign: "↔ " },
  { name: "untested", colour: "noise", sign: "" },
];

/** Bytes and counts are not slow. */
const VERDICTS_OF_AMOUNTS = VERDICTS.map((verdict) => ({
  ...verdict,
  name: { slower: "more", faster: "less" }[verdict.name] ?? verdict.name,
}));

/** @param {string} unit */
function verdictsFor(unit) {
  return ["nanoseconds", "events"].includes(unit) ? VERDICTS : VERDICTS_OF_AMOUNTS;
}

/** The title of the table, and that of the column with the names. */
const ROW_TITLES = {
  self: ["Functions", "Function"],
  inclusive: ["Functions, inclusive", "Function"],
  lines: ["Lines", "Line"],
  cgroups: ["Cgroups", "Cgroup"],
  processes: ["Processes", "Process"],
  threads: ["Threads", "Thread"],
  services: ["Services", "Service"],
  instances: ["Instances", "Instance"],
  hosts: ["Hosts", "Host"],
};

/** A change of this part of the larger side gets the strong colour. */
const LARGE_CHANGE = 1 / 3;

/**
 * @param {Changes} changes
 * @param {number} index
 * @param {string} unit
 */
function changeAt(changes, index, unit) {
  const [before, after] = [changes.before[index], changes.after[index]];
  const [amount, margin] = [after - before, changes.margins[index]];
  const ratio = amount ? amount / before : 0;
  return {
    before,
    after,
    amount,
    ratio,
    percent: before ? `${ratio < 0 ? "−" : "+"}${Math.abs(100 * ratio).toFixed(1)}%` : "",
    interval: () =>
      margin === null
        ? "unknown"
        : `${formatChange(amount - margin, unit)} to ${formatChange(amount + margin, unit)}`,
    verdict: verdictsFor(unit)[changes.verdicts[index]],
  };
}

/** @typedef {ReturnType<typeof changeAt> & DiffData["rows"][0] & {name: string}} DiffRow */

export class DiffPage {
  #chosen = -1;
  #data;
  #funcs;
  #tree;
  #flame;
  /** @type {Table<DiffRow>} */
  #table;

  /** @param {DiffData} data */
  constructor(data) {
    const { before, after } = data;
    const commands = new Set([before, after].map(({ command, session }) => command ?? session));
    const sessions = [before, after].map(({ session, directory }) =>
      before.directory === after.directory ? session : `${session} in ${directory}`,
    );
    setUpChrome(data, [...commands].join(" → "), sessions.join(" → "));
    inputById("noise").checked = data.all;
    this.#data = data;
    this.#funcs = readFunctions(data);
    this.#tree = CallTree.read(data);
    this.#flame = new Flame({
      figures: (frame) => this.#figures(frame),
      look: (frame) => this.#look(frame),
      choose: ({ id }) => this.#choose(id),
    });
    this.#table = new Table(byId("functions"), "Change", (row) => this.#choose(row.function ?? -1));
    byId("functions-title").textContent = ROW_TITLES[data.kind][0];
    byId("findings").append(...data.findings.map((line) => make("p", "", line)));
    const [, up, down] = verdictsFor(data.events[0].unit);
    byId("legend").append(
      make("li", "up large", `▲ ${up.name} or new`),
      make("li", "down large", `▼ ${down.name} or gone`),
      make("li", "noise", data.events[0].nodes.margins[0] === null ? "untested" : "within noise"),
    );
    byId("event").addEventListener("change", () => this.#showEvent());
    byId("widths").addEventListener("change", () => this.#flame.show(this.#frame(0)));
    byId("search").addEventListener("input", () => this.#showRows());
    byId("noise").addEventListener("change", () => this.#showRows());
    this.#showEvent();
  }

  get #event() {
    return this.#data.events[selectById("event").selectedIndex];
  }

  #showEvent() {
    const [verdict, ...details] = this.#event.verdict;
    byId("verdict").textContent = verdict;
    byId("runs").textContent = details.join("\n");
    this.#flame.show(this.#frame(0));
    this.#showRows();
  }

  /**
   * By default both sides count towards the width, so that what is new or gone can be seen.
   * @param {number} node
   * @returns {Frame}
   */
  #frame(node, changes = this.#event.nodes, side = selectById("widths").value) {
    return {
      func: this.#funcs[this.#tree.functions[node]],
      node,
      weight:
        (side === "after" ? 0 : changes.before[node]) +
        (side === "before" ? 0 : changes.after[node]),
      count: 0,
      expand: () => this.#tree.children(node).map((child) => this.#frame(child, changes, side)),
    };
  }

  /** @param {Frame} frame */
  #look({ node = 0 }) {
    const { before, after, amount, verdict } = changeAt(this.#event.nodes, node, this.#event.unit);
    const isLarge = Math.abs(amount) >= LARGE_CHANGE * Math.max(before, after);
    return { classes: verdict.colour + (isLarge ? " large" : ""), sign: verdict.sign };
  }

  /** @param {Frame} frame */
  #figures({ node }) {
    if (node === undefined) return "";
    const { nodes, unit } = this.#event;
    const { before, after, percent, interval, verdict } = changeAt(nodes, node, unit);
    const perSecond = unit === "cores" ? "" : " a second";
    const per = this.#data.byRate ? perSecond : " a run";
    const costs = `${formatAmount(before, unit)} → ${formatAmount(after, unit)}${per}`;
    return [verdict.name, costs, percent, `95% interval ${interval()}`].filter(Boolean).join(" · ");
  }

  /** @returns {Column<DiffRow>[]} */
  #columns() {
    const { unit } = this.#event;
    const image = (/** @type {DiffRow} */ row) => {
      const images = [this.#funcs[row.function ?? 0], { path: row.application ?? "" }];
      return [...new Set(images.filter(({ path }) => path).map(imageName))].join(" in ");
    };
    return [
      {
        title: "Before",
        style: "number",
        key: (row) => row.before,
        cell: (row) => formatAmount(row.before, unit),
      },
      {
        title: "After",
        style: "number",
        key: (row) => row.after,
        cell: (row) => formatAmount(row.after, unit),
      },
      {
        title: "Change",
        style: "number",
        key: (row) => Math.abs(row.amount),
        cell: (row) => formatChange(row.amount, unit),
      },
      { title: "%", style: "number", key: (row) => row.ratio, cell: (row) => row.percent },
      {
        title: "95% interval",
        style: "range",
        key: (row) => row.amount,
        cell: (row) => row.interval(),
      },
      {
        title: "Verdict",
        style: "short",
        key: ({ verdict }) => verdict.name,
        cell: ({ verdict }) => make("span", `pill ${verdict.colour}`, verdict.sign + verdict.name),
      },
      {
        title: ROW_TITLES[this.#data.kind][1],
        style: "wide",
        key: (row) => row.name,
        cell: (row) => row.line ?? nameLabel(this.#funcs[row.function ?? 0]),
      },
      { title: "Image", style: "short", key: image, cell: image },
    ];
  }

  #showRows() {
    const { rows, unit } = this.#event;
    const test = searchTest();
    const matches = searchMatches(this.#funcs);
    const found = this.#data.rows
      .map((row, index) => ({
        ...row,
        ...changeAt(rows, index, unit),
        name: row.line ?? this.#funcs[row.function ?? 0].brief,
      }))
      .filter((row) => row.before || row.after)
      .filter((row) => !test || (row.line ? test(row.line) : matches?.[row.function ?? 0]));
    const listed = found.filter((row) => inputById("noise").checked || row.verdict.sign);
    byId("function-count").textContent =
      `${formatCount(listed.length)} of ${formatCount(found.length)}`;
    this.#table.show(this.#columns(), listed, "None changed significantly.");
    this.#choose(this.#chosen);
  }

  /** @param {number} id */
  #choose(id) {
    this.#chosen = id;
    this.#table.highlight((row) => row.function === id);
    this.#flame.highlight(searchMatches(this.#funcs), id);
  }
}
