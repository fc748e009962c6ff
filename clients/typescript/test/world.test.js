import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Inputs } from '../dist/inputs.js';
import { Replica } from '../dist/world.js';

const location = { world: 'here' };
const one = { int_value: '1' };

test('a record of motion adds to every part of a pose', () => {
  const world = new Replica();
  world.applyUpdate({ location, entities: [{ handle: 5, id: 'a', pose: { x: 1, velocity: { x: 2 } } }] });
  world.applyUpdate({ location, elapsed: 10, motion: [5 * 16 + 15, ...[1, 2, 3, 4, 5, 6, 7, 8].map((it) => 256 * it)] });
  const [{ x, y, z, velocity, facing }] = world.entities();
  assert.deepEqual([x, z, velocity.x, velocity.z, y, velocity.y, facing.yaw, facing.pitch], [3, 2, 5, 4, 5, 6, 7, 8]);
});

test('a map changes by key, and any key is only a key', () => {
  const world = new Replica();
  const bag = { map_value: { entries: { meat: one, pelt: one } } };
  world.applyUpdate({ location, entities: [{ id: 'a', private_attributes: { bag } }] });
  world.applyUpdate({ location, entities: [{ maps: [{ name: 'bag', entries: { ['__proto__']: one }, removed: ['meat'] }] }] });
  assert.deepEqual(Object.entries(world.entities()[0].attributes.bag), [['pelt', 1], ['__proto__', 1]]);
});

test('in version 2 the character keeps its private attributes across a chunk border', () => {
  const world = Object.assign(new Replica(), { ownId: 'a' });
  const entering = (x) => ({ chunk: { x }, fresh: true, entities: [{ id: 'a', class_name: 'hero', x: 16 * x }] });
  world.applyFrame({ location, private_attributes: { gold: one }, chunks: [entering(0)] });
  world.applyFrame({ location, chunks: [entering(1), { chunk: {}, left: ['a'] }] });
  assert.deepEqual([world.entities().length, world.own.x, world.own.attributes.gold], [1, 16, 1]);
  assert.deepEqual(world.keep(), []);
});

test('inputs are bounded, and numbered afresh after a rewind', () => {
  const inputs = new Inputs();
  assert.throws(() => inputs.add('"'.repeat(5000)), /the limit is/);
  while (inputs.add(inputs.count));
  assert.equal(inputs.acknowledge(62).length, 62);
  assert.deepEqual(inputs.renumber(7).map(({ sequence, json }) => [sequence, json]), [[8, '62'], [9, '63']]);
});
