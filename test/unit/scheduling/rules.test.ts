import { describe, expect, it } from 'vitest';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import {
  admitsNode,
  isEphemeralTaint,
  matchesSelector,
  portsClash,
  tolerates,
} from '../../../shared/domain/model/rules.ts';
import {
  ARCH,
  DISK_ZONE,
  daemon,
  GPU,
  HOSTNAME,
  leftOver,
  node,
  type Pods,
  planned,
  pods,
  pool,
  rule,
  SIZE,
  type Surroundings,
  sizesOf,
  spread,
  term,
  ZONE,
  ZONES,
} from './records.ts';

const port = (number: number, ip = '0.0.0.0', protocol = 'TCP') => [{ ip, protocol, port: number }];
const disk = (...zones: string[]) => zones.map((zone) => [rule(DISK_ZONE, 'In', zone)]);
const team = { key: 'team', value: 'a', effect: 'NoSchedule' as const };

describe('predicates', () => {
  it.each([
    [rule('n', 'In', '4', '8'), true],
    [rule('n', 'NotIn', '4'), false],
    [rule('other', 'NotIn', '4'), true],
    [rule('n', 'Exists'), true],
    [rule('constructor', 'Exists'), false],
    [rule('__proto__', 'DoesNotExist'), true],
    [rule('n', 'Gt', '4'), false],
    [rule('n', 'Gte', '4'), true],
    [rule('n', 'Lt', '10'), true],
    [rule('n', 'Lte', '3'), false],
    [rule('word', 'Lt', '10'), false],
  ])('finds %j to be %s', (requirement, expected) => {
    expect(matchesSelector([requirement], { n: '4', word: 'four' })).toBe(expected);
  });

  it('matches everything with an empty selector, and nothing with none', () => {
    expect([matchesSelector([], {}), matchesSelector(undefined, {})]).toEqual([true, false]);
  });

  it.each([
    [{ key: 'team', value: 'a' }, true],
    [{ key: 'team', value: 'b' }, false],
    [{ key: 'team' }, false],
    [{ key: 'team', operator: 'Exists' }, true],
    [{ operator: 'Exists' }, true],
    [{ operator: 'Exists', effect: 'NoExecute' }, false],
  ] as const)('finds that %j tolerates team=a:NoSchedule: %s', (toleration, expected) => {
    expect(tolerates([toleration], team)).toBe(expected);
  });

  it.each([
    ['node.kubernetes.io/not-ready', 'NoExecute', true],
    ['node.kubernetes.io/unreachable', 'NoSchedule', true],
    ['node.kubernetes.io/unreachable', 'NoExecute', false],
    ['readiness.k8s.io/network', 'NoSchedule', true],
    ['team', 'NoSchedule', false],
  ] as const)('finds that %s:%s is ephemeral: %s', (key, effect, expected) => {
    expect(isEphemeralTaint({ key, effect })).toBe(expected);
  });

  it.each([
    [port(80), true],
    [port(80, '10.0.0.1'), true],
    [port(80, '10.0.0.2'), false],
    [port(80, '10.0.0.1', 'UDP'), false],
    [port(81), false],
  ])('finds that %j clashes with 10.0.0.1:80: %s', (ports, expected) => {
    expect(portsClash(ports, port(80, '10.0.0.1'))).toBe(expected);
  });
});

