// The page of one profile. The filters choose rows, and every view is a sum of those.

import { CallTree, Costs, Sums } from "./calls.js";
import { searchMatches, setUpChrome } from "./chrome.js";
import { Annotation, showCode } from "./code.js";
import { readFunctions } from "./data.js";
import { byId, inputById, make, meter, onKeys, selectById, sum } from "./dom.js";
import { Flame } from "./flame.js";
import { formatAmount, formatCost, formatCount, formatShare, imageName } from "./format.js";
import { formatOrigin, nameLabel } from "./format.js";
import { Lanes } from "./lanes.js";
import { qualityBlocks } from "./quality.js";
import { Table } from "./table.js";
import { TaskFilter } from "./tasks.js";
import { Timeline } from "./timeline.js";

/** @import { Func, ProfileData } from "./data.js" */
/** @import { Frame } from "./flame.js" */
/** @import { Column } from "./table.js" */

const TABS = ["calls", "source", "assembly"];
const SHADES = 3;

/** @type {Column<Func>} */
const NAME_COLUMN = {
  title: "Function",
  style: "wide",
  key: ({ brief }) => brief,
  cell: nameLabel,
};

/** @type {Column<Func>} */
const IMAGE_COLUMN = {
  title: "Image",
  style: "short",
  key: imageName,
  cell: imageName,
};

export class ProfilePage {
  /** @type {number[]} The rows of the event and the tasks, and those that are also in the time. */
  #taskRows = [];
  /** @type {number[]} */
  #rows = [];
  /** @type {CallTree | undefined} */
  #treeWithoutInlines;
  /** @type {Func | undefined} */
  #chosen;
  /** @type {boolean[] | null} */
  #matches = null;
  #self = new Costs(0);
  #inclusive = new Costs(0);
  /** @type {Column<Func>[]} */
  #ratioColumns = [];
  #tab = TABS[0];
  #data;
  #funcs;
  #tree;
  #sums;
  #flame;
  #timeline;
  #lanes;
  #tasks;
  #tables;

