// Written by the game's `generate typescript` command. Do not edit.

/** For `new Client<Game>(...)`. */
export type Game = { input: Input; notice: Notice; classes: Classes };

export type Value = boolean | number | string | Uint8Array | Value[] | { [key: string]: Value };

/** The attributes of each class. A private one may be absent. */
export type Classes = {
  base: { gold: number; inventory?: Record<string, Value>; name: string };
  cart: { gold: number; inventory?: Record<string, Value>; name: string };
  marker: { gold: number; inventory?: Record<string, Value>; name: string };
  player: { gold: number; inventory?: Record<string, Value>; name: string };
  trader: { gold: number; inventory?: Record<string, Value>; name: string };
};

export type Input =
  | { walk: { x: number; z: number } }
  | { edit: { tile: number; x: number; z: number } }
  | { teleport: { world: string; x: number; z: number } }
  | { give: { gold: number; to: Input.EntityId } }
  | "listen"
  | { say: string };

export declare namespace Input {
  type EntityId = string;
}

export type Notice =
  | { from: string; gold: number }
  | { from: string; text: string };
