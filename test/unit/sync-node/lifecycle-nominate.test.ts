import { describe, expect, it } from 'vitest';
import { MemoryCluster } from '../../../local/cluster/memory-cluster.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { podSchema } from '../../../shared/api/core/pod.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { nominatePods } from '../../../shared/cluster/nominate.ts';
import { shapeFieldsOf, withId } from '../../../shared/domain/view/shape-of.ts';
import { type Kubernetes, listAll } from '../../../shared/ports/kubernetes.ts';
import { podSpec } from '../../support/cluster-objects.ts';

function pod(name: string, rest: object = {}) {
  const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Set', name: 'web', uid: 'web', controller: true }];
  const metadata = { name, namespace: 'default', labels: { app: 'web' }, ownerReferences };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec: podSpec(), ...rest };
}

/** The clock never runs, so no scheduler touches the pods. The first pod gives the shape. */
async function clusterOf(pods: ReturnType<typeof pod>[]) {
  const random = seededRandom(1);
  const cluster = new MemoryCluster({ clock: new VirtualClock(), random });
  cluster.apply(pods);
  const { api } = cluster;
  const shape = withId(shapeFieldsOf(podSchema.parse(await api.get(Kinds.pod, pods[0].metadata))));
  const calls = { lists: 0, writes: 0, inFlight: 0, mostInFlight: 0 };
  /** One process's client. */
  const connect = (): Kubernetes =>
    Object.assign(Object.create(api), {
      async *listPages(kind, options) {
        for await (const page of api.listPages(kind, options)) {
          calls.lists++;
          yield page;
        }
      },
      patch(...args) {
        calls.writes++;
        calls.mostInFlight = Math.max(calls.mostInFlight, ++calls.inFlight);
        return api.patch(...args).finally(() => calls.inFlight--);
      },
    } satisfies Partial<Kubernetes>);
  const nominate = (node: string, count: number, kubernetes = connect()) =>
    nominatePods({ kubernetes, random }, node, { [shape.id]: count }, { [shape.id]: shape });
  const nominatedTo = async (node: string) =>
    (await listAll(api, Kinds.pod, { fieldSelector: `status.nominatedNodeName=${node}` })).map(
      ({ metadata }) => metadata.name,
    );
  return { calls, connect, nominate, nominatedTo };
}

const pods = (count: number) => Array.from({ length: count }, (_, index) => pod(`web-${index}`));
const nodes = (count: number) => Array.from({ length: count }, (_, index) => `node-${index}`);

describe('nominatePods', () => {
  it('takes only waiting pods of the very shape, and none that preemption has nominated', async () => {
    const { nominate, nominatedTo } = await clusterOf([
      pod('waiting'),
      pod('larger', { spec: podSpec('2') }),
      pod('bound', { spec: podSpec('100m', { nodeName: 'other' }) }),
      pod('gated', { spec: podSpec('100m', { schedulingGates: [{ name: 'example.com/later' }] }) }),
      pod('preemptor', { status: { nominatedNodeName: 'other' } }),
    ]);
    expect(await nominate('new', 5)).toBe(1);
    expect([await nominatedTo('new'), await nominatedTo('other')]).toEqual([['waiting'], ['preemptor']]);
  });

  it('writes once to each pod, a few at a time, when one process opens many nodes together', async () => {
    const { calls, connect, nominate } = await clusterOf(pods(1200));
    const kubernetes = connect();
    const counts = await Promise.all(nodes(12).map((node) => nominate(node, 100, kubernetes)));
    expect(new Set(counts)).toEqual(new Set([100]));
    expect(calls.writes).toBe(1200);
    expect(calls.mostInFlight).toBeLessThanOrEqual(32);
    expect(calls.lists).toBeLessThanOrEqual(12 * 3);
  });

  it('gives each node its whole share when several processes want the same pods', async () => {
    const { nominate, nominatedTo } = await clusterOf(pods(120));
    await Promise.all(nodes(4).map((node) => nominate(node, 30)));
    for (const node of nodes(4)) expect(await nominatedTo(node)).toHaveLength(30);
  });
});
