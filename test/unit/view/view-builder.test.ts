import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Known } from '../../../cli/input/known-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Annotation, Label } from '../../../shared/api/labels.ts';
import { HOUR, MINUTE, NEVER, toTimestamp } from '../../../shared/base/time.ts';
import { ViewBuilder } from '../../../shared/domain/view/view-builder.ts';
import {
  boundPod,
  builderOf,
  CLAIM_SPEC,
  container,
  kindOf,
  node,
  object,
  ownedBy,
  pendingCount,
  pendingShapes,
  pod,
  pool,
  REFUSED,
  T0,
  viewOf,
} from './objects.ts';

const deleting = { deletionTimestamp: toTimestamp(T0) };

describe('pending pods', () => {
  it('counts untried siblings only once one of them is refused', () => {
    const untried = pod('a', { status: {}, metadata: { creationTimestamp: toTimestamp(T0 - MINUTE) } });
    expect(viewOf(untried).pending).toEqual({});
    expect(Object.values(viewOf(untried, pod('b')).pending)).toEqual([{ count: 2, since: T0 - MINUTE }]);
  });

  it('counts other shapes that queue behind a refusal, unless they are new or wait for another scheduler', () => {
    const untried = (age, spec = {}) =>
      pod('other', {
        status: {},
        spec,
        metadata: { labels: { app: 'other' }, creationTimestamp: toTimestamp(T0 - age) },
      });
    expect(pendingCount(viewOf(pod('a'), untried(MINUTE)))).toBe(2);
    expect(pendingCount(viewOf(pod('a'), untried(0)))).toBe(1);
    expect(pendingCount(viewOf(pod('a'), untried(MINUTE, { schedulerName: 'misspelt' })))).toBe(1);
  });

  it('leaves out a pod that preemption has found a node for', () => {
    expect(pendingCount(viewOf(pod('a'), pod('b', { status: { ...REFUSED, nominatedNodeName: 'n1' } })))).toBe(1);
  });

  it('leaves out daemon, deleted and finished pods', () => {
    const pods = [
      pod('a', { metadata: ownedBy('DaemonSet', 'agent') }),
      pod('b', { metadata: deleting }),
      pod('c', { status: { ...REFUSED, phase: 'Failed' } }),
    ];
    expect(viewOf(...pods).pending).toEqual({});
  });

  it('keeps a bound pod pending until its node has been seen', () => {
    const builder = builderOf(pod('a'), boundPod('a', 'n1'));
    expect(pendingCount(builder.build(T0))).toBe(1);
    builder.set(Kinds.node, node('n1'), T0);
    const view = builder.build(T0);
    expect([pendingCount(view), Object.values(view.nodes[0].pods)]).toEqual([0, [1]]);
  });

  it('stops waiting for a node that never comes', () => {
    expect(builderOf(pod('a'), boundPod('a', 'n1')).build(T0 + MINUTE).pending).toEqual({});
  });

  it('counts templates, and pods from files on request', () => {
    const builder = new ViewBuilder();
    const template = pod('', { spec: { priorityClassName: 'high' } });
    builder.addTemplate({ kind: 'Deployment', name: 'big', template, replicas: 1_000_000 });
    builder.addTemplate({ kind: 'Deployment', name: 'off', template, replicas: 0 });
    builder.set(Known.priorityClass, object('PriorityClass', 'high', { value: 7 }), T0);
    builder.set(Kinds.pod, { metadata: { name: 'bare' }, spec: template.spec }, T0, { pending: true });
    const view = builder.build(T0);
    expect(
      pendingShapes(view).map(({ id, workload, priority }) => [workload, priority, view.pending[id].count]),
    ).toEqual([
      ['default/bare', 7, 1],
      ['default/big', 7, 1_000_000],
    ]);
  });
});

