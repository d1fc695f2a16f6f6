import type { Node } from '../../../shared/api/core/node.ts';
import { InputError, TransientError } from '../../../shared/base/errors.ts';
import { fromProviderId, parseResourceId, toProviderId } from '../../../shared/base/resource-id.ts';
import type { PlatformMetadata, Talos } from '../../../shared/ports/talos.ts';
import { providedIps } from './addresses.ts';
import { type Facts, NO_SYSTEM } from './facts.ts';
import type { Rules } from './rules.ts';

async function firstAnswer(talos: Talos, ips: string[]): Promise<{ ip: string; platform: PlatformMetadata }> {
  const failures: string[] = [];
  for (const ip of ips) {
    try {
      return { ip, platform: await talos.platformMetadata(ip) };
    } catch (error) {
      if (!(error instanceof TransientError)) throw error;
      failures.push(error.message);
    }
  }
  throw new TransientError(failures.join('; '));
}

/** A provider ID is for ever, so an Azure machine never gets the `talos://` stand-in. */
function providerIdOf(platform: PlatformMetadata, ip: string): string {
  if (platform.platform !== 'azure') return platform.providerId || `talos://${platform.platform}/${ip}`;
  const id = platform.providerId ? fromProviderId(platform.providerId) : platform.instanceId;
  if (id && parseResourceId(id)) return toProviderId(id);
  if (id === '') throw new TransientError(`Talos at ${ip} does not know its Azure ID yet`);
  throw new InputError(`Talos reports ${JSON.stringify(platform.providerId || id)}, which is not an ARM ID`);
}

/** Undefined for a node whose kubelet gave no IP address to ask at. */
export async function readTalosFacts(
  talos: Talos,
  node: Node,
  rules: Rules,
  ownId?: string,
): Promise<Facts | undefined> {
  const internalIps = providedIps(node, rules.preferIPv6);
  if (internalIps.length === 0) return undefined;
  const { ip, platform } = await firstAnswer(talos, internalIps);
  return {
    platform: {
      ...platform,
      hostname: platform.hostname || node.metadata.name,
      providerId: ownId ? toProviderId(ownId) : providerIdOf(platform, ip),
    },
    system: rules.count > 0 ? await talos.systemInformation(ip) : NO_SYSTEM,
    internalIps,
    links: await talos.addresses(ip),
    clusterName: await talos.clusterName(),
  };
}
