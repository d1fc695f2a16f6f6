import { isIP } from 'node:net';
import type { Clock } from '../../base/clock.ts';
import { InputError, LastingError, TransientError } from '../../base/errors.ts';
import { MINUTE } from '../../base/time.ts';
import type { Secrets } from '../../ports/secrets.ts';
import type { Talos } from '../../ports/talos.ts';
import type { Query } from './cosi.ts';
import { parseTalosconfig, TALOSCONFIG_SECRET, type Talosconfig } from './talosconfig.ts';

type Cosi = typeof import('./cosi.ts');

const DEFAULT_PORT = 50_000;

/** How soon a rotated talosconfig is taken up. */
const CONFIG_CACHE_TIME = 5 * MINUTE;

/** Reads nothing and loads no gRPC until it is first called, since most clusters never call it. */
export function connectTalos(settings: { secrets: Secrets; clock: Clock; port?: number }): Talos {
  const { secrets, clock, port = DEFAULT_PORT } = settings;
  let cached: { config: Talosconfig; expiresAt: number } | undefined;

  async function readConfig(): Promise<Talosconfig> {
    if (cached && clock.now() < cached.expiresAt) return cached.config;
    const text = await secrets.getSecret(TALOSCONFIG_SECRET);
    if (text === undefined) {
      throw new LastingError('TalosConfigMissing', `Key Vault has no secret "${TALOSCONFIG_SECRET}"`);
    }
    cached = { config: parseTalosconfig(text, port), expiresAt: clock.now() + CONFIG_CACHE_TIME };
    return cached.config;
  }

  /** Through each endpoint in turn, or straight to the node when the talosconfig has none. */
  async function list<T>(node: string, choose: (cosi: Cosi) => Query<T>): Promise<T[]> {
    if (!isIP(node)) throw new InputError(`${JSON.stringify(node)} is not an IP address`);
    const config = await readConfig();
    const cosi = await import('./cosi.ts');
    const failures: string[] = [];
    for (const endpoint of config.endpoints.length > 0 ? config.endpoints : [{ host: node, port }]) {
      try {
        return await cosi.ask(config, endpoint, node, choose(cosi));
      } catch (error) {
        if (error instanceof TransientError) failures.push(error.message);
        else {
          cached = undefined;
          throw error;
        }
      }
    }
    throw new TransientError(failures.join('; '));
  }

  async function get<T>(node: string, choose: (cosi: Cosi) => Query<T>): Promise<T> {
    const [resource] = await list(node, choose);
    if (resource === undefined) throw new TransientError(`Talos gave an empty answer about ${node}`);
    return resource;
  }

  return {
    platformMetadata: (node) => get(node, (cosi) => cosi.PLATFORM),
    systemInformation: (node) => get(node, (cosi) => cosi.SYSTEM),
    addresses: (node) => list(node, (cosi) => cosi.ADDRESSES),
    clusterName: async () => (await readConfig()).clusterName,
  };
}
