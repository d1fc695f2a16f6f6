import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { checkCrds } from '../../functions/report-health/cluster-checks.ts';
import {
  checkKubernetesPermissions,
  describeAccess,
  requiredAccess,
} from '../../functions/report-health/kubernetes-permissions.ts';
import { localSettings } from '../../local/settings.ts';
import { connectAuthorizer } from '../../shared/adapters/kubernetes/authorizer.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { CHART_NAMESPACE, installChart, renderChart } from '../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { toolsOrSkip } from '../support/tools.ts';

const optionsOf = (settings) => parseOptions(localSettings({ CLUSTER_NAMESPACE: CHART_NAMESPACE, ...settings }));

/** Each right that the chart binds to the functions, but for the review itself. */
function grantedBy(values) {
  const objects = renderChart(values);
  const roles = objects
    .filter(({ subjects }) => subjects?.some(({ name }) => name === 'joiner-functions'))
    .map(({ roleRef }) =>
      objects.find(({ kind, metadata }) => kind === roleRef.kind && metadata.name === roleRef.name),
    );
  const granted = [];
  for (const { metadata, rules } of roles) {
    for (const { apiGroups, resources, verbs, resourceNames = [undefined] } of rules) {
      for (const [resource, subresource] of resources.map((path) => path.split('/'))) {
        const where = { group: apiGroups[0], resource, subresource, namespace: metadata.namespace };
        granted.push(...verbs.flatMap((verb) => resourceNames.map((name) => describeAccess({ ...where, verb, name }))));
      }
    }
  }
  return granted.filter((right) => !right.includes('selfsubjectaccessreviews')).sort();
}

describe.runIf(toolsOrSkip('control-plane', 'helm'))("doctor's checks under the chart's roles", () => {
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await startControlPlane();
  });
  afterAll(() => plane?.stop());

  const signIn = (token) => connectAuthorizer(async () => ({ server: plane.server, ca: plane.ca, token }));

  it.each([
    [{ mode: 'active', bootstrap: { tokens: 'per-launch' } }, { BOOTSTRAP_TOKEN_MODE: 'per-launch' }],
    [
      { mode: 'active', adoptPools: true, bootstrap: { tokens: 'existing' } },
      { ADOPT_POOLS: 'true', BOOTSTRAP_TOKEN_MODE: 'existing' },
    ],
    [{ mode: 'observe' }, { MODE: 'observe' }],
    [{ mode: 'adoption-only' }, { MODE: 'adoption-only' }],
  ])('ask for exactly what the chart grants with %j', (values, settings) => {
    expect(requiredAccess(optionsOf(settings)).map(describeAccess).sort()).toEqual(grantedBy(values));
  });

  it("name what an observer's roles lack for an active app, and pass once the chart is upgraded", async () => {
    const authorizer = signIn((await installChart(plane, { mode: 'observe' })).functionsToken);
    const check = (MODE) => checkKubernetesPermissions({ options: optionsOf({ MODE }), authorizer });
    await eventually(async () => expect(await check('observe')).toMatchObject({ status: 'ok' }));
    const { status, detail } = await check('active');
    expect([status, detail]).toEqual([
      'failed',
      expect.stringMatching(/create pods\/eviction.*secrets in kube-system/),
    ]);
    expect(detail).not.toContain('list pods');

    await installChart(plane);
    await eventually(async () => expect(await check('active')).toMatchObject({ status: 'ok' }));
  });

  it('report a token that the API server refuses, without quoting it', async () => {
    const checking = checkKubernetesPermissions({ options: optionsOf({}), authorizer: signIn('expired-token') });
    await expect(checking).rejects.toThrow(/^(?!.*expired-token).*\(401\)/);
  });

  it('find the CRDs, and name one that is removed', async () => {
    const { functions: kubernetes } = await installChart(plane);
    expect(await checkCrds({ kubernetes, options: optionsOf({}) })).toMatchObject({ status: 'ok' });
    await plane.kubectl(['delete', 'crd', 'vmnodeclasses.joiner.dev']);
    await eventually(async () =>
      expect((await checkCrds({ kubernetes, options: optionsOf({}) })).detail).toBe(
        'The cluster does not serve vmnodeclasses.joiner.dev/v1alpha1.',
      ),
    );
  });
});
