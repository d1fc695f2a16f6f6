import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { onTestFinished } from 'vitest';
import { register as importPool } from '../../../cli/import-pool/command.ts';
import { register as plan } from '../../../cli/plan/command.ts';
import { run } from '../../../cli/run.ts';
import { InputError } from '../../../shared/base/errors.ts';

/** A folder of files that is removed after the test. Anything but text and bytes is written as JSON. */
export function folderOf(files) {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-input-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content, undefined, 2));
  }
  return folder;
}

export const fileOf = (name, content) => join(folderOf({ [name]: content }), name);
export const stdinOf = (content) => Readable.from([typeof content === 'string' ? content : JSON.stringify(content)]);

/** The problems of the InputError that a promise must reject with, without temporary folders in their paths. */
export async function problemsOf(promise) {
  const error = await promise.then(
    () => new Error('The input was accepted'),
    (cause) => cause,
  );
  if (!(error instanceof InputError)) throw error;
  return error.problems.map((problem) => problem.replaceAll(/\S*joiner-input-\w+\//g, ''));
}

export function contextOf(input = '', env = {}) {
  const written = { stdout: '', stderr: '' };
  const sink = (name) =>
    new Writable({
      write(chunk, _, done) {
        written[name] += chunk;
        done();
      },
    });
  return { written, context: { env, stdin: stdinOf(input), stdout: sink('stdout'), stderr: sink('stderr') } };
}

export async function joiner(args, input = '', commands = [plan, importPool]) {
  const { context, written } = contextOf(input);
  const code = await run(commands, args, context);
  return { code, ...written, json: () => JSON.parse(written.stdout) };
}

export const podSpec = (requests = { cpu: '1', memory: '1Gi' }, more = {}) => ({
  containers: [{ name: 'app', image: 'pause', resources: { requests } }],
  ...more,
});

export const workload = (kind, name, spec = {}, pod = podSpec()) => ({
  apiVersion: { Job: 'batch/v1', ReplicationController: 'v1' }[kind] ?? 'apps/v1',
  kind,
  metadata: { name },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: pod },
    ...spec,
  },
});

export const deployment = (name, replicas, pod = podSpec()) => workload('Deployment', name, { replicas }, pod);

export const ownedBy = (object, kind, name) => ({
  ...object,
  metadata: {
    ...object.metadata,
    ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: `uid-${name}`, controller: true }],
  },
});

export const pod = (name, spec = podSpec(), phase = 'Running') => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { 'pod-template-hash': 'abc' } },
  spec,
  status: { phase },
});

/** A pod of Deployment `owner`, running on a node. */
export const replica = (owner, index, nodeName, requests = undefined) =>
  ownedBy(pod(`${owner}-abc-${index}`, podSpec(requests, { nodeName })), 'ReplicaSet', `${owner}-abc`);

export const node = (name, cpu, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name, labels: { 'kubernetes.io/hostname': name, ...labels } },
  status: {
    capacity: { cpu, memory: '64Gi', pods: 110 },
    allocatable: { cpu, memory: '64Gi', pods: 110 },
    conditions: [{ type: 'Ready', status: 'True' }],
  },
});

export const nodeClass = (name = 'default', spec = {}) => ({
  apiVersion: 'karpenter.azure.com/v1beta1',
  kind: 'AKSNodeClass',
  metadata: { name },
  spec,
});

export const nodePool = (spec = {}, requirements = [], className = 'default') => ({
  apiVersion: 'karpenter.sh/v1',
  kind: 'NodePool',
  metadata: { name: 'general' },
  spec: {
    template: {
      spec: { nodeClassRef: { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: className }, requirements },
    },
    ...spec,
  },
});

export const sku = (vcpus, location = 'westeurope') => ({
  resourceType: 'virtualMachines',
  name: `Standard_D${vcpus}s_v5`,
  family: 'standardDSv5Family',
  locations: [location],
  locationInfo: [{ location, zones: ['1', '2', '3'] }],
  capabilities: Object.entries({
    vCPUs: vcpus,
    MemoryGB: vcpus * 4,
    HyperVGenerations: 'V1,V2',
    MaxDataDiskCount: vcpus * 2,
    LowPriorityCapable: 'True',
    PremiumIO: 'True',
    // The OS disk fits on the host, so a node costs only its VM.
    EphemeralOSDiskSupported: 'True',
    CachedDiskBytes: 200 * 2 ** 30,
  }).map(([name, value]) => ({ name, value: String(value) })),
});

export const price = (vcpus, armRegionName = 'westeurope') => ({
  armSkuName: `Standard_D${vcpus}s_v5`,
  armRegionName,
  retailPrice: vcpus / 20,
  currencyCode: 'USD',
});

/** Flags for sizes of 2, 4 and 8 vCPUs, at five cents a vCPU. */
export function smallCatalogue() {
  const sizes = [2, 4, 8];
  const skus = fileOf(
    'skus.json',
    sizes.map((vcpus) => sku(vcpus)),
  );
  return ['--skus', skus, '--prices', fileOf('prices.json', { Items: sizes.map((vcpus) => price(vcpus)) })];
}
