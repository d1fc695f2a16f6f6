import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { ConsolidationReport } from '../../cli/plan/consolidation.ts';
import type { World } from '../../local/world.ts';
import { DELETION_COST_ANNOTATION } from '../../shared/api/core/pod.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { SECOND } from '../../shared/base/time.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { FRESH_FOR } from '../../shared/domain/disruption/scale-up.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { installChart } from '../support/chart.ts';
import { budget } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { deployment, followPods, hurriedClock, pool, watchingEvictions } from '../support/disruption-rig.ts';
import { eventually } from '../support/eventually.ts';
import { serveWithRoles } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { joiner } from '../unit/input/harness.ts';

/** Follows every change to a pod, so that no dip in the healthy ones can slip between two looks. */
function watchHealth({ admin }: ControlPlane, signal: AbortSignal) {
  const healthy = new Set<string>();
  const seen = { healthy, fewest: Infinity };
  const ended = followPods(admin, signal, ({ metadata, status }, change) => {
    const isReady = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
    if (isReady && change !== 'DELETED' && !metadata.deletionTimestamp) healthy.add(metadata.name);
    else healthy.delete(metadata.name);
    seen.fewest = Math.min(seen.fewest, healthy.size);
  });
  return { seen, ended };
}

async function previewOf({ kubeconfig }: ControlPlane): Promise<ConsolidationReport> {
  const { code, stderr, json } = await joiner([
    'plan',
    '--kubeconfig',
    kubeconfig,
    '--set',
    'EVICTION_PRICE=0',
    '-o',
    'json',
  ]);
  expect(code, stderr).toBe(0);
  return json().consolidation;
}

