import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Interpolation } from '../dist/interpolation.js';
import { Prediction } from '../dist/prediction.js';
import { along, vector } from '../dist/types.js';
import { slide } from '../dist/walls.js';

const east = (x) => vector({ x });
const near = (found, wanted, what) => assert.ok(Math.abs(found - wanted) < 1e-6, `${what}: ${found} is not ${wanted}`);

test('another entity moves evenly although its frames come unevenly', () => {
  const interpolation = new Interpolation();
  let tick = 0;
  for (let now = 0; now < 1000; now += 10) {
    while (tick * 50 + [0, 40, 10, 30][tick % 4] <= now) interpolation.record([{ id: 'a', ...east(tick++) }], 1, now);
    if (now >= 100) near(interpolation.at({ id: 'a', ...east(tick - 1) }, now).x, (now - 100) / 50, `at ${now}`);
  }
});

test('a leap is not drawn as motion, and a first step after a rest takes one tick', () => {
  const interpolation = new Interpolation();
  const seen = (x, recorded, drawn) => {
    interpolation.record([{ id: 'a', ...east(x) }], 1, recorded);
    return interpolation.at({ id: 'a', ...east(x) }, drawn).x;
  };
  assert.deepEqual([seen(0, 0, 0), seen(100, 50, 125), seen(101, 5000, 5075)], [0, 100, 100.5]);
});

test('the character moves at once, and is never corrected when the server does as expected', () => {
  for (const trip of [50, 100, 300]) {
    const prediction = new Prediction(along);
    const [go, stop] = [{ time: 1000, velocity: east(4) }, { time: 2000, velocity: east(0) }];
    const walked = (time) => (4 * Math.max(0, Math.min(time, 2000) - 1000)) / 1000;
    for (let now = 0; now < 3000; now += 50) {
      for (const turn of [go, stop]) if (turn.time === now) prediction.turn(turn);
      const began = now - trip;
      const velocity = east(began >= 1000 && began < 2000 ? 4 : 0);
      prediction.correct(east(walked(began + 50)), velocity, [go, stop].filter(({ time }) => time === began), now);
      near(prediction.at(now).x, walked(now), `at ${now} with a round trip of ${trip}`);
    }
  }
});

test('with no answer the character stops, and a refused walk fades back', () => {
  const prediction = new Prediction(along);
  const go = { time: 0, velocity: east(2) };
  prediction.turn(go);
  assert.equal(prediction.at(9000).x, 2);
  prediction.correct(east(0), east(0), [go], 9000);
  assert.equal(prediction.at(9000).x, 2);
  assert.ok(prediction.at(9500).x < 0.02);
});

test('a step stops at a wall and slides along it', () => {
  const at = slide(vector({ x: 0.5, z: 0.5 }), vector({ x: 8, z: 2 }), 0.25, (x) => x === 3);
  assert.deepEqual(at, { x: 2.75 - 1 / 1024, y: 0, z: 2.5 });
});
