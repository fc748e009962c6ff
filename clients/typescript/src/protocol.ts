// The JSON form of marchland.play.v1. A field at its default may be absent.

import type { Value, Vector } from './types.js';

export const VERSION = 3;
/** The side of a chunk, in blocks. */
export const CHUNK = 16;
export const TICK_MS = 50;

export interface ChunkPos {
  x?: number;
  z?: number;
}

export interface WireValue {
  bool_value?: boolean;
  int_value?: string;
  float_value?: number;
  text_value?: string;
  bytes_value?: string;
  list_value?: { values?: WireValue[] };
  map_value?: { entries?: Attributes };
}

export type Attributes = Record<string, WireValue>;

export interface Pose extends Partial<Vector> {
  velocity?: Partial<Vector>;
  facing?: { yaw?: number; pitch?: number };
  held?: boolean;
}

export interface EntityChange {
  handle?: number;
  id?: string;
  class_name?: string;
  player_name?: string;
  vehicle_id?: string;
  pose?: Pose;
  attributes?: Attributes;
  private_attributes?: Attributes;
  maps?: { name: string; entries?: Attributes; removed?: string[] }[];
}

export interface TerrainUpdate {
  chunk?: ChunkPos;
  fresh?: boolean;
  terrain_json?: string;
  tiles?: { index?: number; json: string }[];
  stamp?: string;
}

/** What the frames of all versions have. */
export interface AnyFrame {
  location?: Partial<Vector> & { world?: string };
  view_distance?: number;
  last_input?: string;
  arrivals?: number;
  beat?: string;
  withdrawn?: ChunkPos[];
  chunks?: TerrainUpdate[];
}

export interface Update extends AnyFrame {
  elapsed?: number;
  clear_entities?: boolean;
  gone?: number[];
  entities?: EntityChange[];
  motion?: number[];
}

/** Of version 2, which a cluster speaks until its upgrade from 0.1.0 is finalized. */
export interface Frame extends AnyFrame {
  private_attributes?: Attributes;
  chunks?: (TerrainUpdate & {
    clear_entities?: boolean;
    left?: string[];
    entities?: (EntityChange & Pose & { id: string })[];
  })[];
}

export interface KeptChunks {
  x: number;
  z: number;
  count: number;
  stamp: string;
}

export interface Response {
  update?: Update;
  frame?: Frame;
  part?: { data?: string; last?: boolean };
  welcome?: { version?: number; gateway?: string };
  characters?: object;
  joined?: { entity_id: string; resume_token: string; last_input?: string };
  reset?: object;
  refusal?: { sequence?: string; message?: string };
  gateways?: { addresses?: string[] };
  closed?: { reason?: string; message?: string; bookmark?: string };
  notice?: { json: string; topic?: string };
  whereabouts?: { region_id?: string; node?: string };
  paused?: { paused?: boolean };
}

/** `text` has a character for each byte, as `atob` gives it. */
export function bytesOf(text: string): Uint8Array {
  return Uint8Array.from(text, (byte) => byte.charCodeAt(0));
}

function readValue(value: WireValue): Value {
  if (value.int_value !== undefined) return Number(value.int_value);
  if (value.bytes_value !== undefined) return bytesOf(atob(value.bytes_value));
  if (value.list_value) return (value.list_value.values ?? []).map(readValue);
  if (value.map_value) return readValues(value.map_value.entries);
  return value.text_value ?? value.float_value ?? value.bool_value ?? false;
}

/** The result has no prototype, since a player may choose a key such as `__proto__`. */
export function readValues(entries: Attributes = {}): Record<string, Value> {
  const values: Record<string, Value> = Object.create(null);
  for (const [key, value] of Object.entries(entries)) values[key] = readValue(value);
  return values;
}