describe.runIf(toolsOrSkip('control-plane', 'helm'))('scaling down on a real control plane', () => {
  const evicted: string[] = [];
  let plane: ControlPlane;
  let world: World;

  beforeAll(async () => {
    plane = await startControlPlane();
    const clients = await installChart(plane);
    const functions = watchingEvictions(clients.functions, (pod) => evicted.push(pod));
    const nodes = { renewLeases: true, podStartMs: 2 * SECOND };
    ({ world } = await serveWithRoles(
      plane,
      { ...clients, functions },
      { clock: hurriedClock(8), nodes, settings: { EVICTION_PRICE: '0' } },
    ));
    await changeControls(world.services, { disruptionPaused: false });
  });

  afterAll(async () => {
    await world?.stop();
    await plane?.stop();
  });

  const cost = async () =>
    (await world.services.claims.listLive()).reduce((sum, { choice }) => sum + choice.price + choice.extras, 0);
  const scale = (replicas: number) => plane.kubectl(['scale', 'deployment/web', `--replicas=${replicas}`]);
  const until = (check: () => boolean | Promise<boolean>) => eventually(check, { timeoutMs: 120 * SECOND });

  it('follows a Deployment from 0 to 200 to 40 to 0 under a PDB, saves what joiner plan foresaw, and leaves nothing in Azure', {
    timeout: 400_000,
  }, async () => {
    const watching = new AbortController();
    const { seen, ended } = watchHealth(plane, watching.signal);
    await plane.apply([budget('web', 'web', { minAvailable: 30 }), deployment('web', 200, '155m')]);
    // With every pod waiting before there is a pool, one large node takes them all, so all that stay must later move.
    await until(async () => Object.values((await world.services.cuts.latest())?.pending ?? {})[0]?.count === 200);
    await plane.apply(pool({ cpus: ['4', '32'] }));
    await until(() => seen.healthy.size === 200);
    const peak = await cost();

    seen.fewest = Infinity;
    await changeControls(world.services, { disruptionPaused: true });
    await scale(40);
    await until(() => seen.healthy.size === 40);
    const preview = await previewOf(plane);
    expect(preview).toMatchObject({ podsMoved: 40, kept: [], complete: true });
    expect(preview.costPerHour).toBeCloseTo(peak);
    expect(preview.remove.map(({ name }) => name)).toEqual(world.azure.inventory().vms.map(({ name }) => name));

    await changeControls(world.services, { disruptionPaused: false });
    await until(async () => (await cost()) < peak / 3 && seen.healthy.size === 40);
    expect(await cost()).toBeCloseTo(peak - preview.savingPerHour);
    expect(world.azure.inventory().vms).toHaveLength(2);
    expect(evicted.length).toBeGreaterThanOrEqual(40);
    expect(seen.fewest).toBeGreaterThanOrEqual(30);
    expect(seen.fewest).toBeLessThan(40);

    await scale(0);
    await until(async () => (await cost()) === 0);
    expect(world.azure.inventory()).toEqual({ vms: [], nics: [], disks: [], publicIps: [] });
    expect(await plane.kubectl(['get', 'nodes', '-o', 'name'])).toBe('');
    watching.abort();
    await ended;
  });

  it('has a ReplicaSet remove the pods of a wasteful node first, so that the node goes with no eviction', {
    timeout: 200_000,
  }, async () => {
    const disruption = { consolidationPolicy: 'WhenEmpty', consolidateAfter: '0s' };
    const read = async (kind: string, path: string) =>
      (await plane.kubectl(['get', kind, '-o', `jsonpath={.items[*].${path}}`])).split(' ').filter(Boolean);
    const resize = async (replicas: number) => {
      await plane.kubectl(['scale', 'deployment/tide', `--replicas=${replicas}`]);
      await until(async () => (await read('pods', 'spec.nodeName')).length === replicas);
    };
    evicted.length = 0;
    const nodeSelector = { [Label.zone]: 'westeurope-1' };
    await plane.apply([...pool({ cpus: ['8'], spec: { disruption } }), deployment('tide', 0, '1', { nodeSelector })]);
    await resize(14);
    const full = await read('pods', 'spec.nodeName');
    await resize(16);
    // Its pods only count as coming and going once its first minutes have passed.
    const isLast = (claim) => !full.includes(vmNameOf(claim)) && claim.phase === 'open';
    const { name } = await eventually(async () => (await world.services.claims.listLive()).find(isLast) ?? false);
    await world.services.claims.change(name, (claim) => ({ ...claim, openedAt: claim.openedAt - FRESH_FOR }));
    await resize(17);
    const costs = () => read('pods', `metadata.annotations.${DELETION_COST_ANNOTATION.replaceAll('.', '\\.')}`);
    await until(async () => (await costs()).length === 3);
    expect(await read('nodes', 'spec.taints[*].key')).toEqual([TaintKey.windingDown]);

    await resize(14);
    await until(() => world.azure.inventory().vms.length === 2);
    expect([await read('pods', 'spec.nodeName'), evicted]).toEqual([full, []]);
  });

  it('waits when admission refuses an eviction: by a policy, or as the namespace is being deleted', async () => {
    const namespace = 'ending';
    const admission = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: 'keep' } };
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] };
    const validations = [{ expression: "request.name != 'kept'" }];
    await plane.apply([
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'held', namespace, finalizers: ['example.com/hold'] } },
      {
        ...admission,
        kind: 'ValidatingAdmissionPolicy',
        spec: { matchConstraints: { resourceRules: [rule] }, validations },
      },
      {
        ...admission,
        kind: 'ValidatingAdmissionPolicyBinding',
        spec: { policyName: 'keep', validationActions: ['Deny'] },
      },
    ]);
    // Admission comes before the look for the pod.
    const evict = (name: string) => plane.admin.evict({ name, namespace, uid: '1' });
    await until(async () => (await evict('kept')) === 'blocked');
    expect(await evict('other')).toBe('gone');
    await plane.kubectl(['delete', 'namespace', namespace, '--wait=false']);
    await until(async () => (await evict('other')) === 'blocked');
  });
});
