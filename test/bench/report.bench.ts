import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const REPORT_USE = `data:text/javascript,process.on('exit',()=>console.error(JSON.stringify(process.resourceUsage())))`;
const [NODES, PODS_ON_EACH, WORKLOADS, TEAMS] = [5000, 30, 1500, 60];
const TARGET_SECONDS = 10;

function nodeOf(at: number) {
  const vcpus = [16, 32][at % 2];
  const labels = {
    'kubernetes.io/hostname': `node-${at}`,
    'kubernetes.azure.com/agentpool': `pool${at % 10}`,
    'node.kubernetes.io/instance-type': `Standard_D${vcpus}s_v5`,
    'topology.kubernetes.io/zone': `westeurope-${(at % 3) + 1}`,
  };
  const capacity = { cpu: `${vcpus}`, memory: `${vcpus * 4}Gi`, pods: '110' };
  const allocatable = { ...capacity, cpu: `${vcpus * 1000 - 260}m`, memory: `${vcpus * 4 - 4}Gi` };
  const status = { capacity, allocatable, conditions: [{ type: 'Ready', status: 'True' }] };
  return { apiVersion: 'v1', kind: 'Node', metadata: { name: `node-${at}`, labels }, status };
}

/** Each workload is spread over 100 nodes of one pool. Some are pinned to it, protected, or request nothing. */
function podOf(node: number, slot: number) {
  const id = (node % 10) + 10 * ((Math.floor(node / 10) * 7 + slot * 5) % (WORKLOADS / 10));
  const [name, team] = [`app-${id}`, `team-${id % TEAMS}`];
  const requests = id === 7 ? {} : { cpu: `${100 + (id % 9) * 75}m`, memory: `${256 * (1 + (id % 7))}Mi` };
  const metadata = {
    name: `${name}-5d4f-${node}-${slot}`,
    namespace: team,
    uid: `${node}-${slot}`,
    labels: { app: name, team, 'pod-template-hash': '5d4f' },
    annotations: id % 211 === 0 ? { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' } : undefined,
    ownerReferences: [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${name}-5d4f`, uid: name, controller: true }],
  };
  const nodeSelector = id % 151 === 1 ? { 'kubernetes.azure.com/agentpool': `pool${node % 10}` } : undefined;
  const spec = {
    nodeName: `node-${node}`,
    nodeSelector,
    containers: [{ name: 'app', image: 'app', resources: { requests } }],
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec, status: { phase: 'Running' } };
}

function autoscalerOf(id: number) {
  const metadata = { name: `app-${id}`, namespace: `team-${id % TEAMS}` };
  const spec = { scaleTargetRef: { kind: 'Deployment', name: metadata.name }, maxReplicas: 200 };
  return { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata, spec };
}

const times = <T>(length: number, make: (at: number) => T) => Array.from({ length }, (_, at) => make(at));

/** The built command, from a JSON file to its output. It needs `npm run build`. */
const folder = mkdtempSync(join(tmpdir(), 'joiner-report-'));
try {
  const file = join(folder, 'cluster.json');
  const pods = times(NODES * PODS_ON_EACH, (at) => podOf(Math.floor(at / PODS_ON_EACH), at % PODS_ON_EACH));
  const items = [...times(NODES, nodeOf), ...pods, ...times(WORKLOADS / 5, autoscalerOf)];
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const rows = ['json', 'html'].map((format) => {
    const args = ['--import', REPORT_USE, CLI, 'report', '-f', file, '--by', 'label:team', '-o', format];
    const started = performance.now();
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
    if (status !== 0) throw new Error(stderr);
    const use = JSON.parse(stderr.trim().split('\n').at(-1));
    const seconds = (use.userCPUTime + use.systemCPUTime) / 1e6;
    return {
      format,
      'CPU s': Number(seconds.toFixed(1)),
      'wall s': Number(((performance.now() - started) / 1000).toFixed(1)),
      load: Math.round(loadavg()[0]),
      'peak MB': Math.round(use.maxRSS / 1024),
      'output KB': Math.round(stdout.length / 1024),
      target: seconds < TARGET_SECONDS ? 'met' : 'MISSED',
    };
  });
  console.table(rows);
} finally {
  rmSync(folder, { recursive: true });
}