describe('rules about nodes', () => {
  it('keeps a claim on GPUs to the sizes that it selects, in its fallbacks too', () => {
    const sizes = [{ cpus: 2 }, { cpus: 4, name: 'wanted' }, { cpus: 4, name: 'other' }];
    const claiming = pods('train', 1, 1, { gpus: { claims: 'gpu', sizes: ['wanted'] } });
    const { nodes } = planned([claiming], { pools: [pool({ sizes })], nodes: [node('idle', 8, 'z1')] });
    const choices = nodes.flatMap(({ choice, fallbacks }) => [choice, ...fallbacks]);
    expect([...new Set(choices.map(({ instanceType }) => instanceType))]).toEqual(['wanted']);
  });

  it.each<[string, Partial<PodShape>, string[]]>([
    ['an alias', { nodeSelector: { 'failure-domain.beta.kubernetes.io/zone': 'z2' } }, ['z2']],
    ['either of two terms', { nodeTerms: [[rule(ZONE, 'In', 'z9')], [rule(ZONE, 'In', 'z3')]] }, ['z3']],
    ['an empty term', { nodeTerms: [[]] }, []],
    ['two volumes', { volumeTerms: [disk('z1', 'z2'), disk('z2', 'z3')] }, ['z2']],
    ['a zoneless volume as ""', { volumeTerms: [disk('')] }, ['0']],
    ['a zoneless volume as "0"', { volumeTerms: [disk('0')] }, ['0']],
  ])('reads %s alike for new and existing nodes', (_, fields, zones) => {
    const shape = pods('web', 1, 1, fields);
    const { nodes } = planned([shape], { pools: [pool({ sizes: [{ cpus: 2, zones: [...ZONES, '0'] }] })] });
    expect(nodes.flatMap(({ choice, fallbacks }) => [choice, ...fallbacks]).map(({ zone }) => zone)).toEqual(zones);
    const labelsIn = (zone: string) => ({ [ZONE]: zone, [DISK_ZONE]: zone === '0' ? '' : zone });
    expect([...ZONES, '0'].filter((zone) => admitsNode(shape, labelsIn(zone), []))).toEqual(zones);
  });

  it.each([
    ['a size with zones', [...ZONES, '0'], [], ZONES],
    ['a size with none', ['0'], [], ['0']],
    ['a pool that asks', [...ZONES, '0'], [rule(ZONE, 'In', '0', 'z1')], ['0', 'z1']],
  ])('decides on zoneless offerings for %s', (_, zones, requirements, expected) => {
    const [first] = planned([pods('web', 1, 1)], {
      pools: [pool({ sizes: [{ cpus: 2, zones }], requirements })],
    }).nodes;
    expect([first?.choice, ...(first?.fallbacks ?? [])].map((choice) => choice?.zone).sort()).toEqual(expected);
  });

  it.each([
    [rule('tier', 'In', 'a', 'b'), rule('tier', 'NotIn', 'a'), { tier: 'b' }],
    [rule('tier', 'Exists'), rule('tier', 'In', 'gold'), { tier: 'gold' }],
    [rule('tier', 'Gt', '3'), rule('tier', 'Lt', '9'), { tier: '4' }],
    [rule('tier', 'NotIn', 'a'), rule('tier', 'DoesNotExist'), {}],
    [rule('constructor', 'Exists'), rule('constructor', 'In', 'x'), { constructor: 'x' }],
  ])('settles a label that the pool leaves at %j and the pod wants at %j', (offered, wanted, labels) => {
    const result = planned([pods('web', 1, 1, { nodeTerms: [[wanted]] })], {
      pools: [pool({ requirements: [offered] })],
    });
    expect(result.nodes.map((planned) => planned.labels)).toEqual([labels]);
  });

  it('gives each of forty tenants its own label', () => {
    const tenants = Array.from({ length: 40 }, (_, at) => pods(`t${at}`, 1, 1, { nodeSelector: { tenant: `t${at}` } }));
    expect(planned(tenants, { pools: [pool({ requirements: [rule('tenant', 'Exists')] })] }).nodes).toHaveLength(40);
  });

  it('needs no toleration for a startup taint', () => {
    expect(sizesOf(planned([pods('web', 1, 1)], { pools: [pool({ startupTaints: [team] })] }))).toEqual(['c2']);
  });

  it('gives each user of a host port its own node', () => {
    expect(planned([pods('ingress', 3, 0.1, { hostPorts: port(80) })]).nodes).toHaveLength(3);
  });

  it.each([
    ['has room', {}, 3],
    ['already runs its daemon', { pods: { agent: 1 } }, 3],
    ['does not get the daemon', { labels: { [ARCH]: 'arm64' } }, 4],
    ['holds room for terminating pods', { held: { cpu: 2000 } }, 1],
    ['has few disks left', { diskLimit: 2 }, 2],
    ['is closed', { closed: true }, 0],
    ['is tainted', { taints: [team] }, 0],
  ])('fills an existing node that %s', (_, fields, count) => {
    const workloads = [pods('web', 5, 1, { disks: 1 }), daemon('agent', 1, { nodeSelector: { [ARCH]: 'amd64' } })];
    expect(leftOver(planned(workloads, { nodes: [node('old', 4, 'z1', fields)], pools: [] }))).toEqual({
      web: 5 - count,
    });
  });
});

