import type { Turn } from './prediction.js';

/** These keep well under the server's limits, even when all inputs are sent again at once. */
const MOST_PENDING = 64;
const MOST_BYTES = 128 << 10;
/** The server's limit on a request, less room for its sequence number. */
const INPUT_BYTES = (16 << 10) - 64;

export interface Pending {
  sequence: number;
  json: string;
  bytes: number;
  turn?: Turn;
  onApplied?: () => void;
}

/** The inputs that the server has yet to apply. */
export class Inputs {
  #pending: Pending[] = [];
  #sequence = 0;

  get count(): number {
    return this.#pending.length;
  }

  /** Undefined if too many wait. */
  add(input: unknown): Pending | undefined {
    const json = JSON.stringify(input);
    const bytes = new TextEncoder().encode(JSON.stringify(json)).length;
    if (bytes > INPUT_BYTES) throw new RangeError(`an input takes ${bytes} bytes, and the limit is ${INPUT_BYTES}`);
    const total = this.#pending.reduce((sum, each) => sum + each.bytes, bytes);
    if (this.count >= MOST_PENDING || total > MOST_BYTES) return undefined;
    this.#pending.push({ sequence: ++this.#sequence, json, bytes });
    return this.#pending.at(-1);
  }

  refuse(sequence: number): void {
    delete this.#pending.find((each) => each.sequence === sequence)?.onApplied;
  }

  /** Takes out those up to a number. */
  acknowledge(last: number): Pending[] {
    return this.#pending.splice(0, this.#pending.filter(({ sequence }) => sequence <= last).length);
  }

  /** Numbers the rest afresh, since a crash can take the server's count back past inputs that were acknowledged. */
  renumber(last: number): Pending[] {
    this.#sequence = last;
    for (const input of this.#pending) input.sequence = ++this.#sequence;
    return this.#pending;
  }
}
