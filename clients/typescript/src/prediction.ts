import { TICK_MS } from './protocol.js';
import { along, length, vector, ZERO } from './types.js';
import type { Vector } from './types.js';

/** How the game moves a character, so that the client can show that before the server has answered. */
export interface Steering<Input> {
  /** The velocity that an input gives the character, or undefined if it leaves that alone. */
  velocity(input: Input): Partial<Vector> | undefined;
  /** As the game's `schema.solid`. */
  isSolid?(tile: unknown): boolean;
  /** As the class's `radius`. */
  radius?: number;
}

/** A velocity that the player has asked for, and when. */
export interface Turn {
  time: number;
  velocity: Vector;
}

/** With no answer, the character stops after moving for this long. */
const HORIZON_MS = 1000;
/** A wrong guess fades to about a third in this time. */
const FADE_MS = 100;
/** A guess that is wrong by more blocks is put right at once. */
const LEAP = 4;

/**
 * Where the character is, ahead of the server. A frame shows it one round trip ago, so the turns that the server has yet to
 * apply are played from there.
 */
export class Prediction {
  #step: (from: Vector, step: Vector) => Vector;
  #known = { time: 0, at: vector(), velocity: vector() };
  #turns: Turn[] = [];
  #lagMs = 0;
  #error = { time: 0, by: vector() };

  constructor(step: (from: Vector, step: Vector) => Vector) {
    this.#step = step;
  }

  turn(turn: Turn): void {
    this.#turns.push(turn);
  }

  /** Takes a frame. `applied` are the turns that it is the first to show. */
  correct(at: Vector, velocity: Vector, applied: Turn[], now: number): void {
    const shown = this.at(now);
    const last = applied.at(-1);
    // The frame that shows a turn has one tick of it.
    if (last) this.#lagMs = Math.min(now - last.time - TICK_MS, HORIZON_MS / 2);
    this.forget(applied);
    // It is no later than a turn that it does not show.
    const time = Math.min(now - this.#lagMs, this.#turns[0]?.time ?? now);
    this.#known = { time, at: vector(at), velocity: vector(velocity) };
    const by = along(shown, this.#guess(now), -1);
    this.#error = { time: now, by: length(by) > LEAP ? ZERO : by };
  }

  forget(turns: Turn[]): void {
    this.#turns = this.#turns.filter((turn) => !turns.includes(turn));
  }

  /** For a teleport, which must not be drawn as motion. */
  snap(): void {
    this.#error.by = ZERO;
  }

  at(now: number): Vector {
    return along(this.#guess(now), this.#error.by, Math.exp(Math.min(0, this.#error.time - now) / FADE_MS));
  }

  #guess(now: number): Vector {
    let { time, at, velocity } = this.#known;
    let left = HORIZON_MS;
    for (const turn of [...this.#turns, { time: now, velocity: ZERO }]) {
      const until = Math.max(time, Math.min(turn.time, now));
      const moving = length(velocity) ? Math.min(until - time, left) : 0;
      at = this.#step(at, along(ZERO, velocity, moving / 1000));
      [time, velocity, left] = [until, turn.velocity, left - moving];
    }
    return at;
  }
}
