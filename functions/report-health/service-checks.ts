import { z } from 'zod';
import { CLUSTER_TOKEN_SECRET } from '../../shared/adapters/cluster-access.ts';
import { TALOSCONFIG_SECRET } from '../../shared/adapters/talos/talosconfig.ts';
import { bootstrapSecretOf } from '../../shared/api/node-class.ts';
import { HOUR } from '../../shared/base/time.ts';
import containers from '../../shared/ports/containers.json' with { type: 'json' };
import type { Services } from '../../shared/services/services.ts';
import { Collection } from '../../shared/state/collection.ts';
import { type Finding, failed, ok, skipped } from '../../shared/telemetry/health.ts';
import type { Stored } from './stored.ts';

const CONTAINERS = Object.keys(containers) as (keyof typeof containers)[];

export async function checkCosmos(services: Services): Promise<Finding> {
  for (const container of CONTAINERS) {
    const probes = new Collection(services, {
      container,
      kind: 'health-probe',
      formatVersion: 1,
      schema: z.object({ at: z.number() }),
      expiresAt: ({ at }) => at + HOUR,
    });
    await probes.put('probe', { at: services.clock.now() });
    await probes.list();
    await probes.delete('probe');
  }
  return ok(`The functions can write, query and delete in ${CONTAINERS.join(', ')}.`);
}

/** A request for a plan is harmless at any time. */
export async function checkServiceBus({ publish }: Pick<Services, 'publish'>): Promise<Finding> {
  await publish({ type: 'plan.requested', data: {} });
  return ok('The functions can send to the topic.');
}

export async function checkKeyVault(
  { options, secrets }: Pick<Services, 'options' | 'secrets'>,
  { classes }: Stored,
): Promise<Finding> {
  const names = new Set([
    ...(options.cluster.auth === 'key-vault-token' ? [CLUSTER_TOKEN_SECRET] : []),
    ...(options.metadata.source === 'talos' ? [TALOSCONFIG_SECRET] : []),
    ...(options.otlp?.headersSecret ? [options.otlp.headersSecret] : []),
    ...classes.flatMap((each) => bootstrapSecretOf(each) ?? []),
  ]);
  if (names.size === 0) return skipped('No secret is in use.');
  const missing: string[] = [];
  for (const name of names) if (!(await secrets.getSecret(name))?.trim()) missing.push(name);
  if (missing.length === 0) return ok(`The functions can read ${[...names].join(', ')}.`);
  const fix = 'Store each with az keyvault secret set --vault-name VAULT --name NAME --file FILE.';
  return failed(`${options.services.keyVaultUrl} has no secret ${missing.join(', ')}.`, fix);
}