describe('the reason for an unplaced pod', () => {
  const web = (fields: Partial<PodShape> = {}, cpus = 1, count = 1) => [pods('web', count, cpus, fields)];
  const inPool = (fields: Parameters<typeof pool>[0]) => ({ pools: [pool(fields)] });

  it.each<[string, Pods[], Surroundings]>([
    ['waits for a gate', web({ blocked: 'waits for a gate' }), {}],
    ['no NodePool can add one', web(), { pools: [] }],
    [
      `NodePool default can buy nothing: no size meets its requirement ${SIZE} In [c3]; those left have c2, c4, c8`,
      web(),
      inPool({ requirements: [rule('team', 'In', 'a'), rule(SIZE, 'In', 'c3')] }),
    ],
    ['In [C4]; the label is spelt c4', web(), inPool({ requirements: [rule(SIZE, 'In', 'C4')] })],
    ['none of those left has that label', web(), inPool({ requirements: [rule(`${ZONE}s`, 'In', 'z1')] })],
    ['its class can run none of the sizes', web(), inPool({ sizes: [] })],
    [
      'taint team=a:NoSchedule of NodePool gpu, and elsewhere no size has room for 1 nvidia.com/gpu',
      web({ requests: { [GPU]: 1 } }),
      { pools: [pool(), pool({ name: 'gpu', taints: [team], sizes: [{ cpus: 4, gpus: 1 }] })] },
    ],
    [
      'of NodePool large, and elsewhere no size has room for 12 cpu; the nearest is c8',
      web({}, 12),
      { pools: [pool(), pool({ name: 'large', taints: [team], sizes: [{ cpus: 16 }] })] },
    ],
    [
      'the taint team=a:NoSchedule of NodePool large',
      web({}, 12),
      { pools: [pool({ taints: [team] }), pool({ name: 'large', taints: [team], sizes: [{ cpus: 16 }] })] },
    ],
    [
      'of NodePool arm, and no NodePool that it tolerates meets its node rules',
      web({ nodeSelector: { [ARCH]: 'arm64' } }),
      { pools: [pool(), pool({ name: 'arm', taints: [team], sizes: [{ cpus: 4, arch: 'arm64' }] })] },
    ],
    ['kubernetes.io/arch In [arm64]; the pools offer amd64', web({ nodeSelector: { [ARCH]: 'arm64' } }), {}],
    ['affinity disk Exists; no NodePool sets that label', web({ nodeTerms: [[rule('disk', 'Exists')]] }), {}],
    ['zone In [z9]; the pools offer z1, z2, z3', web({ volumeTerms: [disk('z9')] }), {}],
    ['the taint team=a:NoSchedule of NodePool default', web(), inPool({ taints: [team] })],
    ['no size has room for 9 cpu; the nearest is c8, with 8 cpu', web({}, 9), {}],
    ['8 cpu beside the DaemonSets; the nearest is c8, with 7.8 cpu', [...web({}, 8), daemon('agent', 0.2)], {}],
    ['it requests nvidia.com/gpu, which no node has and no NodePool can add', web({ requests: { [GPU]: 1 } }), {}],
    ['17 data disks; the nearest is c8, with 16', web({ disks: 17 }), {}],
    ['NodePool default): out of capacity', web(), inPool({ sizes: [{ cpus: 2, unavailableIn: ZONES }] })],
    [
      'host port 80/TCP clashes with a DaemonSet',
      [...web({ hostPorts: port(80) }), daemon('agent', 0, { hostPorts: port(80) })],
      {},
    ],
    ['pod affinity over kubernetes.io/hostname finds no', web({ affinity: [term('db', HOSTNAME)] }), {}],
    ['anti-affinity over topology.kubernetes.io/zone rules out', web({ antiAffinity: [term('web', ZONE)] }, 1, 4), {}],
    ['z3 has 1, z4 has 0', web({ spread: [spread('web', ZONE)] }, 1, 4), { nodes: [node('old', 0, 'z4')] }],
    [
      'its minDomains of 4, so each may hold only 1',
      web({ spread: [spread('web', ZONE, { minDomains: 4 })] }, 1, 4),
      {},
    ],
    ['needs a label that no NodePool sets', web({ spread: [spread('web', 'rack')] }), {}],
    ['fewer than 4 values', web(), inPool({ requirements: [{ ...rule(SIZE, 'Exists'), minValues: 4 }] })],
    [
      'the cpu limit of NodePool default is reached; the cheapest node that would do is c2',
      web(),
      inPool({ remaining: { cpu: 0 } }),
    ],
    ['the vCPU quota of general', web(), { headroom: { quota: { families: { general: 0 } } } }],
  ])('says "%s"', (text, workloads, surroundings) => {
    expect(planned(workloads, surroundings).unplaced).toEqual([
      { shape: 'web', count: 1, reason: expect.stringContaining(text) },
    ]);
  });
});
