// A lane for each thread: when it ran, waited for a CPU or was blocked, and the critical path.

import { byId, clamp, fill, make, onKeys, selectById, sum } from "./dom.js";
import { baseName, formatAmount, formatCount } from "./format.js";

/** @import { Context, LaneData, ProfileData } from "./data.js" */

/**
 * A lane within the shown time, and its microseconds there in each of LANE_PARTS.
 * @typedef {{lane: LaneData, context: Context, name: string, times: number[]}} ShownLane
 */

const LANE_STATES = ["running", "runnable", "blocked", "lost"];
const LANE_PARTS = [...LANE_STATES, "critical"];
const CRITICAL = LANE_STATES.length;
const LANE_PIXELS = 20;
const LABEL_PIXELS = 14;
const OVERVIEW_PIXELS = 360;
/** The states of a lane take this part of its height, and the critical path lies below them. */
const STATES_HEIGHT = 0.6;
const MOST_LINKS = 400;
const LANE_TICK_PIXELS = 90;

/**
 * Calls `visit` for each stretch in `numbers` that has time from `from` to `to`.
 * @param {number[]} numbers
 * @param {number} partCount
 * @param {{from: number, to: number}} time
 * @param {(start: number, end: number, shares: number[]) => void} visit
 */
function eachStretch(numbers, partCount, { from, to }, visit) {
  for (let i = 0; i < numbers.length; i += 2 + partCount) {
    const [start, length] = [numbers[i], numbers[i + 1]];
    if (!length || start >= to || start + length <= from) continue;
    const shares = numbers.slice(i + 2, i + 2 + partCount).map((part) => part / length);
    visit(Math.max(start, from), Math.min(start + length, to), shares);
  }
}

/** @param {number} microseconds */
function laneTime(microseconds) {
  return formatAmount(1000 * microseconds, "nanoseconds");
}

export class Lanes {
  #data;
  #list;
  /** @type {ShownLane[]} Those that the filters leave, and those of them that are drawn. */
  #admitted = [];
  /** @type {ShownLane[]} */
  #shown = [];
  /** In microseconds since the first slice. */
  #time = { from: 0, to: 1 };
  #extent;
  #cursor = -1;
  #lanePixels = LANE_PIXELS;

