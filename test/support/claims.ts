import { NEVER } from '../../shared/base/time.ts';
import type { Choice, Claim, Order } from '../../shared/domain/claims/claim.ts';
import { newClaim } from '../../shared/domain/claims/transitions.ts';

export function aChoice(vcpus = 4, overrides: Partial<Choice> = {}): Choice {
  const price = vcpus * 0.05;
  return {
    instanceType: `Standard_D${vcpus}s_v5`,
    zone: 'westeurope-1',
    capacityType: 'on-demand',
    price,
    family: 'standarddsv5family',
    vcpus,
    charge: { capacity: { cpu: vcpus * 1000, nodes: 1 }, listPrice: price },
    ...overrides,
  };
}

export function anOrder(overrides: Partial<Order> = {}): Order {
  return {
    pool: 'default',
    classRef: { kind: 'AKSNodeClass', name: 'default' },
    cause: 'pending-pods',
    reason: 'The cheapest size that holds its pods.',
    template: { labels: {}, annotations: {}, taints: [], startupTaints: [], expireAfter: NEVER },
    choice: aChoice(),
    fallbacks: [],
    pods: {},
    requests: {},
    ...overrides,
  };
}

export function aClaim(overrides: Partial<Claim> = {}): Claim {
  return { ...newClaim(anOrder(), { name: 'default-abc0', createdAt: 0, notBefore: 0 }), ...overrides };
}
