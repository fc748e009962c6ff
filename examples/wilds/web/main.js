import { HELP, inputOf, isolated, lineOf } from './commands.js';
import { Client } from './marchland.js';

/** @import { Game, Notice } from './game.js' */

/** As in heroes.rs. */
const SPEED = 5;
/** The side of a block, in pixels. */
const BLOCK = 28;
/** @type {Record<string, string>} */
const COLOURS = {
  Ground: '#587a45', Tree: '#1f4423', Wall: '#3a3a44', hero: '#ffd75e', deer: '#d9b38c', wolf: '#c33', loot: '#fff', chest: '#6b3e12',
};

const [canvas, field] = [document.querySelector('canvas'), document.querySelector('input')];
const [lines, figures] = [document.querySelector('ul'), document.querySelector('output')];
const pen = canvas?.getContext('2d');
if (!canvas || !field || !lines || !figures || !pen) throw new Error('the page is not whole');

/** @type {Client<Game> | undefined} */
let client;
/** @type {Extract<Notice, {kind: 'offer'}> | undefined} */
let offer;
/** @type {Set<string>} */
const keys = new Set();

const print = (/** @type {string} */ textContent) => {
  lines.append(Object.assign(document.createElement('li'), { textContent }));
  if (lines.children.length > 100) lines.firstChild?.remove();
  lines.scrollTop = lines.scrollHeight;
};

function steer() {
  const [x, z] = [+keys.has('KeyD') - +keys.has('KeyA'), +keys.has('KeyS') - +keys.has('KeyW')];
  const length = Math.hypot(x, z) || 1;
  client?.send({ walk: { x: x / length, z: z / length } });
}

/** @param {string} account */
function join(account) {
  client = new Client({
    account,
    viewDistance: 3,
    steering: {
      velocity: (input) => (typeof input === 'object' && 'walk' in input ? { x: input.walk.x * SPEED, z: input.walk.z * SPEED } : undefined),
      isSolid: (tile) => tile !== 'Ground',
    },
  });
  client.on('joined', ({ resumed }) => (resumed ? steer() : print(HELP)));
  client.on('reset', steer);
  client.on('refusal', print);
  client.on('notice', (notice) => {
    if (notice.kind === 'offer') offer = notice;
    print(lineOf(notice));
  });
  client.on('ended', ({ message }) => {
    client = undefined;
    print(`${message}\nType your name.`);
  });
}

addEventListener('submit', (event) => {
  event.preventDefault();
  const line = field.value.trim();
  field.value = '';
  field.blur();
  if (!line) return;
  if (!client) return join(line);
  const input = inputOf(line, offer);
  if (input) client.send(input);
  else print(HELP);
});
addEventListener('keydown', (event) => {
  if (event.target === field || event.repeat) return;
  if (event.code === 'Enter') event.preventDefault();
  if (event.code === 'Enter') field.focus();
  else if (event.code === 'Space') client?.send('attack');
  else if (event.code === 'KeyE') client?.send('take');
  else if (keys.add(event.code)) steer();
});
addEventListener('keyup', ({ code }) => keys.delete(code) && steer());
addEventListener('blur', () => (keys.clear(), steer()));

const contents = (/** @type {Record<string, number>} */ bag = {}) =>
  Object.entries(bag).flatMap(([item, count]) => (count ? `${count} ${item}` : [])).join(', ');

const draw = () => {
  requestAnimationFrame(draw);
  [canvas.width, canvas.height] = [innerWidth, innerHeight];
  const own = client?.world.own;
  if (!client || own?.className !== 'hero') return;
  const { hp, gold, bag } = own.attributes;
  figures.value = [`${hp} health`, `${gold} gold`, contents(bag), client.status === 'playing' ? '' : client.status].filter(Boolean).join(' · ');
  const me = client.positionOf(own);
  pen.translate(Math.round(innerWidth / 2 - me.x * BLOCK), Math.round(innerHeight / 2 - me.z * BLOCK));
  const [across, down] = [innerWidth / BLOCK / 2, innerHeight / BLOCK / 2];
  for (let x = Math.floor(me.x - across); x < me.x + across; x++) {
    for (let z = Math.floor(me.z - down); z < me.z + down; z++) {
      pen.fillStyle = COLOURS[String(client.world.tileAt(x, z))] ?? '#111';
      pen.fillRect(x * BLOCK, z * BLOCK, BLOCK, BLOCK);
    }
  }
  pen.textAlign = 'center';
  pen.font = '12px system-ui, sans-serif';
  for (const entity of client.world.entities()) {
    const { x, z } = client.positionOf(entity);
    pen.fillStyle = COLOURS[entity.className] ?? '#fff';
    pen.fillRect((x - 0.25) * BLOCK, (z - 0.25) * BLOCK, BLOCK / 2, BLOCK / 2);
    const detail = entity.className === 'chest' ? contents(entity.attributes.bag) : 'hp' in entity.attributes ? entity.attributes.hp : '';
    pen.fillStyle = '#fff';
    pen.fillText(`${isolated(entity.playerName || entity.className)} ${detail}`, x * BLOCK, (z - 0.5) * BLOCK);
  }
};
draw();
