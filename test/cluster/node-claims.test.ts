import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createHandler } from '../../functions/sync-claims/handler.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { installChart } from '../support/chart.ts';
import { conditionOf, gpuClaim, nodeClass, pool } from '../support/claim-world.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { serveWithRoles } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

describe.runIf(toolsOrSkip('control-plane', 'helm'))("NodeClaims on a real API server, under the chart's roles", () => {
  let plane: ControlPlane;
  let served: Awaited<ReturnType<typeof serveWithRoles>>;
  let handler: ReturnType<typeof createHandler>;

  const nodeClaims = () => listAll(plane.admin, Kinds.nodeClaim);
  const live = () => served.world.services.claims.listLive();
  const endings = async () =>
    Object.fromEntries((await live()).map((claim) => [claim.pool ?? 'ws1', claim.termination?.reason]));
  const wake = () => handler.onEvent({ type: 'cluster.changed', data: {} }, undefined).catch(() => {});
  /** Wakes a second instance too, which spares the wait between the host's wakes. */
  const until = (check: () => Promise<unknown>) =>
    eventually(() => wake().then(check), { everyMs: 500, timeoutMs: 100_000 });

  beforeAll(async () => {
    plane = await startControlPlane();
    const clients = await installChart(plane);
    const taints = [{ key: 'team', value: 'a', effect: 'NoSchedule' }];
    const [kept, deleted] = [pool({ replicas: 1 }, 'kept'), pool({ replicas: 1 }, 'deleted')];
    Object.assign(kept.spec.template.spec, { taints, expireAfter: 'Never', terminationGracePeriod: '1h30m' });
    const karpenters = gpuClaim({ name: 'karpenters', annotations: { 'karpenter.sh/nodepool-hash': '1' } });
    await plane.apply([nodeClass(), kept, deleted, gpuClaim(), karpenters]);
    served = await serveWithRoles(plane, clients);
    handler = createHandler({ ...served.world.services, kubernetes: clients.functions });
  });
  afterAll(async () => {
    await served?.world.stop();
    await plane?.stop();
  });

  it('shows each node in kubectl, with its size, zone, price and readiness', async () => {
    await until(
      async () => (await nodeClaims()).filter((each) => conditionOf(each, 'Ready')?.status === 'True').length === 3,
    );
    const table = await plane.kubectl(['get', 'nodeclaims']);
    expect(table).toMatch(/^kept-\w+ +Standard_D4as_v5 +on-demand +westeurope-\d +joiner-kept-\S+ +True +0\.208 /m);
    expect(table).toMatch(/^ws1 +Standard_NC4as_T4_v3 +on-demand +westeurope-\d +joiner-claim-\S+ +True +0\.6 /m);
    expect(await plane.admin.get(Kinds.nodeClaim, { name: 'karpenters' })).not.toHaveProperty('status');
    await until(async () => (await plane.admin.get(Kinds.nodePool, { name: 'kept' })).status?.nodes === 1);
    expect(served.world.azure.vmPuts).toHaveLength(3);
  });

  it('ends the claims of a deleted pool and a deleted NodeClaim', async () => {
    await plane.kubectl(['delete', '--wait=false', 'nodeclaim/ws1', 'nodepool/deleted']);
    await until(async () => (await live()).filter(({ termination }) => !termination).length === 1);
    const reasons = served.world.store
      .items()
      .flatMap(({ kind, value }) => (kind === 'claim' && value.termination?.reason) || []);
    expect(reasons.sort()).toEqual(['NodeClaimDeleted', 'NodePoolDeleted']);
    expect(served.logged.filter(({ level }) => level === 'error')).toEqual([]);
  });

  it('keeps the nodes, and lets the CRDs go, when those are deleted', async () => {
    const crds = ['nodeclaims.karpenter.sh', 'nodepools.karpenter.sh'];
    await plane.kubectl(['delete', 'crd', '--wait=false', ...crds]);
    const read = (name: string) => plane.admin.get(Kinds.customResourceDefinition, { name });
    const isReleased = async () =>
      !(await read(crds[0])) || !(await nodeClaims()).some(({ metadata }) => metadata.name.startsWith('kept'));
    await until(async () => (await isReleased()) && !(await read(crds[1])));
    await wake();
    expect(await endings()).toHaveProperty('kept', undefined);
  });
});
