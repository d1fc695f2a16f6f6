// A crash at any step of a move leaves no extra pod behind. CRASH_ALONE=1 also gives each crash a run of its own.
import { expect, it } from 'vitest';
import { intercept } from '../../local/simulation/intercept.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { currentInvocation } from '../../shared/telemetry/invocation.ts';
import { budget } from '../support/cluster-objects.ts';
import { deployment, pool, startRig } from '../support/disruption-rig.ts';

const REPLICAS = { alone: 1, guarded: 1, three: 3 };
const READS = /^(read|list|get|watch|serve)/;

/** Tells one write from another, and a retry from neither. */
function nameOf(method: string, [first, second]: unknown[]): string {
  if (method === 'send') return `send ${first.map(({ type, properties }) => type ?? properties?.type)}`;
  const { kind, value, name, id } = second ?? first;
  const moves = value?.moves?.map(({ phase, placements, leaseUntil }) => [phase, placements, Boolean(leaseUntil)]);
  const subject = first.kind === 'Event' ? second.reason : (name ?? id ?? second);
  return `${method} ${first.kind ?? kind ?? 'Pod'} ${JSON.stringify(moves ?? value?.phase ?? '')} ${JSON.stringify(subject)}`;
}

/** Consolidates three services onto two nodes. `crashesAt` is asked before and after each write of the move. */
async function consolidate(crashesAt: (point: string) => boolean) {
  const dead = new WeakSet();
  let isArmed = false;
  const mortal = (port) =>
    intercept(port, async ({ method, args, proceed }) => {
      const invocation = currentInvocation();
      if (!isArmed || !['disrupt-nodes', 'delete-vm'].includes(invocation?.function)) return proceed();
      const pass = (when: string) => {
        if (!dead.has(invocation) && !READS.test(method) && crashesAt(`${when} ${nameOf(method, args)}`))
          dead.add(invocation);
        // A crashed invocation unwinds through its handlers, but nothing more that it tries reaches the outside.
        if (dead.has(invocation)) throw new TransientError('The process crashed');
      };
      pass('before');
      const result = await proceed();
      pass('after');
      return result;
    });
  const rig = startRig([...pool({ cpus: ['2', '16'] }), deployment('burst', 1, '12')], {
    isMetered: true,
    nodes: { podStartMs: 20 * SECOND },
    intercept: (transports) => {
      const { store, kubernetes, publisher, machines } = transports;
      const ports = Object.entries({ store, kubernetes, publisher, machines });
      return { ...transports, ...Object.fromEntries(ports.map(([name, port]) => [name, mortal(port)])) };
    },
  });
  const services = Object.entries(REPLICAS).map(([name, replicas]) => deployment(name, replicas, '600m'));
  rig.cluster.apply([...services, budget('guarded', 'guarded', { minAvailable: 1 })]);
  await rig.clock.advance(2 * MINUTE);
  const [large] = rig.vms();
  rig.cluster.scale('default', 'burst', 0);
  isArmed = true;
  for (const end = rig.clock.now() + 2 * HOUR; rig.clock.now() < end; await rig.clock.advance(30 * SECOND))
    if (!rig.vms().includes(large) && !(await rig.world.isBusy()) && (await rig.moves()).length === 0) break;
  rig.world.host.stop();
  const nodes = await listAll(rig.cluster.api, Kinds.node);
  return {
    owners: (await rig.pods()).map(({ metadata }) => metadata.ownerReferences?.[0]?.kind),
    isConsolidated: !rig.vms().includes(large),
    taints: nodes.map(({ spec }) => spec.taints ?? []),
    secondsDown: rig.world.meter.figures().secondsDown,
  };
}

const CLEAN = { owners: Array(5).fill('ReplicaSet'), isConsolidated: true, taints: [[], []], secondsDown: 0 };

it('ends cleanly through a crash at each write that it comes to', async () => {
  const crashes = new Set<string>();
  const end = await consolidate((point) => !crashes.has(point) && Boolean(crashes.add(point)));
  expect(end).toEqual(CLEAN);
  for (const write of ['patch Pod', 'evict', 'patch Node', 'replace moves', 'replace ledger', 'deleteVm'])
    for (const when of ['before', 'after'])
      expect([...crashes]).toContainEqual(expect.stringContaining(`${when} ${write}`));
});

it.runIf(process.env.CRASH_ALONE)('ends cleanly after any one of those crashes', { timeout: HOUR }, async () => {
  for (let at = 1, seen = Infinity; at <= seen; at++) {
    const points: string[] = [];
    const end = await consolidate((point) => points.push(point) === at);
    expect(end, `a crash ${points[at - 1]}`).toEqual(CLEAN);
    seen = points.length;
  }
});
