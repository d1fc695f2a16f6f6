import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { bindingOrder, type CheckedNode } from '../support/plan-checker-rules.ts';
import { DISK_DRIVER, everyAllowedNode, nodesOfPlan, randomCluster, seedsToRun } from '../support/random-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

/** A resource that only one node has. It sends a pod there and, unlike a node selector, changes no spread's domains. */
const ticketTo = (node: string) => `example.com/${node}`;

/** Refusals that only say that the scheduler has yet to hear of a volume. */
const NOT_SEEN_YET = /persistentvolume(claim)? "[^"]*" not found|unbound immediate|non-existent pv/;

describe.runIf(toolsOrSkip('control-plane'))('the real scheduler, in a random cluster', () => {
  let cluster: ControlPlane;
  beforeAll(async () => {
    cluster = await startControlPlane({
      apiServerArgs: ['--disable-admission-plugins=TaintNodesByCondition,ServiceAccount'],
      controllerArgs: ['--controllers=-node-lifecycle-controller,-persistentvolume-binder-controller'],
    });
  });
  afterAll(() => cluster?.stop());

  /** One seed's objects. Seeds take turns, since a spread constraint sees every node. */
  function stage({ podOf, namespace }: ReturnType<typeof randomCluster>) {
    const { admin } = cluster;
    const nodes = new Map<string, string[]>();
    const ordinals = new Map<PodShape, number>();
    const removePod = (name: string) => admin.delete(Kinds.pod, { namespace, name }, { gracePeriodSeconds: 0 });
    const advance = (shape: PodShape) => ordinals.set(shape, (ordinals.get(shape) ?? 0) + 1);

    async function addNode({ name, labels, taints, allocatable, diskLimit, running }: CheckedNode) {
      const capacity = {
        cpu: `${allocatable.cpu}m`,
        memory: `${allocatable.memory}`,
        pods: '110',
        [ticketTo(name)]: '110',
      };
      const drivers = [{ name: DISK_DRIVER, nodeID: name, allocatable: { count: diskLimit } }];
      await admin.create(Kinds.csiNode, { metadata: { name }, spec: { drivers } });
      const residents = running.map((shape) => {
        const { metadata, spec } = podOf(shape, ordinals.get(shape) ?? 0);
        advance(shape);
        return { metadata, spec: { ...spec, nodeName: name } };
      });
      await admin.create(Kinds.node, { metadata: { name, labels }, spec: { taints }, status: { capacity } });
      for (const pod of residents) await admin.create(Kinds.pod, pod);
      nodes.set(
        name,
        residents.map(({ metadata }) => metadata.name),
      );
    }

    async function removeNode(name: string) {
      for (const pod of nodes.get(name) ?? []) await removePod(pod);
      await admin.delete(Kinds.node, { name });
      nodes.delete(name);
    }

    /** The node that the pod is bound to, or the scheduler's refusal, once that counts the nodes that there are. */
    async function offer(shape: PodShape, node?: string): Promise<{ node?: string; refusal?: string }> {
      const { metadata, spec } = podOf(shape, ordinals.get(shape) ?? 0);
      const limits = node ? { [ticketTo(node)]: '1' } : {};
      const containers = spec.containers.map((each) => ({ ...each, resources: { ...each.resources, limits } }));
      const attempt = async () => {
        await admin.create(Kinds.pod, { metadata, spec: { ...spec, containers } });
        const answer = await eventually(
          async () => {
            const pod = await admin.get(Kinds.pod, metadata);
            const refusal = pod.status.conditions?.find(({ status }) => status === 'False')?.message;
            return pod.spec.nodeName ? { node: pod.spec.nodeName } : Boolean(refusal) && { refusal };
          },
          { everyMs: 10 },
        );
        if (answer.node) return answer;
        await removePod(metadata.name);
        const counted = nodes.size === 0 ? 'no nodes available' : `0/${nodes.size} nodes`;
        return answer.refusal.startsWith(counted) && !NOT_SEEN_YET.test(answer.refusal) && answer;
      };
      const answer = await eventually(attempt, { everyMs: 10 });
      if (answer.node) advance(shape);
      return answer;
    }

    return { addNode, removeNode, offer, clear: () => Promise.all([...nodes.keys()].map(removeNode)) };
  }

  it.each(seedsToRun(4))('binds what the plan places, and nothing that it leaves out: seed %i', async (seed) => {
    const world = randomCluster(seed);
    const { input, namespace, storage } = world;
    const result = plan(input);
    const nodes = nodesOfPlan(input, result, namespace);
    const order = bindingOrder(nodes, {});
    expect(order).toBeDefined();

    await cluster.admin.create(Kinds.namespace, { metadata: { name: namespace } });
    for (const { kind, object } of storage) await cluster.admin.create(kind, object);
    const { addNode, removeNode, offer, clear } = stage(world);
    try {
      for (const node of nodes) await addNode(node);
      for (const { pod, node } of order ?? []) {
        expect({ pod: pod.workload, ...(await offer(pod, node.name)) }).toEqual({ pod: pod.workload, node: node.name });
      }
      const expectRefusals = async (node?: string) => {
        for (const { shape, reason } of result.unplaced) {
          expect((await offer(input.shapes[shape], node)).node, `left out because ${reason}`).toBeUndefined();
        }
      };
      await expectRefusals();
      for (const spare of result.unplaced.length > 0 ? everyAllowedNode(input, namespace) : []) {
        await addNode(spare);
        await expectRefusals(spare.name);
        await removeNode(spare.name);
        // With one node gone and the next come, a refusal's count could not tell which the scheduler had seen.
        await expectRefusals();
      }
    } finally {
      await clear();
    }
  });
});
