// Numbers and names as text.

import { make } from "./dom.js";

/** @import { Func, ValueType } from "./data.js" */

/** @type {Record<string, {step: number, names: string[]}>} */
const SCALES = {
  nanoseconds: { step: 1000, names: ["ns", "µs", "ms", "s"] },
  microseconds: { step: 1000, names: ["µs", "ms", "s"] },
  bytes: { step: 1024, names: ["B", "KiB", "MiB", "GiB", "TiB"] },
};

const WHOLE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

const PLAIN_SCALE = { step: 1000, names: ["", "k", "M", "G", "T", "P"] };
const LONGEST_PLAIN_AMOUNT = 999_999;

/** @param {number} count */
export function formatCount(count) {
  return WHOLE_NUMBERS.format(count);
}

/**
 * Short enough for a column.
 * @param {number} amount
 * @param {string} unit
 * @returns {string}
 */
export function formatAmount(amount, unit) {
  const scale = SCALES[unit] ?? (Math.abs(amount) > LONGEST_PLAIN_AMOUNT && PLAIN_SCALE);
  if (!amount) return "0";
  // The amount is in nanoseconds a second.
  if (unit === "cores") return `${Number((amount / 1e9).toPrecision(3))} cores`;
  if (unit === "millionths") {
    const count = amount / 1e6;
    return Math.abs(count) < 1000
      ? `${Number(count.toPrecision(4))}`
      : formatAmount(count, "count");
  }
  // The mean of several runs can be a fraction.
  if (!scale) return Math.abs(amount) < 10 ? `${Number(amount.toFixed(2))}` : formatCount(amount);
  let power = 0;
  for (; Math.abs(amount) >= scale.step && power < scale.names.length - 1; power++) {
    amount /= scale.step;
  }
  const digits = power && Math.abs(amount) < 100 ? amount.toPrecision(3) : formatCount(amount);
  return `${digits} ${scale.names[power]}`;
}

/**
 * @param {number} amount
 * @param {string} unit
 */
export function formatChange(amount, unit) {
  return (amount < 0 ? "−" : "+") + formatAmount(Math.abs(amount), unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent && percent < 0.005 ? "<0.01%" : `${percent.toFixed(2)}%`;
}

/**
 * "1.20 s · 1,197 samples". Some value types have no count.
 * @param {{weight: number, count: number}} cost
 * @param {ValueType} valueType
 */
export function formatCost({ weight, count }, valueType) {
  const { unit, counted } = valueType;
  const amount =
    formatAmount(weight, unit) +
    (unit in SCALES || ["count", "millionths"].includes(unit) ? "" : ` ${unit}`);
  if (!count || !counted) return amount;
  const number = `${formatCount(count)} ${counted}`;
  return unit === "count" && weight === count ? number : `${amount} · ${number}`;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1) || path;
}

/** @param {{path: string, shortPath?: string}} image */
export function imageName({ path, shortPath }) {
  return shortPath ?? baseName(path);
}

/**
 * A function's name, with the colour of its kind and a tag if it is inlined.
 * @param {Func} func
 */
export function nameLabel(func) {
  const label = make("span", `label ${func.kind}`, make("span", "name", func.brief));
  if (func.inlined) label.append(make("span", "tag", "inlined"));
  if (func.brief !== func.name) label.append(make("span", "whole", func.name));
  label.title = func.name;
  return label;
}

/**
 * Where a function is, in words, so that colour is never the only sign of it.
 * @param {Func} func
 */
export function formatOrigin(func) {
  return func.path && `${func.inlined ? "inlined, " : ""}${func.kind}: ${func.path}`;
}
