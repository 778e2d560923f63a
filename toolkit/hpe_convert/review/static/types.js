// What the server sends. Positions are in the pixels of a head's stored image.

/** @typedef {[number, number]} Point */
/** @typedef {[number, number, number]} Vector */
/** @typedef {[Vector, Vector, Vector]} Matrix */
/** @typedef {[number, number, number, number]} Box */

/** @typedef {{angles: Vector, nose_xy: Point, edge_px: number}} Pose Yaw, pitch and roll are in degrees. */

/**
 * Only what a person changed.
 * @typedef {Partial<Pose> & {points?: Record<string, Point>, ignore?: boolean, comment?: string}} Edit
 */

/**
 * @typedef {object} Card
 * @property {number} head The number that the server knows it by.
 * @property {string} id
 * @property {string} revision Goes back with every write, to show which decision was seen.
 * @property {"undecided" | "accepted" | "corrected" | "added" | "rejected"} state
 * @property {boolean} ignore
 * @property {string[]} flags
 * @property {Pose | null} pose
 * @property {Box} box
 * @property {number | null} error_deg
 * @property {Vector} view The centre and the side of its thumbnail.
 */

/**
 * The face that fits a head's points best.
 * @typedef {object} Witness
 * @property {string} words
 * @property {string} text
 * @property {boolean} doubted
 * @property {boolean} usable
 * @property {Pose} pose
 * @property {Point[]} fitted
 * @property {string[]} strays
 */

/**
 * @typedef {{
 *   lines: Box[], canthi: Point[], visible: boolean[], covered: boolean[], hulls: Point[][][], nme: number | null
 * }} Thermal
 */

/**
 * All that follows a head's pose and points. The points are under p for landmarks, and m for manual ones.
 * @typedef {Card & {
 *   points: Record<string, (Point | [null, null])[]>, witness: Witness | null, thermal: Thermal | null
 * }} Fit
 */

/** @typedef {{low: number, high: number, black: number, white: number}} Levels */
/** @typedef {Card & {note: string}} Neighbour */
/** @typedef {{row: number, size_wh: Point, is_crop: boolean, levels: Levels | null, others: Neighbour[]}} Picture */
/**
 * @typedef {{
 *   name: string, at: number, count: number, earlier: number | null, later: number | null, time_s: number | null
 * }} Track
 */

/**
 * `start` is a pose to begin from, for a head that has none.
 * @typedef {Fit & {
 *   note: string, comment: string, why: string[], start: Pose | null,
 *   track: Track | null, picture: Picture
 * }} Head
 */

/**
 * @typedef {object} State
 * @property {number} version Of the corrections file.
 * @property {Record<Card["state"], number>} counts
 * @property {number} drawn How many added heads are ignored.
 * @property {boolean} checking
 * @property {string[]} warnings
 * @property {string} next_store
 * @property {{running: boolean, problem: string, path: string} | null} applied
 */

/**
 * @typedef {{
 *   name: string, file: string, has_images: boolean, has: string[], cell_deg: number, cube: Vector[], state: State
 * }} Store
 */

/** @typedef {{vertices: Vector[], landmarks: Vector[], triangles: Vector[]}} Shapes In edges from the nose tip. */

export {};
