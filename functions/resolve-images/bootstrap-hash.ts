import type { NodeClass } from '../../shared/api/node-class.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { isYamlMap, readVerbatimYaml } from '../../shared/base/verbatim-yaml.ts';
import type { ClusterSettings } from '../../shared/options/types.ts';
import type { Services } from '../../shared/services/services.ts';

/** Each launch has a token of its own, so a rotated one changes no node. */
function withoutClusterToken(document: unknown): unknown {
  if (!isYamlMap(document) || !isYamlMap(document.cluster)) return document;
  return { ...document, cluster: { ...document.cluster, token: undefined } };
}

/**
 * A digest of what a node boots with that is not in its class: AKS's proxy and CAs, or Talos's worker config.
 * While that cannot be read, the `last` one stands, so that no node is replaced by one that could not be made.
 */
export async function bootstrapHashOf(
  { secrets, log }: Pick<Services, 'secrets' | 'log'>,
  nodeClass: NodeClass,
  { proxy, customCas = [] }: ClusterSettings,
  last: string | undefined,
): Promise<string | undefined> {
  if (nodeClass.kind === 'AKSNodeClass') return stableHash({ proxy, customCas: customCas.toSorted() });
  const secret = nodeClass.spec.bootstrap.talos?.configSecret;
  if (secret === undefined) return undefined;
  try {
    const documents = readVerbatimYaml((await secrets.getSecret(secret)) ?? '');
    return documents.some(isYamlMap) ? stableHash(documents.map(withoutClusterToken)) : last;
  } catch (error) {
    log.warn({ secret, cause: messageOf(error) }, 'Could not tell whether a worker config has changed');
    return last;
  }
}
