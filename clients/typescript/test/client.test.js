import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Client } from '../dist/client.js';

test('a client tries the address that it came by too, and gives up with the cause', (t) => {
  let [now, socket] = [0, undefined];
  t.mock.timers.enable({ apis: ['setTimeout'] });
  t.mock.method(globalThis.performance, 'now', () => now);
  t.mock.method(globalThis, 'WebSocket', function (url) {
    return (socket = { host: url.split('/')[2], send() {}, close() {} });
  });
  const hear = (message) => socket.onmessage({ data: JSON.stringify(message) });
  const fail = (message) => {
    hear({ closed: { reason: 'CLOSE_REASON_UNAVAILABLE', message } });
    t.mock.timers.tick(2000);
    return socket.host;
  };
  const [client, endings] = [new Client({ account: 'ada', gateways: ['front:1'], patienceMs: 9000 }), []];
  client.on('ended', (ending) => endings.push(ending));
  hear({ joined: { entity_id: 'ada', resume_token: 'token' } });
  hear({ gateways: { addresses: ['node:2'] } });

  assert.deepEqual([fail('stopping'), fail('stopping')], ['node:2', 'front:1']);
  now = 9001;
  fail('the world is paused');
  const message = 'No server can be reached. front:1: the world is paused';
  assert.deepEqual(endings, [{ reason: 'CUT_OFF', message, unconfirmed: 0 }]);
});
