// The call tree, and the sums over it. Nodes are numbers, and a parent's is below its children's.

/** @import { Func, Rows, SharedData } from "./data.js" */
/** @import { Frame } from "./flame.js" */

export class CallTree {
  /**
   * @param {Int32Array} parents
   * @param {Int32Array} functions
   * @param {Int32Array} [homes] For each node of the data, its node here, if they differ.
   */
  constructor(parents, functions, homes) {
    this.size = parents.length;
    this.parents = parents;
    this.functions = functions;
    this.homes = homes;
    this.firstChildren = new Int32Array(this.size);
    this.nextSiblings = new Int32Array(this.size);
    for (let node = this.size - 1; node > 0; node--) {
      this.nextSiblings[node] = this.firstChildren[parents[node]];
      this.firstChildren[parents[node]] = node;
    }
  }

  /** @param {SharedData} data */
  static read({ nodes }) {
    const parents = new Int32Array(nodes.steps).map((step, node) => node - step);
    return new CallTree(parents, new Int32Array(nodes.functions));
  }

  /** @param {number} node Of the data. */
  home(node) {
    return this.homes ? this.homes[node] : node;
  }

  /** @param {number} node */
  children(node) {
    const children = [];
    for (let child = this.firstChildren[node]; child; child = this.nextSiblings[child]) {
      children.push(child);
    }
    return children;
  }

  /**
   * The tree in which inlined code belongs to the function that holds it.
   * @param {Func[]} funcs
   */
  withoutInlines(funcs) {
    const homes = new Int32Array(this.size);
    const parents = [0];
    const functions = [0];
    /** @type {Map<number, number>} */
    const known = new Map();
    for (let node = 1; node < this.size; node++) {
      const parent = homes[this.parents[node]];
      const id = this.functions[node];
      const key = parent * funcs.length + id;
      let home = funcs[id].inlined ? parent : known.get(key);
      if (home === undefined) {
        home = parents.push(parent) - 1;
        functions.push(id);
        known.set(key, home);
      }
      homes[node] = home;
    }
    return new CallTree(new Int32Array(parents), new Int32Array(functions), homes);
  }

  /**
   * For each node, 1 if it is a node of the function or lies below one, and otherwise 0.
   * @param {number} id
   */
  flagBelow(id) {
    const flags = new Uint8Array(this.size);
    for (let node = 1; node < this.size; node++) {
      flags[node] = this.functions[node] === id ? 1 : flags[this.parents[node]];
    }
    return flags;
  }
}

/** A weight and a count for each of a range of numbers. */
export class Costs {
  /** @param {number} size */
  constructor(size) {
    this.weights = new Float64Array(size);
    this.counts = new Float64Array(size);
  }

  /**
   * @param {number} index
   * @param {{weights: ArrayLike<number>, counts: ArrayLike<number>}} source
   * @param {number} from
   */
  add(index, source, from) {
    this.weights[index] += source.weights[from];
    this.counts[index] += source.counts[from];
  }

  /** @param {number} index */
  at(index) {
    return { weight: this.weights[index], count: this.counts[index] };
  }

  /**
   * Rounds scaled counts so that they add up, by the largest remainder, as the text reports do.
   * @param {Costs} wider Costs that include these, and move with them.
   */
  round(wider) {
    const { counts } = this;
    const uneven = [...counts.keys()].filter((index) => counts[index] % 1);
    const left = Math.round(uneven.reduce((sum, index) => sum + (counts[index] % 1), 0));
    uneven.sort((a, b) => (counts[b] % 1) - (counts[a] % 1));
    uneven.forEach((index, rank) => {
      const whole = Math.floor(counts[index]) + Number(rank < left);
      wider.counts[index] += whole - counts[index];
      counts[index] = whole;
    });
  }

  /** @param {number} index */
  has(index) {
    return this.weights[index] > 0 || this.counts[index] > 0;
  }
}

/** What some of the rows cost in each node of a tree. */
export class Sums {
  /**
   * @param {CallTree} tree
   * @param {Func[]} funcs
   * @param {Rows} rows
   * @param {number[]} chosen
   */
  constructor(tree, funcs, rows, chosen) {
    this.tree = tree;
    this.funcs = funcs;
    this.self = new Costs(tree.size);
    this.total = new Costs(tree.size);
    for (const row of chosen) this.self.add(tree.home(rows.nodes[row]), rows, row);
    for (let node = tree.size - 1; node > 0; node--) {
      this.total.add(node, this.self, node);
      this.total.add(tree.parents[node], this.total, node);
    }
  }

  /** The cost of each function itself. */
  selfByFunction() {
    const costs = new Costs(this.funcs.length);
    this.tree.functions.forEach((id, node) => costs.add(id, this.self, node));
    return costs;
  }

  /**
   * Sums the totals of nodes by key. A sample counts once for a key, however deep it recurses.
   * @param {(id: number, caller: number) => number} keyOf A function's id, or -1 for none.
   */
  totalBy(keyOf) {
    const { parents, functions, firstChildren, nextSiblings } = this.tree;
    const costs = new Costs(this.funcs.length);
    const outermost = new Int32Array(this.funcs.length);
    for (let node = firstChildren[0], isNew = true; node;) {
      const key = keyOf(functions[node], functions[parents[node]]);
      if (isNew && key >= 0 && !outermost[key]) {
        outermost[key] = node;
        costs.add(key, this.total, node);
      }
      if (isNew && firstChildren[node] && this.total.has(node)) {
        node = firstChildren[node];
        continue;
      }
      if (key >= 0 && outermost[key] === node) outermost[key] = 0;
      isNew = nextSiblings[node] > 0;
      node = nextSiblings[node] || parents[node];
    }
    return costs;
  }

  /**
   * The frame of a node, whose children are its callees.
   * @param {number} node
   * @returns {Frame}
   */
  topDown(node = 0) {
    return {
      func: this.funcs[this.tree.functions[node]],
      node,
      ...this.total.at(node),
      expand: () => this.tree.children(node).map((child) => this.topDown(child)),
    };
  }

  /** The root whose children are the sampled functions, and theirs the callers. */
  bottomUp() {
    const leaves = [];
    for (let node = 1; node < this.tree.size; node++) {
      if (this.self.has(node)) leaves.push(node, node);
    }
    return this.#inverted(0, leaves);
  }

  /**
   * @param {number} id
   * @param {number[]} stacks Pairs of a sampled node and the next node on its way to the root.
   * @returns {Frame}
   */
  #inverted(id, stacks) {
    const cost = new Costs(1);
    for (let i = 0; i < stacks.length; i += 2) cost.add(0, this.self, stacks[i]);
    const expand = () => {
      /** @type {Map<number, number[]>} */
      const groups = new Map();
      for (let i = 0; i < stacks.length; i += 2) {
        const next = stacks[i + 1];
        if (!next) continue;
        const group = groups.get(this.tree.functions[next]) ?? [];
        if (!group.length) groups.set(this.tree.functions[next], group);
        group.push(stacks[i], this.tree.parents[next]);
      }
      return [...groups].map(([caller, group]) => this.#inverted(caller, group));
    };
    return { func: this.funcs[id], ...cost.at(0), expand };
  }
}