describe('nodes', () => {
  it('counts terminating pods apart, and finished ones not at all', () => {
    const { nodes } = viewOf(
      node('n1'),
      boundPod('a', 'n1'),
      boundPod('b', 'n1', { metadata: deleting }),
      boundPod('c', 'n1', { status: { phase: 'Succeeded' } }),
      object('CSINode', 'n1', { spec: { drivers: [{ name: 'disk.csi.azure.com', allocatable: { count: 8 } }] } }),
    );
    const [{ pods, terminatingPods, diskLimit }] = nodes;
    expect([Object.values(pods), Object.values(terminatingPods), diskLimit]).toEqual([[1], [1], 8]);
  });

  it('sees no change in a heartbeat or a repeated pod', () => {
    const builder = builderOf(node('n1'), boundPod('a', 'n1'));
    const before = builder.build(T0);
    const conditions = [{ type: 'Ready', status: 'True', lastHeartbeatTime: toTimestamp(T0 + MINUTE) }];
    expect(builder.set(Kinds.node, node('n1', { status: { conditions } }), T0 + MINUTE)).toBe('none');
    expect(builder.set(Kinds.pod, boundPod('a', 'n1'), T0 + MINUTE)).toBe('none');
    expect(builder.build(T0 + MINUTE).nodes[0]).toBe(before.nodes[0]);
  });

  it('times the coming and going of workload pods only', () => {
    const builder = builderOf(node('n1'), boundPod('a', 'n1'));
    builder.remove(Kinds.pod, pod('a'), T0 + MINUTE);
    builder.set(Kinds.pod, boundPod('b', 'n1', { metadata: ownedBy('DaemonSet', 'agent') }), T0 + HOUR);
    expect(builder.build(T0 + HOUR).nodes[0].lastPodEventAt).toBe(T0 + MINUTE);
  });

  it('names the pod whose protection lasts longest', () => {
    const guarded = (name, value) =>
      boundPod(name, 'n1', {
        metadata: { annotations: { [Annotation.doNotDisrupt]: value } },
        status: { startTime: toTimestamp(T0) },
      });
    const builder = builderOf(node('n1'), guarded('a', '1h'), guarded('b', 'true'), guarded('c', 'false'));
    const protection = () => builder.build(T0).nodes[0].protectedBy;
    expect(protection()).toEqual({ pod: 'default/b', until: NEVER });
    builder.remove(Kinds.pod, pod('b'), T0);
    expect(protection()).toEqual({ pod: 'default/a', until: T0 + HOUR });
    builder.remove(Kinds.pod, pod('a'), T0);
    expect(protection()).toBeUndefined();
  });
});

