import { samplePrices, sampleSkus } from '../../local/sample-catalogue.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { intercept } from '../../local/simulation/intercept.ts';
import { World, type WorldSettings } from '../../local/world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import type { ChartClients } from './chart.ts';
import type { ControlPlane } from './control-plane.ts';

const LOCATION = 'westeurope';

/** A general-purpose pool and its class. `spec` goes over the spec of the pool's template. */
export function poolAndClass(spec: object = {}) {
  const nodeClassRef = { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' };
  const requirements = [
    { key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] },
    { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['on-demand'] },
    { key: 'karpenter.azure.com/sku-family', operator: 'In', values: ['D'] },
    { key: 'karpenter.azure.com/sku-cpu', operator: 'In', values: ['4'] },
  ];
  const metadata = { name: 'default' };
  const template = { spec: { nodeClassRef, requirements, ...spec } };
  return [
    { apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata, spec: { imageFamily: 'Ubuntu' } },
    { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', metadata, spec: { template } },
  ];
}

export async function podsOf(plane: ControlPlane, app: string) {
  const pods = await listAll(plane.admin, Kinds.pod, { labelSelector: `app=${app}` });
  return pods as unknown as {
    metadata: { name: string; annotations?: Record<string, string> };
    spec: { nodeName?: string };
    status: { phase: string };
  }[];
}

/** Joiner under the chart's roles on a real control plane, with Azure in memory and disruption paused. */
export async function serveWithRoles(plane: ControlPlane, clients: ChartClients, given: Partial<WorldSettings> = {}) {
  const logged: { level: string; event?: string; msg: string; [field: string]: unknown }[] = [];
  // The forwarder sets its clock by the server's, so a test that hurries Joiner's must hurry that too.
  const forwarder = intercept(clients.forwarder, async ({ method, proceed }) =>
    method === 'serverTime' && given.clock ? given.clock.now() : proceed(),
  );
  const world = new World({
    clock,
    random: seededRandom(clock.now()),
    kubernetes: plane.admin,
    clients: { ...clients, forwarder },
    catalogue: { location: LOCATION, skus: sampleSkus(LOCATION), prices: samplePrices(LOCATION) },
    logTo: { write: (line) => logged.push(JSON.parse(line)) },
    ...given,
    azure: { vmStartMs: SECOND / 2, ...given.azure },
    nodes: { readyAfterMs: 0, ...given.nodes },
  });
  await changeControls(world.services, { disruptionPaused: true });
  world.start();
  return { world, logged };
}
