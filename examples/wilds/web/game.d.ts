// Written by the game's `generate typescript` command. Do not edit.

/** For `new Client<Game>(...)`. */
export type Game = { input: Input; notice: Notice; classes: Classes };

export type Value = boolean | number | string | Uint8Array | Value[] | { [key: string]: Value };

/** The attributes of each class. A private one may be absent. */
export type Classes = {
  beast: { hp: number };
  chest: { bag?: Record<string, number> };
  deer: { hp: number };
  guild: Record<never, never>;
  hero: { bag?: Record<string, number>; friends?: Record<string, string>; gold: number; guild: string; hp: number; kills: number; party: string };
  leaderboard: Record<never, never>;
  living: { hp: number };
  loot: { bag?: Record<string, number> };
  market: { listed: number };
  party: Record<never, never>;
  stash: { bag?: Record<string, number> };
  wolf: { hp: number };
};

export type Input =
  | "attack"
  | "eat"
  | "camp"
  | "open"
  | "take"
  | "friends"
  | "delve"
  | "top"
  | { walk: { x: number; z: number } }
  | { store: Input.Item }
  | { offer: { item: Input.Item; price: number } }
  | { accept: { from: Input.EntityId; item: Input.Item; price: number } }
  | { say: [Input.Channel, string] }
  | { join: [Input.Group, string] }
  | { befriend: string }
  | { sell: { item: Input.Item; price: number } }
  | { buy: { listing: number; price: number } }
  | { browse: Input.Item };

export declare namespace Input {
  type Channel = "local" | "guild" | "world";
  type EntityId = string;
  type Group = "guild" | "party";
  type Item = "meat" | "pelt" | "gem";
}

export type Notice =
  | { channel: Notice.Channel; from: string; kind: "chat"; text: string }
  | { from: Notice.EntityId; item: Notice.Item; kind: "offer"; name: string; price: number }
  | { at: Notice.Location; is_online: boolean; kind: "friend"; name: string }
  | { kind: "listings"; listings: Array<Notice.Listing> }
  | { kind: "top"; scores: Array<Notice.Score> }
  | { kind: "news"; text: string };

export declare namespace Notice {
  type Channel = "local" | "guild" | "world";
  type EntityId = string;
  type Item = "meat" | "pelt" | "gem";
  type Listing = { id: number; item: Notice.Item; price: number; seller: Notice.EntityId };
  type Location = { world: string; x: number; y: number; z: number };
  type Score = { hero: Notice.EntityId; kills: number; name: string };
}