describe('other kinds', () => {
  it("gives a DaemonSet its controller's tolerations and its newest pod's requests, with no node's name", () => {
    const daemon = (nodeName, cpu, age) => {
      const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [nodeName] }] }];
      return boundPod(`agent-${nodeName}`, nodeName, {
        metadata: { ...ownedBy('DaemonSet', 'agent'), creationTimestamp: toTimestamp(T0 - age) },
        spec: {
          containers: [container({ cpu })],
          affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
        },
      });
    };
    const daemonSet = object('DaemonSet', 'agent', { spec: { template: pod('') } });
    const view = viewOf(daemonSet, daemon('n1', 2, 0), daemon('n2', 1, HOUR), daemon('n3', 1, HOUR));
    const [shape] = view.daemonSets;
    expect(shape.requests.cpu).toBe(2000);
    expect(shape.tolerations).toContainEqual({
      key: 'node.kubernetes.io/not-ready',
      operator: 'Exists',
      effect: 'NoExecute',
    });
    expect(Object.values(view.shapes).map(({ workload, role, blocked }) => [workload, role, blocked])).toEqual(
      Array(2).fill([shape.workload, 'daemon', undefined]),
    );
  });

  it("ignores a pool's status and other tools' annotations", () => {
    const metadata = { name: 'default', resourceVersion: '9', annotations: { 'example.com/note': 'x' } };
    const builder = builderOf(pool('default'));
    expect(builder.set(Kinds.nodePool, { ...pool('default'), metadata, status: { nodes: 3 } }, T0)).toBe('none');
    expect(builder.build(T0).pools).toHaveLength(1);
  });

  it("keeps users' NodeClaims whole, and little of those that Joiner mirrors", () => {
    const labels = { [Label.claim]: 'ours' };
    const view = viewOf(
      object('NodeClaim', 'theirs', { spec: CLAIM_SPEC }),
      object('NodeClaim', 'ours', { metadata: { labels, ...deleting }, spec: CLAIM_SPEC }),
    );
    expect(view.nodeClaims).toMatchObject([{ metadata: { name: 'theirs' }, spec: CLAIM_SPEC }]);
    expect(view.mirroredClaims).toEqual([{ name: 'ours', labels, finalizers: [], ...deleting }]);
  });

  it('lists the rollouts that are moving', () => {
    const status = { replicas: 4, updatedReplicas: 1, currentRevision: 'a', updateRevision: 'b' };
    const view = viewOf(
      object('Deployment', 'rolling', { spec: {}, status }),
      object('Deployment', 'paused', { spec: { paused: true }, status }),
      object('StatefulSet', 'db', { spec: { replicas: 4 }, status }),
      object('StatefulSet', 'canary', {
        spec: { replicas: 4, updateStrategy: { rollingUpdate: { partition: 3 } } },
        status,
      }),
    );
    expect(view.rollouts).toEqual(['default/db', 'default/rolling']);
  });

  it('reports a bad object once, and keeps its last good version', () => {
    const heard = [];
    const builder = new ViewBuilder({ onSkipped: (skipped) => heard.push(skipped) });
    for (const weight of [5, 500, 500]) builder.set(Kinds.nodePool, pool('default', { weight }), T0);
    expect(heard).toEqual([{ kind: 'NodePool', name: 'default', problem: expect.stringContaining('spec.weight') }]);
    expect(builder.build(T0)).toMatchObject({ pools: [{ spec: { weight: 5 } }], skipped: heard });
    builder.set(Kinds.nodePool, pool('default'), T0);
    expect(builder.build(T0).skipped).toEqual([]);
  });
});

it('ends any history of changes with the view of its last state', () => {
  const name = fc.constantFrom('a', 'b', 'c', 'd');
  const nodeName = fc.constantFrom('n1', 'constructor');
  const volumes = [{ name: 'v', persistentVolumeClaim: { claimName: 'data' } }];
  const spec = fc.constantFrom({}, { priority: 1 }, { volumes });
  const objects = fc.oneof(
    fc.tuple(name, spec, fc.constantFrom({}, REFUSED)).map(([name, spec, status]) => pod(name, { spec, status })),
    fc.tuple(name, nodeName, spec).map(([name, on, spec]) => boundPod(name, on, { spec })),
    nodeName.map((name) => node(name)),
    fc.constantFrom(
      object('PersistentVolumeClaim', 'data', { spec: { volumeName: 'pv' } }),
      object('PersistentVolume', 'pv', { spec: { azureDisk: {} } }),
    ),
  );
  const steps = fc.array(fc.tuple(objects, fc.nat(3), fc.boolean()), { maxLength: 40, size: 'max' });
  const property = fc.property(steps, (history) => {
    const builder = new ViewBuilder();
    const last = new Map();
    for (const [one, keep, build] of history) {
      builder[keep ? 'set' : 'remove'](kindOf(one), one, T0);
      last[keep ? 'set' : 'delete'](`${one.kind}/${one.metadata.name}`, one);
      if (build) builder.build(T0);
    }
    const timeless = (view) => ({
      ...view,
      nodes: view.nodes.map((one) => ({ ...one, lastPodEventAt: 0, idleSince: 0 })),
    });
    expect(timeless(builder.build(T0 + HOUR))).toEqual(timeless(builderOf(...last.values()).build(T0 + HOUR)));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
