// Figures as the dashboard writes them.

/** @import { Location, Value } from './api.js' */

const TICK_SECONDS = 0.05;

/** @param {number} seconds */
export function millis(seconds) {
  const ms = seconds * 1000;
  return `${ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

/**
 * How near a tick comes to overrunning.
 * @param {number} seconds
 */
export function tickLevel(seconds) {
  return seconds > TICK_SECONDS ? 'bad' : seconds > TICK_SECONDS / 2 ? 'warn' : 'good';
}

/** @param {number} share */
export function percent(share) {
  return `${(share * 100).toFixed(1)}%`;
}

/** @param {number | string} [value] */
export function whole(value = 0) {
  return (Math.round(Number(value)) || 0).toLocaleString('en');
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {number} unixMillis */
export function timeOfDay(unixMillis) {
  return new Date(unixMillis).toLocaleTimeString('en-GB');
}

/** @param {Location} location */
export function place({ world, x = 0, z = 0 }) {
  return `${world} ${Math.floor(x)}, ${Math.floor(z)}`;
}

/** @param {number | string} unixMillis */
export function dateAndTime(unixMillis) {
  return new Date(Number(unixMillis)).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });
}

/**
 * An attribute's value, much as JSON has it.
 * @param {Value} value
 * @returns {string}
 */
export function valueText(value) {
  if (value.list_value) return `[${(value.list_value.values ?? []).map(valueText).join(', ')}]`;
  if (value.map_value) {
    return `{${Object.entries(value.map_value.entries ?? {}).map(([key, inner]) => `${key}: ${valueText(inner)}`).join(', ')}}`;
  }
  const [kind, plain] = Object.entries(value)[0] ?? [];
  return kind === 'text_value' ? JSON.stringify(plain) : String(plain);
}

/**
 * An enum's name in words: REGION_STATE_WAITING_FOR_NODE is "waiting for node".
 * @param {string} [name]
 */
export function words(name = '') {
  return name.toLowerCase().split('_').slice(2).join(' ');
}
