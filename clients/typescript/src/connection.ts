import { bytesOf, VERSION } from './protocol.js';
import type { Response } from './protocol.js';

/** The server sends something every second. */
const SILENCE_MS = 3000;
const KEEP_ALIVE_MS = 500;

/** One WebSocket to one gateway. It says hello, and hands on whole messages until it is lost or closed. */
export class Connection {
  #socket: WebSocket;
  #lost: (why: string) => void;
  #timer: ReturnType<typeof setTimeout> | undefined;
  /** The parts of a large message so far, with a character for each byte. */
  #parts = '';
  #keptAliveAt = -Infinity;

  constructor(url: string, heard: (message: Response) => void, lost: (why: string) => void) {
    this.#lost = lost;
    this.#socket = new WebSocket(url);
    this.#socket.onopen = () => this.send({ hello: { version: VERSION } });
    this.#socket.onclose = this.#socket.onerror = () => lost('The server cannot be reached.');
    this.#socket.onmessage = ({ data }) => {
      this.#expectMore();
      heard(this.#whole(JSON.parse(data)));
    };
    this.#expectMore();
  }

  send(request: object): void {
    this.#socket.send(JSON.stringify(request));
  }

  /** Call it for each message. A timer would not do, since a browser slows those of a hidden page. */
  keepAlive(now: number): void {
    if (now - this.#keptAliveAt < KEEP_ALIVE_MS) return;
    this.#keptAliveAt = now;
    this.send({ keep_alive: {} });
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = this.#socket.onerror = null;
    this.#socket.close();
  }

  #expectMore(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lost('The server does not answer.'), SILENCE_MS);
  }

  /** A part that is not the last counts as an empty message. */
  #whole(message: Response): Response {
    if (!message.part) return message;
    this.#parts += atob(message.part.data ?? '');
    if (!message.part.last) return {};
    const bytes = bytesOf(this.#parts);
    this.#parts = '';
    return JSON.parse(new TextDecoder().decode(bytes));
  }
}
