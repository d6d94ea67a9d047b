// The cost over time, and the stretch of it that the rest of the page is about.

import { byId, clamp, make, onKeys, sum } from "./dom.js";
import { formatAmount } from "./format.js";

/** @import { Event, Slices } from "./data.js" */

const MOST_TICKS = 10;
const MOST_SEPARATE_BARS = 200;
const COLOURS = 6;
const DAY_MS = 86_400_000;
const TICK_SECONDS = [
  ...[0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30].map((minutes) => 60 * minutes),
  ...[1, 2, 3, 6, 12, 24, 48, 168, 720].map((hours) => 3600 * hours),
];

/**
 * Bars from `bottom` to `top`, which are fractions of the height, by slice.
 * @param {ArrayLike<number>} top
 * @param {ArrayLike<number>} bottom
 */
function bars(top, bottom = []) {
  const width = top.length > MOST_SEPARATE_BARS ? 1 : 0.92;
  return Array.from(top, (height, slice) => {
    const base = bottom[slice] ?? 0;
    const left = slice + (1 - width) / 2;
    return height > base ? `M${left} ${1 - base}V${1 - height}h${width}V${1 - base}z` : "";
  }).join("");
}

/** @param {number[]} heights Fractions of the whole height, by slice. */
function outline(heights) {
  return heights
    .map((height, slice) => {
      if (!height) return "";
      return heights[slice - 1] ? `V${1 - height}h1` : `M${slice} ${1 - height}h1`;
    })
    .join("");
}

/**
 * Turns the changes of a level into the level at the end of each slice.
 * @param {Float64Array} changes
 */
function accumulate(changes) {
  for (let slice = 1; slice < changes.length; slice++) changes[slice] += changes[slice - 1];
}

export class Timeline {
  /** The selection runs from one of these slices to the other. */
  #anchor = -1;
  #head = -1;
  #slices;
  #changed;

