// One stay in the game, over as many connections as it takes.

import { VERSION, VIEW_DISTANCE } from './messages.js';

/** @import { Input, Kept, PlayResponse } from './messages.js' */

/**
 * @typedef {object} Listener
 * @property {(message: PlayResponse) => void} heard
 * @property {() => Kept} kept The chunks that need not be sent again after a resume.
 * @property {() => void} interrupted The connection is gone, and another is on its way.
 * @property {(why: string) => void} ended
 */

const SILENCE_MS = 3000;
const LONGEST_PAUSE_MS = 2000;
/** Well under the server's limits, even when all are sent again at once. */
const MOST_PENDING = 64;
const RESUMABLE = ['CLOSE_REASON_REDIRECT', 'CLOSE_REASON_UNAVAILABLE', 'CLOSE_REASON_TOO_SLOW'];

export class Session {
  #name;
  #listener;
  /** @type {WebSocket | undefined} */
  #socket;
  #address = location.host;
  /** @type {string[]} */
  #gateways = [];
  #token = '';
  #beat = '0';
  #playing = false;
  #leaving = false;
  #failures = 0;
  #timer = 0;
  #sequence = 0;
  /** @type {{sequence: number, json: string}[]} */
  #pending = [];
  /** The parts of a large message that have come so far, with a character for each byte. */
  #parts = '';

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  constructor(name, listener) {
    this.#name = name;
    this.#listener = listener;
    this.#connect();
  }

  /**
   * Sends an input, now or after the next resume. False if too many are waiting.
   * @param {Input} input
   */
  act(input) {
    if (this.#leaving || this.#pending.length >= MOST_PENDING) return false;
    this.#queue(JSON.stringify(input));
    return true;
  }

  logOut() {
    this.#leaving = true;
    if (this.#playing) this.#send({ logout: {} });
    else this.#end('');
  }

  /** @param {string} json */
  #queue(json) {
    const input = { sequence: ++this.#sequence, json };
    this.#pending.push(input);
    if (this.#playing) this.#send({ input });
  }

  /** @param {object} request */
  #send(request) {
    this.#socket?.send(JSON.stringify(request));
  }

  #connect() {
    const scheme = location.protocol === 'https:' ? 'wss' : 'ws';
    // `?resume` is open to any origin, and so to a page whose own node has left the cluster.
    const socket = new WebSocket(`${scheme}://${this.#address}/play${this.#token ? '?resume' : ''}`);
    socket.onopen = () => this.#send({ hello: { version: VERSION } });
    socket.onclose = () => this.#lost('The server cannot be reached.');
    socket.onmessage = ({ data }) => {
      this.#expectMore();
      this.#receive(JSON.parse(data));
    };
    this.#socket = socket;
    this.#parts = '';
    this.#expectMore();
  }

  #expectMore() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lost('The server does not answer.'), SILENCE_MS);
  }

  /**
   * @param {PlayResponse} message
   * @returns {void}
   */
  #receive(message) {
    const { welcome, characters, joined, refusal, gateways, closed, part } = message;
    const frame = message.update ?? message.frame;
    if (part) return this.#joinParts(atob(part.data ?? ''), part.last ?? false);
    if (closed) return this.#closed(closed.reason ?? '', closed.message || 'The server closed the connection.');
    if (refusal && !this.#playing) return this.#end(refusal.message ?? '');
    if (welcome && this.#token) this.#send({ resume: { token: this.#token, beat: this.#beat, ...this.#listener.kept() } });
    else if (welcome) this.#send({ login: { account: this.#name } });
    if (characters) this.#send({ choose: { name: this.#name, create: true, view_distance: VIEW_DISTANCE } });
    if (joined) this.#joined(joined.resume_token, Number(joined.last_input ?? 0));
    if (frame) this.#acknowledge(Number(frame.last_input ?? 0));
    if (frame) this.#beat = frame.beat ?? '0';
    if (gateways) this.#gateways = gateways.addresses ?? [];
    this.#listener.heard(message);
  }

  /**
   * @param {string} bytes
   * @param {boolean} last
   */
  #joinParts(bytes, last) {
    this.#parts += bytes;
    if (!last) return;
    const whole = Uint8Array.from(this.#parts, (byte) => byte.charCodeAt(0));
    this.#parts = '';
    this.#receive(JSON.parse(new TextDecoder().decode(whole)));
  }

  /**
   * @param {string} token
   * @param {number} lastInput
   */
  #joined(token, lastInput) {
    this.#acknowledge(lastInput);
    this.#token = token;
    this.#playing = true;
    this.#failures = 0;
    // Numbered afresh, since a crash can take `lastInput` back past inputs that were acknowledged.
    this.#sequence = lastInput;
    for (const { json } of this.#pending.splice(0)) this.#queue(json);
  }

  /** @param {number} lastInput */
  #acknowledge(lastInput) {
    this.#pending = this.#pending.filter(({ sequence }) => sequence > lastInput);
  }

  /**
   * @param {string} reason
   * @param {string} message
   */
  #closed(reason, message) {
    if (RESUMABLE.includes(reason)) this.#lost(message);
    else this.#end(this.#leaving ? '' : message);
  }

  /** @param {string} why */
  #lost(why) {
    if (this.#leaving) return this.#end('');
    if (!this.#token) return this.#end(why);
    this.#hangUp();
    // The page's own address may be a load balancer's, which no node lists.
    const addresses = [...new Set([...this.#gateways, location.host])];
    this.#address = addresses[(addresses.indexOf(this.#address) + 1) % addresses.length] ?? location.host;
    // At random, so that a dead node's players do not all come at once.
    const pause = Math.min(LONGEST_PAUSE_MS, 100 * 2 ** this.#failures++) * Math.random();
    this.#timer = setTimeout(() => this.#connect(), pause);
    this.#listener.interrupted();
  }

  /** @param {string} why */
  #end(why) {
    this.#hangUp();
    this.#listener.ended(why);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.#playing = false;
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }
}
