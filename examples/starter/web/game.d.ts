// Written by the game's `generate typescript` command. Do not edit.

/** For `new Client<Game>(...)`. */
export type Game = { input: Input; notice: Notice; classes: Classes };

export type Value = boolean | number | string | Uint8Array | Value[] | { [key: string]: Value };

/** The attributes of each class. A private one may be absent. */
export type Classes = {
  picker: { apples: number };
};

export type Input = { Walk: { x: number; z: number } };

export type Notice = { Picked: { apples: number; by: string } };
