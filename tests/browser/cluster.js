// A cluster of real processes: one coordinator or more, and the nodes a, b and c.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect, promisify } from 'node:util';

export const BINARY = process.env.MARCHLAND ?? join(import.meta.dirname, '../../target/debug/marchland');
export const EXAMPLES = join(import.meta.dirname, '../../target/debug/examples');
/** The proving ground, whose `bomb` does in each tick what the file of its name says. */
export const GROUND = join(import.meta.dirname, '../../target/debug/ground');
export const run = promisify(execFile);

const NODES = ['a', 'b', 'c'];
/** Only so that a test that has failed ends. */
const PATIENCE_MS = 60_000;

/** Asks until the answer is wanted, and returns it. */
export async function until(what, ask, wanted = Boolean) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const answer = await ask();
    if (wanted(answer)) return answer;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}, at ${inspect(answer)}`);
    await sleep(100);
  }
}

/** Each process has a loopback address of its own, so ports are free and each gateway is another origin. */
function hostOf(name) {
  return `127.${1 + ((process.pid >> 8) & 127)}.${process.pid & 255}.${2 + NODES.indexOf(name)}`;
}

/** Runs one of the examples with `dev`, for as long as the test. Returns where its API and its page are. */
export async function runExample(test, name) {
  const [endpoint, page] = [17720, 17722].map((port) => `${hostOf('coordinator')}:${port}`);
  const size = ['--coordinator-count', '1', '--node-count', '1'];
  const child = spawn(join(EXAMPLES, name), ['dev', '--listen', endpoint, ...size]);
  const exited = once(child, 'exit');
  let log = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (log += text));
  test.after(async () => {
    child.kill();
    await exited;
  });
  await until('dev to be ready', () => log, (text) => text.includes('is ready'));
  return { endpoint, page };
}

export class Cluster {
  endpoint = `${hostOf('coordinator')}:17700`;
  #processes = new Map();
  #log = '';
  #binary = BINARY;
  /** The flags with which a client is let in. */
  #credentials = [];

  /**
   * Lasts as long as the test, and prints its log if that fails. With `isSecured` it has TLS, and `keys` is their folder.
   */
  static async start(test, coordinatorFlags = [], { binary = BINARY, coordinators = 1, isSecured = false } = {}) {
    const cluster = new Cluster();
    const { endpoint } = cluster;
    const data = await mkdtemp(join(tmpdir(), 'marchland-browser-'));
    [cluster.#binary, cluster.keys] = [binary, join(data, 'keys')];
    test.after(async () => {
      await Promise.all([...cluster.#processes.keys()].map((name) => cluster.kill(name)));
      await rm(data, { recursive: true });
      if (!test.passed) console.error(cluster.#log);
    });
    const files = (flags) => Object.entries(isSecured ? flags : {}).map(([flag, file]) => `--${flag}=${join(cluster.keys, file)}`);
    if (isSecured) await run(binary, ['keygen', cluster.keys, '--hosts', hostOf('coordinator')]);
    const secured = files({ 'tls-ca': 'ca.pem', 'tls-cert': 'member.pem', 'tls-key': 'member.key', 'api-keys': 'api-keys' });
    cluster.#credentials = files({ 'tls-ca': 'ca.pem', 'api-key-file': 'admin.key' });
    const addresses = Array.from({ length: coordinators }, (_, at) => (at ? `${hostOf('coordinator')}:${17710 + at}` : endpoint));
    const peers = addresses.map((address, at) => `${at + 1}=${address}`).join();
    for (const [at, address] of addresses.entries()) {
      const founding = ['--id', `${at + 1}`, '--listen', address, '--peers', peers, '--data', join(data, `${at + 1}`)];
      // The tests say where regions go.
      cluster.#serve(at ? `${at + 1}` : 'coordinator', ['coordinator', ...founding, '--no-rebalance', ...secured, ...coordinatorFlags]);
    }
    for (const name of NODES) {
      const ports = ['--listen', `${hostOf(name)}:17700`, '--play-listen', cluster.gateway(name)];
      cluster.#serve(name, ['node', '--name', name, '--coordinators', addresses.join(), ...ports, ...secured]);
    }
    const status = () => cluster.ask('status').catch((error) => error);
    await until('the nodes to join', status, ({ nodes }) => nodes?.length === NODES.length);
    return cluster;
  }

  gateway(name) {
    return `${hostOf(name)}:17701`;
  }

  /** Runs a client command, and returns its JSON. */
  async ask(...words) {
    const { stdout } = await run(BINARY, [...words.map(String), '--json', '--endpoint', this.endpoint, ...this.#credentials]);
    return JSON.parse(stdout);
  }

  async owner(x, z, world = 'overworld') {
    return (await this.ask('owner', x, z, '--world', world)).region;
  }

  /** Keeps a place loaded, on a node. Returns the id of the marker that does so. */
  async pin(x, z, node, world = 'overworld') {
    const { entity } = await this.ask('spawn', 'marker', x, 64, z, '--load-radius', 2, '--world', world);
    const region = await until('the land to be owned', () => this.owner(x, z, world));
    await this.ask('move', region.id, node);
    return entity.id;
  }

  async setGold(id, gold) {
    const request = JSON.stringify({ id, attributes: { gold: { int_value: gold } } });
    await run('grpcurl', ['-plaintext', '-d', request, this.endpoint, 'marchland.v1.WorldService/UpdateEntity']);
  }

  freeze(name) {
    this.#processes.get(name).child.kill('SIGSTOP');
  }

  thaw(name) {
    this.#processes.get(name).child.kill('SIGCONT');
  }

  async kill(name) {
    const { child, exited } = this.#processes.get(name);
    child.kill('SIGKILL');
    await exited;
  }

  /** Kills a process, and starts it with these variables. */
  async restart(name, variables) {
    await this.kill(name);
    this.#serve(name, this.#processes.get(name).words, variables);
  }

  #serve(name, words, variables = {}) {
    // With --supervised it stops when its input closes, so it cannot outlive a test that is killed.
    const child = spawn(this.#binary, [...words, '--supervised'], { env: { ...process.env, ...variables } });
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => (this.#log += text.replace(/^(?=.)/gm, `${name}: `)));
    }
    this.#processes.set(name, { child, words, exited: once(child, 'exit') });
  }
}
