import type { Condition, Taint } from '../../shared/api/core/meta.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { toResourceList } from '../../shared/api/quantity.ts';
import type { Labels } from '../../shared/domain/model/pod-shape.ts';
import type { Resources } from '../../shared/domain/model/resources.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Node } from '../cluster/objects.ts';

/** Tells a stand-in node from a real one. */
export const STAND_IN_LABEL = 'joiner.dev/stand-in';

/** How a node comes up. A DaemonSet is named as `name` or `namespace/name`. */
export interface Startup {
  readyAfterMs?: number;
  /** The node stays NotReady until this DaemonSet's pod is bound to it. */
  cni?: string;
  /** Each taint is removed once the DaemonSet's pod runs on the node. */
  startupTaints?: { key: string; daemonSet: string }[];
}

export interface StandInNode extends Startup {
  name: string;
  labels?: Labels;
  taints?: readonly Taint[];
  /** Amounts, not quantities: millicores and bytes. */
  capacity: Resources;
  allocatable?: Resources;
  address?: string;
  kubeletVersion?: string;
  /** Published in a CSINode, as the Azure Disk driver does. */
  maxDataDisks?: number;
  gpus?: { size: string; count: number };
  /** Plays AKS's cloud-node-manager, which sets these and lifts the uninitialized taint. */
  cloudNodeManager?: { providerId: string; labels?: Labels };
}

export function readyCondition(status: Condition['status'], lastTransitionTime: string): Condition {
  const reasons = { True: 'KubeletReady', False: 'KubeletNotReady', Unknown: 'NodeStatusUnknown' };
  return { type: 'Ready', status, reason: reasons[status], lastTransitionTime };
}

/** The Node that a kubelet with an external cloud provider registers. */
export function nodeObject(node: StandInNode, now: string): KubeObject {
  const { name, address, capacity, allocatable = capacity, kubeletVersion } = node;
  const own = { [Label.hostname]: name, [Label.os]: 'linux', [Label.arch]: 'amd64' };
  const taints = (node.taints ?? []).filter(({ key }) => key !== TaintKey.uninitialized);
  return {
    metadata: {
      name,
      labels: { ...own, ...node.labels, [STAND_IN_LABEL]: 'true' },
      ...(address && { annotations: { 'alpha.kubernetes.io/provided-node-ip': address } }),
    },
    spec: { taints: [...taints, { key: TaintKey.uninitialized, value: 'true', effect: 'NoSchedule' }] },
    status: {
      capacity: toResourceList(capacity),
      allocatable: toResourceList(allocatable),
      conditions: [readyCondition('False', now)],
      addresses: [...(address ? [{ type: 'InternalIP', address }] : []), { type: 'Hostname', address: name }],
      nodeInfo: { kubeletVersion },
    },
  };
}

/** What the agents on a node change in its spec, or undefined when nothing is left to change. */
export function agentsPatch(node: StandInNode, current: Node, liftedTaints: string[]): object | undefined {
  const { cloudNodeManager: manager } = node;
  const lifted = manager ? [...liftedTaints, TaintKey.uninitialized] : liftedTaints;
  const taints = current.spec.taints ?? [];
  if (!taints.some(({ key }) => lifted.includes(key))) return undefined;
  const initializes = taints.some(({ key }) => key === TaintKey.uninitialized) ? manager : undefined;
  return {
    metadata: { resourceVersion: current.metadata.resourceVersion, labels: initializes?.labels },
    spec: {
      taints: taints.filter(({ key }) => !lifted.includes(key)),
      providerID: current.spec.providerID ?? initializes?.providerId,
    },
  };
}