  /** @param {ProfileData} data */
  constructor(data) {
    const subtitle = [data.session, data.host, data.started].filter(Boolean).join(" · ");
    setUpChrome(data, data.title, subtitle);
    const filter = () => this.#filter();
    const choose = (/** @type {Func} */ func) => this.#choose(func);
    this.#data = data;
    this.#funcs = readFunctions(data);
    this.#tree = CallTree.read(data);
    this.#sums = new Sums(this.#tree, this.#funcs, data.rows, []);
    this.#timeline = new Timeline(data.timeline, filter);
    this.#lanes = new Lanes(data);
    this.#tasks = new TaskFilter(data.contexts, filter);
    this.#flame = new Flame({
      figures: (frame) => this.#figures(frame),
      look: (_, func) => ({ classes: `${func.kind} shade${func.id % SHADES}` }),
      choose,
    });
    this.#tables = {
      functions: new Table(byId("functions"), "Self %", choose),
      callers: new Table(byId("callers"), "Share", choose),
      callees: new Table(byId("callees"), "Share", choose),
    };
    this.#listen();
    this.#showLegend();
    byId("accounts").append(...qualityBlocks(data.quality));
    this.#filter();
  }

  get #valueType() {
    return this.#data.events[selectById("event").selectedIndex];
  }

  /** What percentages are of. */
  get #whole() {
    return this.#sums.total.weights[0];
  }

  #listen() {
    byId("event").addEventListener("change", () => this.#filter());
    byId("inlines").addEventListener("change", () => this.#filter());
    byId("search").addEventListener("input", () => this.#search());
    byId("invert").addEventListener("change", () => {
      this.#flame.forgetZoom();
      this.#showFlame();
    });
    TABS.forEach((tab, i) => {
      byId(`tab-${tab}`).addEventListener("click", () => this.#openTab(tab));
      onKeys(byId(`tab-${tab}`), {
        ArrowLeft: () => this.#openTab(TABS[(i + TABS.length - 1) % TABS.length]),
        ArrowRight: () => this.#openTab(TABS[(i + 1) % TABS.length]),
      });
    });
  }

  #showLegend() {
    const kinds = new Set(this.#funcs.map(({ kind }) => kind));
    kinds.delete("application");
    const keys = [...kinds].sort().map((kind) => make("li", kind, kind));
    const hasInlines = this.#funcs.some(({ inlined }) => inlined);
    if (hasInlines) keys.push(make("li", "program inlined", "inlined"));
    byId("legend").append(...keys);
    byId("inlines-label").hidden = !hasInlines;
  }

  #filter() {
    const { rows, contexts } = this.#data;
    const event = selectById("event").selectedIndex;
    const { start, end } = this.#timeline.range;
    const { level } = this.#valueType;
    // A level at the end of the time is the sum of all its changes until then.
    const isInTime = (/** @type {number} */ row) =>
      (level || rows.slices[row] >= start) && rows.slices[row] < end;
    const eventRows = [...rows.events.keys()].filter((row) => rows.events[row] === event);
    const byContext = new Float64Array(contexts.length);
    let eventWeight = 0;
    for (const row of eventRows) {
      if (!level || isInTime(row)) eventWeight += rows.weights[row];
      if (isInTime(row)) byContext[rows.contexts[row]] += rows.weights[row];
    }
    const admitted = this.#tasks.update(byContext);
    this.#lanes.show(this.#timeline.range, admitted);
    this.#taskRows = eventRows.filter((row) => admitted[rows.contexts[row]]);
    this.#rows = this.#taskRows.filter(isInTime);

    const tree = inputById("inlines").checked
      ? this.#tree
      : (this.#treeWithoutInlines ??= this.#tree.withoutInlines(this.#funcs));
    this.#sums = new Sums(tree, this.#funcs, rows, this.#rows);
    this.#self = this.#sums.selfByFunction();
    this.#inclusive = this.#sums.totalBy((id) => id);
    this.#self.round(this.#inclusive);
    this.#divide((row) => admitted[rows.contexts[row]] && isInTime(row));
    const isAll = level ? this.#whole === eventWeight : this.#rows.length === eventRows.length;
    byId("total").textContent = formatCost(this.#sums.total.at(0), this.#valueType);
    byId("total-of").textContent =
      (isAll ? "" : `${formatShare(this.#whole, eventWeight)} of `) +
      this.#valueType.name +
      (level ? ` at ${this.#timeline.end}` : "");
    const { recorded, cores } = this.#valueType;
    const seconds = cores && recorded ? sum(recorded.slice(start, end)) / 1000 : 0;
    if (seconds) byId("total").prepend(`${formatAmount(this.#whole / seconds, "cores")} · `);
    if (!this.#chosen || !this.#inclusive.has(this.#chosen.id)) this.#chosen = this.#hottest();
    this.#showFlame();
    this.#search();
    this.#choose(this.#chosen);
  }

  /**
   * Makes a column of each ratio, for a function together with its callees.
   * @param {(row: number) => unknown} isChosen
   */
  #divide(isChosen) {
    const { rows, ratios } = this.#data;
    const totals = (/** @type {number} */ event) => {
      const own = [...rows.events.keys()].filter((at) => rows.events[at] === event && isChosen(at));
      return new Sums(this.#sums.tree, this.#funcs, rows, own).totalBy((id) => id).weights;
    };
    this.#ratioColumns = ratios.map(({ name, unit, dividend, divisor }) => {
      const [above, below] = [totals(dividend), totals(divisor)];
      const scale = unit === "millionths" ? 1e6 : 1;
      const key = (/** @type {Func} */ { id }) =>
        below[id] ? (scale * above[id]) / below[id] : -1;
      const cell = (/** @type {Func} */ func) =>
        key(func) < 0 ? "" : formatAmount(key(func), unit);
      return { title: name, style: "number", key, cell };
    });
  }

  #hottest() {
    const { weights } = this.#self;
    const func = this.#funcs.reduce((a, b) => (weights[b.id] > weights[a.id] ? b : a));
    return func.id ? func : undefined;
  }

  #showFlame() {
    this.#flame.show(inputById("invert").checked ? this.#sums.bottomUp() : this.#sums.topDown());
  }

  /** @param {Frame} frame */
  #figures(frame) {
    const figures = `${formatShare(frame.weight, this.#whole)} · ${formatCost(frame, this.#valueType)}`;
    const self = frame.node ? this.#sums.self.weights[frame.node] : 0;
    return self ? `${figures} · self ${formatShare(self, this.#whole)}` : figures;
  }

  /**
   * The columns of one cost: its share of `whole`, and its amount.
   * @param {string} shareTitle
   * @param {string} amountTitle
   * @param {Costs} costs
   * @param {number} whole
   * @returns {Column<Func>[]}
   */
  #costColumns(shareTitle, amountTitle, { weights }, whole) {
    const key = (/** @type {Func} */ { id }) => weights[id];
    const { unit } = this.#valueType;
    return [
      {
        title: shareTitle,
        style: "share",
        key,
        cell: (func) => meter(formatShare(key(func), whole), key(func) / whole),
      },
      { title: amountTitle, style: "number", key, cell: (func) => formatAmount(key(func), unit) },
    ];
  }

  /**
   * None, if the value type has no count.
   * @param {Costs} costs
   * @returns {Column<Func>[]}
   */
  #countColumns({ counts }) {
    const title = this.#valueType.counted;
    const key = (/** @type {Func} */ { id }) => counts[id];
    if (!title || !this.#sums.total.counts[0]) return [];
    const cell = (/** @type {Func} */ func) => formatAmount(Math.round(key(func)), "count");
    return [{ title, style: "number", key, cell }];
  }

  /** @param {Costs} costs */
  #functionsIn(costs) {
    return this.#funcs.filter(({ id, kind }) => costs.has(id) && kind !== "application");
  }

  #search() {
    const matches = (this.#matches = searchMatches(this.#funcs));
    const listed = this.#functionsIn(this.#inclusive).filter(({ id }) => !matches || matches[id]);
    // Those of equal self cost, often none, keep this order.
    listed.sort((a, b) => this.#inclusive.weights[b.id] - this.#inclusive.weights[a.id]);
    const found = matches && this.#sums.totalBy((id) => (matches[id] ? 0 : -1)).weights[0];
    byId("found").textContent = found === null ? "" : `${formatShare(found, this.#whole)} match`;
    byId("function-count").textContent = formatCount(listed.length);
    const columns = [
      ...this.#costColumns("Self %", "Self", this.#self, this.#whole),
      ...this.#countColumns(this.#self),
      ...this.#costColumns("Total %", "Total", this.#inclusive, this.#whole),
      ...this.#ratioColumns,
      NAME_COLUMN,
      IMAGE_COLUMN,
    ];
    this.#tables.functions.show(columns, listed, "No function fits the search and the filters.");
    this.#flame.highlight(matches, this.#chosen?.id ?? -1);
  }

  /** @param {Func | undefined} func */
  #choose(func) {
    this.#chosen = func;
    this.#tables.functions.highlight((item) => item === func);
    this.#flame.highlight(this.#matches, func?.id ?? -1);
    byId("detail").hidden = !func;
    byId("timeline-function").textContent = func?.brief ?? "";
    this.#showTimeline();
    if (!func) return;
    const cost = (/** @type {Costs} */ costs) => formatCost(costs.at(func.id), this.#valueType);
    byId("chosen").replaceChildren(nameLabel(func));
    byId("chosen-cost").textContent = `Self ${cost(this.#self)}; total ${cost(this.#inclusive)}`;
    byId("chosen-origin").textContent = formatOrigin(func);
    this.#showTab(func);
  }

  #showTimeline() {
    const { rows, timeline, contexts } = this.#data;
    const { tree } = this.#sums;
    const event = selectById("event").selectedIndex;
    const isBelow = tree.flagBelow(this.#chosen?.id ?? -1);
    const [all, below] = [0, 1].map(() => new Float64Array(timeline.count));
    rows.events.forEach((own, row) => {
      if (own === event) all[rows.slices[row]] += rows.weights[row];
    });
    /** @type {Map<string, Float64Array>} */
    const services = new Map();
    for (const row of this.#taskRows) {
      const name = contexts[rows.contexts[row]].service ?? "(unknown)";
      const weights = services.get(name) ?? new Float64Array(timeline.count);
      services.set(name, weights);
      weights[rows.slices[row]] += rows.weights[row];
      if (isBelow[tree.home(rows.nodes[row])]) below[rows.slices[row]] += rows.weights[row];
    }
    this.#timeline.draw({ all, services, below }, this.#valueType);
  }

  /** @param {string} name */
  #openTab(name) {
    this.#tab = name;
    for (const tab of TABS) {
      byId(`tab-${tab}`).ariaSelected = String(tab === name);
      byId(`tab-${tab}`).tabIndex = tab === name ? 0 : -1;
      byId(tab).hidden = tab !== name;
    }
    byId(`tab-${name}`).focus();
    if (this.#chosen) this.#showTab(this.#chosen);
  }

  /** @param {Func} func */
  #showTab(func) {
    if (this.#tab !== "calls") {
      const code = new Annotation(this.#data, this.#tree, this.#rows, func, this.#valueType);
      showCode(byId(this.#tab), this.#tab === "source" ? code.source() : code.assembly());
      return;
    }
    /**
     * @param {Table<Func>} table
     * @param {string} title
     * @param {Costs} costs
     */
    const show = (table, title, costs) => {
      const columns = [
        ...this.#costColumns("Share", "Cost", costs, this.#inclusive.weights[func.id]),
        ...this.#countColumns(costs),
        { ...NAME_COLUMN, title },
      ];
      table.show(columns, this.#functionsIn(costs), `No ${title.toLowerCase()} was seen.`);
    };
    const callers = this.#sums.totalBy((id, caller) => (id === func.id ? caller : -1));
    const callees = this.#sums.totalBy((id, caller) => (caller === func.id ? id : -1));
    show(this.#tables.callers, "Caller", callers);
    show(this.#tables.callees, "Callee", callees);
  }
}
