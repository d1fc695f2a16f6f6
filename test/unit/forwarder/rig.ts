import { pino } from 'pino';
import { onTestFinished } from 'vitest';
import { Forwarder } from '../../../forwarder/forwarder.ts';
import { MemoryCluster } from '../../../local/cluster/memory-cluster.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { TransientError } from '../../../shared/base/errors.ts';
import { SECOND } from '../../../shared/base/time.ts';
import { T0 } from '../view/objects.ts';
import { Receiver, SETTINGS } from './receiver.ts';

/** The API, with some calls failing. `faults` holds entries such as `watch Pod`, `page Pod` and `get Lease`. */
function withFaults(api, faults) {
  const check = (verb, kind) => {
    if (faults.has(`${verb} ${kind.kind}`)) throw new TransientError(`Cannot ${verb} ${kind.kind}`);
  };
  return {
    serverVersion: async () => (faults.has('upgraded') ? '1.35.0' : api.serverVersion()),
    serverTime: () => api.serverTime(),
    servedVersions: async (group, plural) => (faults.has(`hide ${plural}`) ? [] : api.servedVersions(group, plural)),
    create: (...args) => api.create(...args),
    patch: (...args) => api.patch(...args),
    async get(kind, ref) {
      check('get', kind);
      return api.get(kind, ref);
    },
    async *listPages(kind) {
      for await (const page of api.listPages(kind)) {
        yield { ...page, items: page.items.slice(0, 1) };
        check('page', kind);
        yield { ...page, items: page.items.slice(1) };
      }
    },
    async *watch(kind, ...rest) {
      check('watch', kind);
      yield* api.watch(kind, ...rest);
    },
  };
}

export function createRig(objects = []) {
  const clock = new VirtualClock(T0);
  const random = seededRandom(1);
  const cluster = new MemoryCluster({ clock, random });
  const receiver = new Receiver(clock);
  const faults = new Set();
  cluster.apply(objects);

  function start(settings = {}) {
    const forwarder = new Forwarder({
      kubernetes: withFaults(cluster.api, faults),
      publisher: receiver,
      clock,
      random,
      log: pino({ enabled: false }),
      settings: { ...SETTINGS, ...settings },
    });
    const stopping = new AbortController();
    const running = forwarder.run(stopping.signal);
    const stop = () => {
      stopping.abort();
      return clock.run(running);
    };
    onTestFinished(stop);
    return { forwarder, stop };
  }

  return { clock, cluster, receiver, faults, start, latest: () => receiver.cuts.latest() };
}

/** A forwarder whose start-up messages have been sent and set aside. */
export async function runningRig(objects = [], settings = {}) {
  const rig = createRig(objects);
  const started = rig.start(settings);
  await rig.clock.advance(15 * SECOND);
  return { ...rig, ...started, atStart: rig.receiver.take() };
}
