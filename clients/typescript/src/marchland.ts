export { Client } from './client.js';
export type { Ending, Events, Options, Status } from './client.js';
export type { Steering } from './prediction.js';
export { CHUNK } from './protocol.js';
export type { Chunk } from './terrain.js';
export type { Entity, GameTypes, Value, Vector } from './types.js';
export type { World } from './world.js';