  /** @param {ProfileData} data */
  constructor(data) {
    this.#data = data;
    this.#list = data.lanes?.list ?? [];
    this.#extent = { from: Infinity, to: 0 };
    for (const { states } of this.#list) {
      eachStretch(states, CRITICAL, { from: 0, to: Infinity }, (start, end) => {
        this.#extent.from = Math.min(this.#extent.from, start);
        this.#extent.to = Math.max(this.#extent.to, end);
      });
    }
    byId("threads").hidden = byId("lane-keys").hidden = !this.#list.length;
    const view = byId("lanes");
    byId("lane-layout").addEventListener("change", () => this.#draw());
    view.addEventListener("pointermove", ({ clientY }) => {
      const { top } = byId("lane-sheet").getBoundingClientRect();
      this.#point(Math.floor((clientY - top) / this.#lanePixels));
    });
    /** @param {number} step */
    const move = (step) => {
      this.#point(this.#cursor + step);
      byId("lane-cursor").scrollIntoView({ block: "nearest" });
    };
    onKeys(view, { ArrowUp: () => move(-1), ArrowDown: () => move(1) });
    new ResizeObserver(() => this.#drawTicks()).observe(view);
  }

  /**
   * @param {{start: number, end: number}} range The selected slices.
   * @param {boolean[]} admitted By context.
   */
  show({ start, end }, admitted) {
    if (!this.#list.length) return;
    const width = this.#data.timeline.width / 1000;
    const from = Math.max(start * width, this.#extent.from);
    this.#time = { from, to: Math.max(from + 1, Math.min(end * width, this.#extent.to)) };
    this.#admitted = this.#list
      .filter(({ contexts }) => contexts.some((context) => admitted[context]))
      .map((lane) => this.#measure(lane))
      .filter(({ times }) => sum(times) > 0);
    this.#draw();
  }

  /**
   * @param {LaneData} lane
   * @returns {ShownLane}
   */
  #measure(lane) {
    const context = this.#data.contexts[lane.contexts[lane.contexts.length - 1]];
    const times = LANE_PARTS.map(() => 0);
    eachStretch(lane.states, CRITICAL, this.#time, (start, end, shares) =>
      shares.forEach((share, part) => (times[part] += share * (end - start))),
    );
    eachStretch(lane.critical, 1, this.#time, (start, end, [share]) => {
      times[CRITICAL] += share * (end - start);
    });
    const name = lane.name ?? `${context.thread ?? baseName(context.application)} ${context.tid}`;
    return { lane, context, name, times };
  }

  #draw() {
    const all = this.#admitted;
    const menu = selectById("lane-layout");
    const hasPath = all.some(({ times }) => times[CRITICAL]);
    const isCrowded = all.length * LANE_PIXELS > OVERVIEW_PIXELS;
    menu.options[1].hidden = !isCrowded;
    menu.options[2].hidden = !hasPath;
    if (menu.selectedOptions[0].hidden) menu.selectedIndex = 0;
    menu.hidden = !isCrowded && !hasPath;
    const shown = menu.value === "path" ? all.filter(({ times }) => times[CRITICAL]) : all;
    this.#shown = shown;
    this.#lanePixels =
      menu.value === "list" ? LANE_PIXELS : Math.min(LANE_PIXELS, OVERVIEW_PIXELS / shown.length);
    byId("lane-sheet").style.height = `${shown.length * this.#lanePixels}px`;
    byId("threads").classList.toggle("thin", this.#lanePixels < LABEL_PIXELS / 2);

    const running = sum(all.map(({ times }) => times[0])) / (this.#time.to - this.#time.from);
    const leftOut = this.#data.lanes?.leftOut;
    byId("lane-count").textContent =
      `${formatCount(all.length)}, with ${running.toFixed(2)} running on average` +
      (leftOut ? `; ${formatCount(leftOut)} that ran least are left out` : "");
    const keys = LANE_PARTS.filter((_, part) => all.some(({ times }) => times[part]));
    fill(
      byId("lane-legend"),
      keys.map((key) => make("li", key, key === "critical" ? "critical path" : key)),
    );
    this.#drawShapes();
    this.#drawLabels();
    this.#drawTicks();
    this.#point(this.#ranked()[0] ?? -1);
  }

  /** The indices of the shown lanes: first by their time on the path, then by running time. */
  #ranked() {
    const times = this.#shown.map((shown) => shown.times);
    return [...times.keys()].sort(
      (a, b) => times[b][CRITICAL] - times[a][CRITICAL] || times[b][0] - times[a][0],
    );
  }

  /** Where a thread was in several states within a stretch, they are stacked by their shares. */
  #drawShapes() {
    const { from, to } = this.#time;
    const x = (/** @type {number} */ time) => ((1000 * (time - from)) / (to - from)).toFixed(3);
    const isThin = this.#lanePixels < LABEL_PIXELS / 2;
    const [top, height] = isThin ? [0, 1] : [0.1, STATES_HEIGHT];
    const [markTop, markHeight] = isThin ? [0, 1] : [0.72, 0.2];
    const shapes = LANE_PARTS.map(() => "");
    /** @type {(part: number, start: number, end: number, y: number, size: number) => void} */
    const box = (part, start, end, y, size) => {
      if (size > 0) shapes[part] += `M${x(start)} ${y.toFixed(3)}H${x(end)}v${size.toFixed(3)}`;
      if (size > 0) shapes[part] += `H${x(start)}z`;
    };
    /** @type {{start: number, end: number, y: number}[]} */
    const legs = [];
    this.#shown.forEach(({ lane }, row) => {
      eachStretch(lane.states, CRITICAL, this.#time, (start, end, shares) => {
        let y = row + top + height;
        shares.forEach((share, part) =>
          box(part, start, end, (y -= share * height), share * height),
        );
      });
      eachStretch(lane.critical, 1, this.#time, (start, end, [share]) => {
        box(CRITICAL, start, end, row + markTop, Math.min(share, 1) * markHeight);
        legs.push({ start, end, y: row + markTop + markHeight / 2 });
      });
    });
    legs.sort((a, b) => a.start - b.start);
    const links = legs.flatMap(({ start, y }, i) =>
      i && legs[i - 1].end === start && legs[i - 1].y !== y
        ? `M${x(start)} ${legs[i - 1].y}V${y}`
        : [],
    );
    LANE_PARTS.forEach((name, part) => byId(`lane-${name}`).setAttribute("d", shapes[part]));
    const isPlain = links.length <= MOST_LINKS && legs.length <= 2 * MOST_LINKS;
    byId("lane-links").setAttribute("d", isPlain ? links.join("") : "");
    byId("lane-shapes").setAttribute("viewBox", `0 0 1000 ${this.#shown.length || 1}`);
  }

  /** Where not all names fit, the lanes that matter most get theirs. */
  #drawLabels() {
    const height = this.#shown.length * this.#lanePixels;
    /** @type {Map<number, number>} The top of each label, by its lane. */
    const tops = new Map();
    for (const row of this.#ranked()) {
      const top = clamp(
        (row + 0.5) * this.#lanePixels - LABEL_PIXELS / 2,
        0,
        height - LABEL_PIXELS,
      );
      const fits =
        this.#lanePixels >= LABEL_PIXELS ||
        [...tops.values()].every((other) => Math.abs(other - top) >= LABEL_PIXELS);
      if (fits) tops.set(row, top);
    }
    const labels = [...tops]
      .sort(([a], [b]) => a - b)
      .map(([row, top]) => {
        const { name, times, context } = this.#shown[row];
        const label = make("li", times[CRITICAL] ? "on-path" : "", name);
        label.classList.toggle("inner", context.tid !== context.pid);
        label.style.top = `${top}px`;
        return label;
      });
    fill(byId("lane-names"), labels);
  }

  #drawTicks() {
    const { first, width } = this.#data.timeline;
    const [from, to] = [this.#time.from, this.#time.to].map(
      (time) => time + (first * width) / 1000,
    );
    const { clientWidth } = byId("lane-plot");
    const least = (to - from) / Math.max(2, clientWidth / LANE_TICK_PIXELS);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const ticks = [];
    for (let i = Math.ceil(from / step); i * step < to; i++) {
      const tick = make("span", "", `${Number(((i * step) / 1e6).toFixed(6))} s`);
      tick.style.left = `${(100 * (i * step - from)) / (to - from)}%`;
      ticks.push(tick);
    }
    byId("lane-ticks").style.marginLeft = `${byId("lane-names").clientWidth + 12}px`;
    byId("lane-ticks").style.width = `${clientWidth}px`;
    fill(byId("lane-ticks"), ticks);
  }

  /** @param {number} row */
  #point(row) {
    this.#cursor = clamp(row, 0, this.#shown.length - 1);
    const shown = this.#shown[this.#cursor];
    const cursor = byId("lane-cursor");
    cursor.hidden = !shown;
    if (!shown) {
      byId("lane-status").textContent = "No thread fits the filters.";
      return;
    }
    const { lane, context, name, times } = shown;
    const figures = LANE_PARTS.flatMap((part, i) =>
      times[i] ? `${i === CRITICAL ? "on the path" : part} ${laneTime(times[i])}` : [],
    );
    const ids = `pid ${context.pid}` + (context.tid === context.pid ? "" : `, tid ${context.tid}`);
    cursor.style.top = `${this.#cursor * this.#lanePixels}px`;
    cursor.style.height = `${this.#lanePixels}px`;
    byId("lane-status").replaceChildren(
      make("b", "", name),
      make("span", "", figures.join(" · ")),
      make("small", "", `${ids} · ${lane.command ?? context.application}`),
    );
  }
}