  /**
   * @param {Slices} slices
   * @param {() => void} changed
   */
  constructor(slices, changed) {
    this.#slices = slices;
    this.#changed = changed;
    const view = byId("timeline");
    /** @param {PointerEvent} event */
    const sliceAt = ({ clientX }) => {
      const { left, width } = view.getBoundingClientRect();
      return Math.floor(((clientX - left) / width) * slices.count);
    };
    view.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      view.setPointerCapture(event.pointerId);
      this.#place(sliceAt(event), sliceAt(event));
    });
    view.addEventListener("pointermove", (event) => {
      if (view.hasPointerCapture(event.pointerId)) this.#place(this.#anchor, sliceAt(event));
    });
    view.addEventListener("lostpointercapture", changed);
    byId("all-time").addEventListener("click", () => {
      this.#clear();
      view.focus();
    });
    onKeys(view, {
      ArrowLeft: () => this.#move(-1, false),
      ArrowRight: () => this.#move(1, false),
      "Shift+ArrowLeft": () => this.#move(-1, true),
      "Shift+ArrowRight": () => this.#move(1, true),
      Escape: () => this.#clear(),
    });
    byId("bars").setAttribute("viewBox", `0 0 ${slices.count} 1`);
    byId("time").hidden = slices.count < 2;
    this.#drawTicks();
    this.#drawSelection();
  }

  /** The selected slices, from `start` up to but not including `end`. */
  get range() {
    if (this.#anchor < 0) return { start: 0, end: this.#slices.count };
    const ends = [this.#anchor, this.#head];
    return { start: Math.min(...ends), end: Math.max(...ends) + 1 };
  }

  /** When the selected time ends, in words. */
  get end() {
    return this.#time(this.range.end, this.#slices.width / 1e6);
  }

  /**
   * @param {{all: Float64Array, services: Map<string, Float64Array>, below: Float64Array}} layers
   *   Weights by slice: of all rows, of the chosen tasks, and of those below the chosen function.
   * @param {Event} event
   */
  draw({ all, services, below }, { unit, recorded, cores, level }) {
    const { width, count } = this.#slices;
    if (level) [all, below, ...services.values()].forEach(accumulate);
    // A slice that was recorded in part is drawn at its rate, unless that is mostly chance.
    const shares = Array.from(all, (_, slice) =>
      recorded ? Math.max((recorded[slice] * 1e6) / width, 0.1) : 1,
    );
    const peak = Math.max(...shares.map((share, slice) => all[slice] / share));
    const heights = (/** @type {Float64Array} */ weights) =>
      shares.map((share, slice) => weights[slice] / share / peak);
    const stack = this.#stack(services);
    const isStacked = stack.length > 1;
    let bottom = Array(count).fill(0);
    const paths = stack.map(({ style, weights }) => {
      const path = document.createElementNS(byId("bars").namespaceURI, "path");
      const top = heights(weights).map((height, slice) => height + bottom[slice]);
      path.setAttribute("class", style);
      path.setAttribute("d", bars(top, bottom));
      bottom = top;
      return path;
    });
    const keys = isStacked ? stack.map(({ style, name }) => make("li", style, name)) : [];
    if (this.#drawGaps(recorded ?? [], all)) keys.push(make("li", "gap", "not recorded"));
    byId("time").classList.toggle("stacked", isStacked);
    byId("bars-all").setAttribute("d", bars(heights(all)));
    byId("bars-tasks").replaceChildren(...paths);
    byId("bars-function").setAttribute("d", (isStacked ? outline : bars)(heights(below)));
    byId("services").replaceChildren(...keys);
    const amount = cores ? formatAmount((peak * 1e9) / width, "cores") : formatAmount(peak, unit);
    const span = level ? "" : ` in ${formatAmount(width, "nanoseconds")}`;
    byId("peak").textContent = `peak ${amount}${span}`;
  }

  /**
   * The layers from the bottom up. Services get colours by their peaks, so that a short spike has
   * one, and the others share a layer.
   * @param {Map<string, Float64Array>} services
   */
  #stack(services) {
    const ranked = [...services]
      .map(([name, weights]) => ({ name, weights, peak: Math.max(...weights) }))
      .sort((a, b) => b.peak - a.peak);
    const named = ranked.splice(0, ranked.length > 1 ? COLOURS : 0);
    const layers = named
      .sort((a, b) => sum(b.weights) - sum(a.weights))
      .map(({ name, weights }, i) => ({ name, weights, style: `service${i}` }));
    const rest = new Float64Array(this.#slices.count).map((_, slice) =>
      sum(ranked.map(({ weights }) => weights[slice])),
    );
    if (ranked.length) layers.push({ name: `${ranked.length} more`, weights: rest, style: "rest" });
    return layers;
  }

  /**
   * Hatches the slices that were not recorded, and returns whether there are any.
   * @param {number[]} recorded
   * @param {Float64Array} weights
   */
  #drawGaps(recorded, weights) {
    const isGap = recorded.map((ms, slice) => ms < 50 && !weights[slice]);
    // The last count of a recording's time can lie just past the end of a slice.
    if (!isGap.at(-2)) isGap.pop();
    const gaps = [];
    for (let start = isGap.indexOf(true); start >= 0;) {
      let end = start;
      while (isGap[end]) end++;
      const gap = make("div");
      gap.style.left = `${(100 * start) / recorded.length}%`;
      gap.style.width = `${(100 * (end - start)) / recorded.length}%`;
      gaps.push(gap);
      start = isGap.indexOf(true, end);
    }
    byId("gaps").replaceChildren(...gaps);
    return gaps.length > 0;
  }

  /**
   * When `slice` begins, in milliseconds on the local clock or else since the session's start.
   * @param {number} slice
   */
  #moment(slice) {
    const { clock, first, width } = this.#slices;
    if (!clock) return { ms: ((first + slice) * width) / 1e6, zone: "" };
    const zone = clock.zones.filter((each) => each.slice <= slice).at(-1) ?? clock.zones[0];
    return { ms: clock.start + (slice * width) / 1e6 + 1000 * zone.offset, zone: zone.name };
  }

  /**
   * @param {number} slice
   * @param {number} stepMs The time is a multiple of this.
   * @param {number} [before] A slice whose date and zone need not be repeated.
   */
  #time(slice, stepMs, before) {
    const { ms, zone } = this.#moment(slice);
    const { clock } = this.#slices;
    if (!clock) return `${Number((ms / 1000).toFixed(3))} s`;
    const text = new Date(ms).toISOString();
    const last = before === undefined ? undefined : this.#moment(before);
    const isNewDay = !last || Math.floor(last.ms / DAY_MS) !== Math.floor(ms / DAY_MS);
    return [
      isNewDay && text.slice(0, 10),
      text.slice(11, stepMs % 1000 ? 21 : stepMs % 60_000 ? 19 : 16),
      clock.zones.length > 1 && last?.zone !== zone && zone,
    ]
      .filter(Boolean)
      .join(" ");
  }

  #drawTicks() {
    const { count, width } = this.#slices;
    const sliceMs = width / 1e6;
    const step =
      TICK_SECONDS.map((seconds) => Math.round(1000 * seconds)).find(
        (ms) => ms >= sliceMs && (count * sliceMs) / ms <= MOST_TICKS,
      ) ?? sliceMs * Math.ceil(count / MOST_TICKS);
    let last;
    for (let slice = 0; slice < count; slice++) {
      if (this.#moment(slice).ms % step >= sliceMs) continue;
      const tick = make("span", "", this.#time(slice, step % sliceMs ? sliceMs : step, last));
      tick.style.left = `${(100 * slice) / count}%`;
      byId("ticks").append(tick);
      last = slice;
    }
  }

  #drawSelection() {
    const { start, end } = this.range;
    const selection = byId("selection");
    selection.hidden = byId("all-time").hidden = this.#anchor < 0;
    selection.style.left = `${(100 * start) / this.#slices.count}%`;
    selection.style.width = `${(100 * (end - start)) / this.#slices.count}%`;
    const step = this.#slices.width / 1e6;
    byId("range").textContent = `${this.#time(start, step)} to ${this.#time(end, step, start)}`;
  }

  /**
   * @param {number} anchor
   * @param {number} head
   */
  #place(anchor, head) {
    this.#anchor = clamp(anchor, 0, this.#slices.count - 1);
    this.#head = clamp(head, 0, this.#slices.count - 1);
    this.#drawSelection();
  }

  /**
   * @param {number} step
   * @param {boolean} stretches
   */
  #move(step, stretches) {
    const { start, end } = this.range;
    const last = this.#slices.count - 1;
    if (this.#anchor < 0) this.#place(step > 0 ? 0 : last, step > 0 ? 0 : last);
    else if (stretches) this.#place(this.#anchor, this.#head + step);
    else if (start + step >= 0 && end + step <= last + 1) {
      this.#place(this.#anchor + step, this.#head + step);
    }
    this.#changed();
  }

  #clear() {
    this.#anchor = this.#head = -1;
    this.#drawSelection();
    this.#changed();
  }
}
