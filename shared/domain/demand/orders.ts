import { AzureLabel } from '../../api/azure-labels.ts';
import { parseDuration } from '../../api/duration.ts';
import { Label } from '../../api/labels.ts';
import { classKey, hasPublicIp } from '../../api/node-class.ts';
import { type NodePool, poolHash } from '../../api/node-pool.ts';
import type { InstanceType, Offering } from '../catalogue/instance-type.ts';
import type { ClassSupply } from '../catalogue/instance-types.ts';
import type { Choice, Claim, Order } from '../claims/claim.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { Labels, PodShape } from '../model/pod-shape.ts';
import { labelsOfNewNode } from '../planner/node-labels.ts';
import type { LaunchChoice, PlannedNode } from '../planner/types.ts';
import { poolLabels } from './plan-pool.ts';

export type Classes = ReadonlyMap<string, ClassSupply>;

export interface ResolvedOffering {
  type: InstanceType;
  offering: Offering;
}

const typesByName = new WeakMap<readonly InstanceType[], Map<string, InstanceType>>();

export function resolveOffering(
  supply: ClassSupply | undefined,
  wanted: Omit<LaunchChoice, 'price' | 'extras'>,
): ResolvedOffering | undefined {
  if (!supply) return undefined;
  const types = typesByName.get(supply.instanceTypes) ?? new Map(supply.instanceTypes.map((type) => [type.name, type]));
  typesByName.set(supply.instanceTypes, types);
  const type = types.get(wanted.instanceType);
  const offering = type?.offerings.find(
    ({ zone, capacityType }) => zone === wanted.zone && capacityType === wanted.capacityType,
  );
  return type && offering && { type, offering };
}

export function choiceOf({ type, offering }: ResolvedOffering, extras: number): Choice {
  const { zone, capacityType, price, listPrice = price } = offering;
  const charge = { capacity: { ...type.capacity, nodes: 1 }, listPrice: listPrice + extras };
  return { instanceType: type.name, zone, capacityType, price, extras, family: type.family, vcpus: type.vcpus, charge };
}

/** Each plan and each look for drift asks again, of every claim. */
const nodeLabels = new WeakMap<Claim, { offering: Offering; labels: Labels }>();

export function nodeLabelsOf(claim: Claim, { type, offering }: ResolvedOffering): Labels {
  const known = nodeLabels.get(claim);
  if (known?.offering === offering) return known.labels;
  const labels = { ...labelsOfNewNode(claim.template, type, offering, {}), [Label.claim]: claim.name };
  nodeLabels.set(claim, { offering, labels });
  return labels;
}

export function templateOf(pool: NodePool, customLabels: Labels = {}): Order['template'] {
  const { metadata, spec } = pool.spec.template;
  return {
    labels: { ...customLabels, ...poolLabels(pool) },
    annotations: metadata?.annotations ?? {},
    taints: spec.taints ?? [],
    startupTaints: spec.startupTaints ?? [],
    expireAfter: parseDuration(spec.expireAfter),
    terminationGracePeriod:
      spec.terminationGracePeriod === undefined ? undefined : parseDuration(spec.terminationGracePeriod),
    poolHash: poolHash(pool),
  };
}

/** Ultra disks carry a charge once enabled, so a size that could have them gets them only when asked. */
function asksForUltraSsd(pool: NodePool, pods: readonly PodShape[]): boolean {
  const labels = [pool.spec.template.metadata?.labels, ...pods.map((pod) => pod.nodeSelector)];
  const requirements = [...pool.spec.template.spec.requirements, ...pods.flatMap((pod) => pod.nodeTerms?.flat() ?? [])];
  return (
    labels.some((each) => each?.[AzureLabel.ultraSsd] === 'true') ||
    requirements.some(
      ({ key, operator, values }) => key === AzureLabel.ultraSsd && operator === 'In' && values?.join() === 'true',
    )
  );
}

/** Turns what the planner chose from these pools and classes into what the ledger stores. */
export function ordersFor(
  nodes: readonly PlannedNode[],
  cause: Order['cause'],
  { pools, shapes }: Pick<ClusterView, 'pools' | 'shapes'>,
  classes: Classes,
): Order[] {
  return nodes.map((node) => {
    const pool = pools.find((candidate) => candidate.metadata.name === node.pool);
    const classRef = pool?.spec.template.spec.nodeClassRef;
    const supply = classRef && classes.get(classKey(classRef));
    const [choice, ...fallbacks] = [node.choice, ...node.fallbacks].map((wanted) => {
      const offer = resolveOffering(supply, wanted);
      if (!offer)
        throw new RangeError(`Pool ${node.pool} does not offer ${wanted.instanceType} in zone ${wanted.zone}`);
      return { ...choiceOf(offer, wanted.extras), price: wanted.price };
    });
    if (!pool || !classRef || !choice) throw new RangeError(`The plan names an unknown pool, ${node.pool}`);
    return {
      pool: node.pool,
      classRef: { kind: classRef.kind, name: classRef.name },
      cause,
      gang: node.gang,
      reason: node.reason,
      template: templateOf(pool, node.labels),
      choice,
      fallbacks,
      pods: node.pods,
      requests: node.requests,
      ultraSsd:
        asksForUltraSsd(
          pool,
          Object.keys(node.pods).flatMap((id) => shapes[id] ?? []),
        ) || undefined,
      publicIp: (supply && hasPublicIp(supply.nodeClass)) || undefined,
      prepaidPerHour: node.prepaidPerHour,
      minValuesRelaxed: node.minValuesRelaxed,
    };
  });
}
