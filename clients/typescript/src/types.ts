/** In blocks, or in blocks a second. `y` is height. */
export interface Vector {
  x: number;
  y: number;
  z: number;
}

/** An attribute's value. A whole number beyond 2^53 is rounded. */
export type Value = boolean | number | string | Uint8Array | Value[] | { [key: string]: Value };

/** A game's own types. `marchland generate typescript` writes them, as `Game`. */
export interface GameTypes {
  input: unknown;
  notice: unknown;
  classes: Record<string, Record<string, unknown>>;
}

/** What every entity has, as of the last frame. */
export interface Body extends Vector {
  id: string;
  /** Empty unless it is a character. */
  playerName: string;
  velocity: Vector;
  /** In radians. */
  facing: { yaw: number; pitch: number };
  /** It has a velocity but stays where it is, as at a wall. */
  held: boolean;
  /** Empty if it rides nothing in view. */
  vehicleId: string;
}

type ClassName<G extends GameTypes> = keyof G['classes'] & string;

/** An entity in view. Comparing its `className` narrows its `attributes`. */
export type Entity<G extends GameTypes = GameTypes> = {
  [C in ClassName<G>]: Body & { className: C; attributes: G['classes'][C] };
}[ClassName<G>];

export const ZERO: Readonly<Vector> = { x: 0, y: 0, z: 0 };

/** A copy, with 0 for what is absent. */
export function vector({ x = 0, y = 0, z = 0 }: Partial<Vector> = {}): Vector {
  return { x, y, z };
}

/** `from + way * times` */
export function along(from: Vector, way: Vector, times = 1): Vector {
  return { x: from.x + way.x * times, y: from.y + way.y * times, z: from.z + way.z * times };
}

export function length({ x, y, z }: Vector): number {
  return Math.hypot(x, y, z);
}
