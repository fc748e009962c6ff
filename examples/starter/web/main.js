import { Client } from './marchland.js';

/** @import { Game } from './game.js' */

/** As in main.rs. */
const SPEED = 5;
/** The side of a block, in pixels. */
const BLOCK = 32;
/** @type {Record<string, string>} */
const COLOURS = { Apple: '#e5484d', Tree: '#24552a' };

const [form, status, canvas] = [document.forms[0], document.querySelector('p'), document.querySelector('canvas')];
const pen = canvas?.getContext('2d');
if (!form || !status || !canvas || !pen) throw new Error('the page is not whole');

/** @type {Client<Game> | undefined} */
let client;
/** @type {Set<string>} */
const keys = new Set();

function steer() {
  const held = (/** @type {string[]} */ ...codes) => Number(codes.some((code) => keys.has(code)));
  const x = held('KeyD', 'ArrowRight') - held('KeyA', 'ArrowLeft');
  const z = held('KeyS', 'ArrowDown') - held('KeyW', 'ArrowUp');
  const length = Math.hypot(x, z) || 1;
  client?.send({ Walk: { x: x / length, z: z / length } });
}

addEventListener('keydown', ({ code, repeat }) => repeat || (keys.add(code), steer()));
addEventListener('keyup', ({ code }) => keys.delete(code) && steer());
addEventListener('blur', () => (keys.clear(), steer()));

form.addEventListener('submit', (event) => {
  event.preventDefault();
  form.hidden = true;
  client = new Client({
    account: String(new FormData(form).get('account')),
    viewDistance: 4,
    steering: { velocity: ({ Walk: { x, z } }) => ({ x: x * SPEED, z: z * SPEED }), isSolid: (tile) => tile === 'Tree' },
  });
  client.on('joined', steer);
  client.on('reset', steer);
  client.on('status', (now) => (status.textContent = `You are ${now === 'playing' ? 'in the meadow' : now}.`));
  client.on('notice', ({ Picked: { by, apples } }) => (status.textContent = `\u2068${by}\u2069 has picked apple ${apples}.`));
  client.on('ended', ({ message }) => {
    status.textContent = message;
    form.hidden = false;
  });
});

const draw = () => {
  requestAnimationFrame(draw);
  [canvas.width, canvas.height] = [innerWidth, innerHeight];
  if (!client?.world.own) return;
  const { world } = client;
  const me = client.positionOf(client.world.own);
  const disc = (/** @type {number} */ x, /** @type {number} */ z, /** @type {number} */ radius, colour = '') => {
    pen.fillStyle = colour;
    pen.beginPath();
    pen.arc(x * BLOCK, z * BLOCK, radius * BLOCK, 0, 2 * Math.PI);
    pen.fill();
  };
  pen.fillStyle = '#5b9a4c';
  pen.fillRect(0, 0, innerWidth, innerHeight);
  pen.translate(innerWidth / 2 - me.x * BLOCK, innerHeight / 2 - me.z * BLOCK);
  const [across, down] = [innerWidth / BLOCK / 2, innerHeight / BLOCK / 2];
  for (let x = Math.floor(me.x - across); x < me.x + across; x++) {
    for (let z = Math.floor(me.z - down); z < me.z + down; z++) {
      const tile = String(world.tileAt(x, z));
      if (tile in COLOURS) disc(x + 0.5, z + 0.5, tile === 'Tree' ? 0.6 : 0.2, COLOURS[tile]);
    }
  }
  pen.textAlign = 'center';
  pen.font = '14px system-ui, sans-serif';
  for (const picker of world.entities()) {
    const { x, z } = client.positionOf(picker);
    disc(x, z, 0.3, picker === world.own ? '#ffd75e' : '#fff');
    pen.fillText(`\u2068${picker.playerName}\u2069: ${picker.attributes.apples}`, x * BLOCK, (z - 0.5) * BLOCK);
  }
};
draw();
