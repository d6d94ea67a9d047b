// The data that profile.c and diff.c put in the page. All text in it is untrusted.

/** @typedef {"application" | "program" | "library" | "kernel" | "generated" | "script" | "unknown"} Kind */

/**
 * @typedef {object} SharedData
 * @property {{path: string, shortPath?: string, kind: Kind}[]} images
 * @property {{name: string, brief?: string, image: number, inlined?: boolean}[]} functions
 * @property {{steps: number[], functions: number[]}} nodes The call tree. The parent of node n is
 *   n - steps[n]. Node 0 is the root, and its children are applications.
 * @property {string[]} notes
 */

/**
 * Columns of equal length. An instruction counts from 1, and is 0 if it is not listed.
 * @typedef {Record<"events" | "slices" | "contexts" | "nodes" | "instructions" | "weights" |
 *   "counts", number[]>} Rows
 */

/**
 * @typedef {object} Instruction
 * @property {string} address
 * @property {string} text
 * @property {([number, number] | null)[]} places The file and line in each function that it is
 *   part of, from the innermost inlined one to the one that was really called.
 */

/**
 * @typedef {object} Listing The instructions of one function.
 * @property {number} function
 * @property {number} start
 * @property {number} end
 * @property {number[]} gaps The instructions before which some were left out.
 * @property {string | null} problem Why they have no text.
 */

/**
 * @typedef {object} Context
 * @property {string} application
 * @property {number} pid
 * @property {number} started
 * @property {number} tid
 * @property {string | null} thread
 * @property {string | null} service
 * @property {string | null} host
 */

/**
 * What the weights of an event or a measure are, and what its counts are of if it has any.
 * @typedef {{name: string, unit: string, counted?: string}} ValueType
 */

/**
 * For a recording that ran by the clock, the milliseconds that were recorded in each slice, and
 * whether weights divided by time are cores. The weights of a level are its changes.
 * @typedef {ValueType & {recorded?: number[], cores?: boolean, level?: boolean}} Event
 */

/**
 * @typedef {object} Slices
 * @property {number} width In nanoseconds.
 * @property {number} first How many lie between the start of the session and the first.
 * @property {number} count
 * @property {{start: number, zones: {slice: number, offset: number, name: string}[]}} [clock]
 *   When the first begins, in milliseconds since 1970, and from which slice on local time is how
 *   many seconds ahead of UTC.
 */

/**
 * One thread. Its stretches are runs of numbers, in microseconds: when each begins after the first
 * slice does, its length, and then its parts.
 * @typedef {object} LaneData
 * @property {string} [name] Its command in a few words, if it is the first thread of a process.
 * @property {string} [command]
 * @property {number[]} contexts The last is the one in which it ended.
 * @property {number[]} states The parts are running, runnable, blocked and lost.
 * @property {number[]} critical The one part is the time on the critical path.
 */

/**
 * @typedef {object} ProfileOnly
 * @property {"profile"} view
 * @property {string} title
 * @property {string} session
 * @property {string | null} host
 * @property {string} started
 * @property {Event[]} events
 * @property {(ValueType & {dividend: number, divisor: number})[]} ratios Each divides two events.
 * @property {Context[]} contexts
 * @property {Slices} timeline
 * @property {{list: LaneData[], leftOut: number}} [lanes]
 * @property {Rows} rows
 * @property {Listing[]} listings
 * @property {Instruction[]} instructions
 * @property {{name: string, warning: string | null, lines: Record<number, string>}[]} files
 * @property {string[]} quality The lines of `opreport --quality`.
 */

/**
 * A margin is null if no test could be made.
 * @typedef {Record<"before" | "after" | "verdicts", number[]> & {margins: (number | null)[]}} Changes
 */

/** @typedef {{session: string, directory: string, command: string | null}} Side */

/**
 * @typedef {object} DiffOnly
 * @property {"diff"} view
 * @property {"self" | "inclusive" | "lines" | "cgroups" | "processes" | "threads" | "services"
 *   | "instances" | "hosts"} kind
 *   What the rows are.
 * @property {boolean} byRate Whether costs are for each second recorded, and not for a run.
 * @property {Side} before
 * @property {Side} after
 * @property {boolean} all Whether the table starts with what is within noise too.
 * @property {{application: string | null, function?: number, line?: string}[]} rows
 *   A row that is no function has its text as its line.
 * @property {(ValueType & {verdict: string[], nodes: Changes, rows: Changes})[]} events
 * @property {string[]} findings
 */

/** @typedef {SharedData & ProfileOnly} ProfileData */
/** @typedef {SharedData & DiffOnly} DiffData */

/**
 * @typedef {object} Func
 * @property {number} id
 * @property {string} name
 * @property {string} brief A long name without its parameters and template arguments.
 * @property {string} path Of its image.
 * @property {string} [shortPath] The end of that path which names it, if it is a script.
 * @property {Kind} kind
 * @property {boolean} inlined
 */

/**
 * @param {SharedData} data
 * @returns {Func[]}
 */
export function readFunctions(data) {
  return data.functions.map(({ name, brief = name, image, inlined = false }, id) => ({
    id,
    name,
    brief,
    inlined,
    ...data.images[image],
  }));
}
