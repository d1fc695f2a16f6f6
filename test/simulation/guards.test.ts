// A check that cannot fail proves nothing. Each case takes one guard out of the source and expects to be caught.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { withRunner } from './support/bundle.ts';

const GUARDS = [
  {
    guard: 'a launch that was cut short looks for its VM before it tries another',
    violation: 'a claim has two VMs',
    firstSeed: 7,
    breakages: [
      {
        from: 'attempt: { ...claim.attempt, unanswered, leaseUntil: now + LAUNCH_LEASE } };',
        to: 'attempt: { ...claim.attempt, number: claim.attempt.number + 1, leaseUntil: now + LAUNCH_LEASE } };',
      },
    ],
  },
  {
    guard: 'claims count against the limits',
    violation: 'the limit of pool capped is passed',
    breakages: [
      {
        from: 'usageWithNodes(recorded.usage, recorded.active, view.nodes, prices)',
        to: 'recorded.stored.value.census.usage',
      },
    ],
  },
  {
    guard: 'the ceilings reach the ledger and the planner',
    violation: 'the vCPU ceiling is passed',
    firstSeed: 4,
    breakages: [{ from: 'ceilings: options.limits,\n    prepaid:', to: 'ceilings: {}, prepaid:' }],
  },
  {
    guard: 'a drain uses the Eviction API',
    violation: 'a pod was deleted past its budget',
    breakages: [
      {
        from: 'kubernetes.evict(pointerTo(pod))',
        to: 'kubernetes.delete(Kinds.pod, pointerTo(pod))',
      },
    ],
  },
  {
    guard: 'a VM is drained before it is deleted',
    violation: 'a VM was deleted under its pods',
    breakages: [
      { from: '!why.drained &&', to: 'false &&' },
      // A move empties its nodes first, which leaves the drain nothing to do.
      {
        from: 'if (movable.length === 0 && !held && !move.atLimit) return handOver();',
        to: 'if (!held) return handOver();',
      },
    ],
  },
  {
    guard: "a pool's budget bounds disruption",
    violation: 'the budget of pool default is broken',
    firstSeed: 4,
    breakages: [{ from: 'Math.min(nodes, ...limits)', to: 'nodes' }],
  },
  {
    guard: 'what cannot come back is not moved for money',
    violation: 'a pod that cannot come back was moved for money',
    firstSeed: 5,
    breakages: [
      // Where the rule is applied. Were it taken out of `lostWorkBlock`, these pods would stay as last ready ones.
      { from: 'firstPodBlock(node, view, lostWorkBlock),', to: '' },
      { from: '? lostWorkBlock(shape) : jobBlock(shape)', to: '? undefined : jobBlock(shape)' },
    ],
  },
  {
    guard: 'a released pod waits for its successor',
    violation: "a service's last ready pod was evicted",
    breakages: [{ from: 'Math.max(surplus, isSurgeRefused ? 1 : 0)', to: 'Infinity' }],
  },
  {
    guard: "only this cluster's tags make a VM ours",
    violation: "someone else's VM was deleted",
    breakages: [{ from: ' && parsed.data.cluster === cluster', to: '' }],
  },
  {
    guard: 'custom data is never logged',
    violation: 'a secret is in a log line',
    breakages: [
      {
        from: 'const nic = await createNic',
        to: 'services.log.debug({ customData }); const nic = await createNic',
      },
    ],
  },
  {
    guard: 'a sweep wakes stalled claims and collects orphans',
    violation: 'VMs, Nodes and claims do not match|a NIC or a disk is orphaned|did not settle',
    breakages: [{ from: 'run: collect', to: 'run: async () => {}' }],
  },
];

it.each(GUARDS)('catches the loss of the guard that $guard', async ({ violation, breakages, firstSeed = 3 }) => {
  const flags = ['--from', String(firstSeed), '--seeds', '20', '--until', violation];
  const { stdout } = await withRunner(breakages, (runner) =>
    promisify(execFile)(process.execPath, [runner, ...flags]).catch((failure) => failure),
  );
  expect(stdout).toMatch(new RegExp(violation));
});
