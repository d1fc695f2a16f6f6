import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { World } from '../../local/world.ts';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { buffer, podTemplate, request } from '../support/batch-objects.ts';
import { installChart } from '../support/chart.ts';
import { conditionOf } from '../support/claim-world.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { hurriedClock } from '../support/disruption-rig.ts';
import { eventually } from '../support/eventually.ts';
import { podsOf, poolAndClass, serveWithRoles } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

function minimalCrd({ group, version, kind, plural }) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: version, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

describe.runIf(toolsOrSkip('control-plane', 'helm'))(
  "batch work on a real control plane, under the chart's roles",
  () => {
    let plane: ControlPlane;
    let world: World;
    let logged: { level: string }[];
    const vmNames = () => world.azure.inventory().vms.map(({ name }) => name);
    const condition = async (kind, name, type) =>
      conditionOf(await plane.admin.get(kind, { name, namespace: 'default' }), type);
    const hasRoom = async () =>
      (await condition(ForeignKinds.capacityBuffer, 'spare', 'Provisioning'))?.reason === 'FitsExistingCapacity';

    beforeAll(async () => {
      plane = await startControlPlane();
      const clients = await installChart(plane);
      ({ world, logged } = await serveWithRoles(plane, clients, {
        clock: hurriedClock(4),
        nodes: { renewLeases: true },
      }));
    });

    afterAll(async () => {
      await world?.stop();
      await plane?.stop();
    });

    it('binds a burst that fits a buffer with no launch, and refills the buffer', async () => {
      const web = (replicas) => workload('Deployment', 'web', podSpec('1500m'), { replicas });
      const scalableRef = { apiGroup: 'apps', kind: 'Deployment', name: 'web' };
      await expect(plane.apply([buffer({ replicas: 4 })])).rejects.toThrow(
        'exactly one of podTemplateRef and scalableRef',
      );
      await plane.apply([...poolAndClass(), web(0), buffer({ scalableRef, replicas: 4 })]);
      await eventually(hasRoom);
      const ahead = vmNames();
      expect(ahead).toHaveLength(2);

      await plane.apply([web(4)]);
      const nodesOfPods = async () => (await podsOf(plane, 'web')).flatMap(({ spec }) => spec.nodeName ?? []);
      await eventually(async () => (await nodesOfPods()).length === 4);
      expect(new Set(await nodesOfPods())).toEqual(new Set(ahead));
      await eventually(async () => vmNames().length === 4 && (await hasRoom()));
      expect((await world.services.claims.listLive()).map(({ cause }) => cause)).toEqual(Array(4).fill('buffer'));
    });

    it('serves a ProvisioningRequest whose CRD is installed later', async () => {
      await plane.apply([
        minimalCrd(ForeignKinds.provisioningRequest),
        podTemplate('job', '3', { nodeSelector: { 'kubernetes.io/os': 'linux' } }),
        request('job', 3),
      ]);
      await eventually(
        async () => (await condition(ForeignKinds.provisioningRequest, 'job', 'Provisioned'))?.status === 'True',
      );
      expect(logged.filter(({ level }) => level === 'error')).toEqual([]);
    });
  },
);
