import { NO_PLATFORM, NO_SYSTEM } from '../../functions/sync-node/metadata/facts.ts';
import { RULES_CACHE_TIME } from '../../functions/sync-node/metadata/rule-source.ts';
import { MetadataSync } from '../../functions/sync-node/metadata/sync-metadata.ts';
import type { Taint } from '../../shared/api/core/meta.ts';
import { type Node, nodeSchema } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TaintKey } from '../../shared/api/labels.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import type { LinkAddress, PlatformMetadata, SystemInformation, Talos } from '../../shared/ports/talos.ts';
import { createNodeRig, SELF_MANAGED } from './node-rig.ts';

export const UNINITIALIZED: Taint = { key: TaintKey.uninitialized, value: 'true', effect: 'NoSchedule' };
export const NCP = 'node.cloudprovider.kubernetes.io/';

export interface TalosMachine {
  platform?: Partial<PlatformMetadata>;
  system?: Partial<SystemInformation>;
  links?: LinkAddress[];
}

export interface NodeFields {
  name?: string;
  providedIp?: string;
  providerID?: string;
  labels?: Record<string, string>;
  taints?: Taint[];
  finalizers?: string[];
  ready?: boolean;
}

function talosOf(machines: Map<string, TalosMachine>): Talos {
  const at = (ip: string) => {
    const machine = machines.get(ip);
    if (!machine) throw new TransientError(`No answer from ${ip}`);
    return machine;
  };
  return {
    platformMetadata: async (ip) => ({ ...NO_PLATFORM, platform: 'metal', ...at(ip).platform }),
    systemInformation: async (ip) => ({ ...NO_SYSTEM, ...at(ip).system }),
    addresses: async (ip) => at(ip).links ?? [],
    clusterName: async () => undefined,
  };
}

/** A self-managed cluster in which Joiner is the cloud controller of every node, unless `settings` say otherwise. */
export function createMetadataRig(settings: Record<string, string> = {}) {
  const rig = createNodeRig({ ...SELF_MANAGED, SYNC_FOREIGN_NODES: 'true', ...settings });
  const talosMachines = new Map<string, TalosMachine>();
  const services = { ...rig.services, talos: talosOf(talosMachines) };
  const metadata = new MetadataSync(services);
  const since = toTimestamp(services.clock.now());
  const readiness = (ready: boolean) => [
    { type: 'Ready', status: ready ? 'True' : 'Unknown', lastTransitionTime: since },
  ];

  async function read(name = 'web-1'): Promise<Node> {
    return nodeSchema.parse(await services.kubernetes.get(Kinds.node, { name }));
  }

  return {
    ...rig,
    services,
    talosMachines,
    read,
    addNode({ name = 'web-1', providedIp, providerID, labels, taints = [UNINITIALIZED], ...rest }: NodeFields = {}) {
      const annotations = providedIp === undefined ? {} : { 'alpha.kubernetes.io/provided-node-ip': providedIp };
      rig.cluster.apply([
        {
          apiVersion: 'v1',
          kind: 'Node',
          metadata: { name, labels, annotations, finalizers: rest.finalizers },
          spec: { taints, providerID },
          status: { conditions: readiness(rest.ready ?? true) },
        },
      ]);
    },
    edit: (patch: object, subresource?: 'status') =>
      services.kubernetes.patch(Kinds.node, { name: 'web-1' }, patch, subresource),
    setReady: (ready: boolean) =>
      services.kubernetes.patch(Kinds.node, { name: 'web-1' }, { status: { conditions: readiness(ready) } }, 'status'),
    /** JSON is YAML too. Time moves on, so that the edit is seen. */
    setRules(file: string | object) {
      const data = { 'config.yaml': typeof file === 'string' ? file : JSON.stringify(file) };
      const name = 'joiner-transformations';
      rig.cluster.apply([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: 'joiner' }, data }]);
      rig.skip(RULES_CACHE_TIME);
    },
    sync: async (ours?: { resourceId: string }, name?: string) => metadata.sync(await read(name), ours),
  };
}

/** Initialises one Talos node under the given file, and gives the Node as the cluster then holds it. */
export async function initialisedOnTalos(machine: TalosMachine, file: string | object = '', providedIp = '10.8.0.5') {
  const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
  rig.talosMachines.set('10.8.0.5', machine);
  rig.setRules(file);
  rig.addNode({ providedIp });
  await rig.sync();
  return { ...rig, node: await rig.read() };
}

export function addressesOf(node: Node, type: string): string[] {
  return node.status.addresses.filter((entry) => entry.type === type).map(({ address }) => address);
}

export function taintsOf(node: Node): string[] {
  return node.spec.taints.map(({ key, value, effect }) => `${key}=${value ?? ''}:${effect}`).sort();
}
