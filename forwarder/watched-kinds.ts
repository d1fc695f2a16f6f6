import { FOREIGN_KINDS } from '../shared/api/foreign-kinds.ts';
import type { ResourceKind } from '../shared/api/kinds.ts';
import { CLASS_KINDS } from '../shared/api/node-class.ts';
import { CUSTOM_VIEW_KINDS, VIEW_KINDS } from '../shared/domain/view/view-builder.ts';
import type { ForwarderSettings } from './context.ts';

export const AGENT_POOL: ResourceKind = {
  group: 'containerservice.azure.com',
  version: 'v1api20231001',
  kind: 'ManagedClustersAgentPool',
  plural: 'managedclustersagentpools',
  namespaced: true,
};

/** The forwarder needs `list` and `watch` on each, in every namespace. */
export function watchedKinds({ mode, adoptPools }: Pick<ForwarderSettings, 'mode' | 'adoptPools'>): ResourceKind[] {
  if (mode === 'adoption-only') return [AGENT_POOL];
  return [...VIEW_KINDS, ...CUSTOM_VIEW_KINDS, ...FOREIGN_KINDS, ...CLASS_KINDS, ...(adoptPools ? [AGENT_POOL] : [])];
}

export function isCustomKind(kind: ResourceKind): boolean {
  return !VIEW_KINDS.includes(kind);
}
