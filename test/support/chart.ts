import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { connectKubernetes } from '../../shared/adapters/kubernetes/connect.ts';
import type { KubeObject, Kubernetes } from '../../shared/ports/kubernetes.ts';
import type { ControlPlane } from './control-plane.ts';
import { eventually } from './eventually.ts';
import { toolsOrSkip } from './tools.ts';

const CHART = fileURLToPath(new URL('../../infra/chart', import.meta.url));
export const CHART_NAMESPACE = 'joiner';

const REQUIRED_VALUES = [
  'clusterName=test',
  'serviceBusNamespace=example.servicebus.windows.net',
  'image.reference=example.azurecr.io/joiner-forwarder:test',
  'forwarder.auth.clientId=11111111-1111-1111-1111-111111111111',
  'forwarder.auth.tenantId=22222222-2222-2222-2222-222222222222',
];

/** The chart's objects, CRDs included. `values` go over a set that is just enough to render. */
export function renderChart(values: object = {}): KubeObject[] {
  const tools = toolsOrSkip('helm');
  if (!tools) throw new Error('The chart needs micromamba or conda');
  const valueAt = (path: string) => path.split('.').reduce((at, key) => Object(at)[key], values);
  const missing = REQUIRED_VALUES.filter((pair) => valueAt(pair.split('=')[0] ?? '') === undefined);
  const flags = ['--namespace', CHART_NAMESPACE, '--include-crds', '--kube-version', '1.34.3', '--values', '-'];
  const args = ['template', 'joiner', CHART, ...flags, ...missing.flatMap((pair) => ['--set', pair])];
  const text = execFileSync(tools.path('helm'), args, { input: JSON.stringify(values), stdio: 'pipe' }).toString();
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}

export interface ChartClients {
  forwarder: Kubernetes;
  functions: Kubernetes;
  functionsToken: string;
}

/** Applies the chart and its CRDs, with no forwarder pod, and gives clients under exactly its roles. */
export async function installChart(plane: ControlPlane, values: object = {}): Promise<ChartClients> {
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: CHART_NAMESPACE } };
  await plane.apply([namespace, ...renderChart(values).filter(({ kind }) => kind !== 'Deployment')]);
  const inNamespace = ['--namespace', CHART_NAMESPACE];
  const account = `system:serviceaccount:${CHART_NAMESPACE}:joiner-functions`;
  // The authoriser learns of a binding a moment after it is stored.
  await eventually(() => plane.kubectl(['auth', 'can-i', 'create', 'events', '--as', account]));
  const functionsToken = (await plane.kubectl(['create', 'token', 'joiner-functions', ...inNamespace])).trim();
  return {
    forwarder: await plane.asServiceAccount(CHART_NAMESPACE, 'joiner-forwarder'),
    functions: connectKubernetes(async () => ({ server: plane.server, ca: plane.ca, token: functionsToken })),
    functionsToken,
  };
}
