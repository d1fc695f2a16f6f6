import { z } from 'zod';
import { MINUTE } from '../../shared/base/time.ts';
import type { Shell } from './shell.ts';
import type { Target } from './target.ts';

/** Several times as long as a Karpenter that is alive takes to renew its Lease. */
const LEASE_LIFETIME = MINUTE;

const metadata = z.object({ namespace: z.string(), name: z.string() });
const replicas = z.object({ replicas: z.number().default(0) }).prefault({});
const deploymentsSchema = z.object({ items: z.array(z.object({ metadata, spec: replicas, status: replicas })) });
const leasesSchema = z.object({
  items: z.array(z.object({ metadata, spec: z.object({ renewTime: z.string().nullish() }).optional() })),
});

/** Names another autoscaler that would buy nodes for the same pools. */
export async function findRival(shell: Shell, { aks, kubectl }: Target): Promise<string | undefined> {
  if (aks?.nodeProvisioningProfile?.mode?.toLowerCase() === 'auto') return 'AKS node auto-provisioning';
  const everywhere = { 'all-namespaces': true, output: 'json' };

  const byLabel = kubectl('get deployments', { selector: 'app.kubernetes.io/name=karpenter', ...everywhere });
  const deployments = await shell.read(byLabel, deploymentsSchema, { items: [] });
  const running = deployments.items.find(({ spec, status }) => spec.replicas > 0 || status.replicas > 0);
  if (running) return `Karpenter (Deployment ${running.metadata.namespace}/${running.metadata.name})`;

  // One that runs elsewhere, or under other labels, still holds its Lease here.
  const byName = kubectl('get leases', { 'field-selector': 'metadata.name=karpenter-leader-election', ...everywhere });
  const leases = await shell.read(byName, leasesSchema, { items: [] });
  const held = leases.items.find(({ spec }) => Date.parse(spec?.renewTime ?? '') > shell.clock.now() - LEASE_LIFETIME);
  return held && `Karpenter (it renewed Lease ${held.metadata.namespace}/${held.metadata.name} in the last minute)`;
}
