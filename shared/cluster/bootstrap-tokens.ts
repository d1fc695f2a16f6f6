import { z } from 'zod';
import { objectMetaSchema } from '../api/core/meta.ts';
import { Kinds } from '../api/kinds.ts';
import { Label } from '../api/labels.ts';
import { ConflictError, LastingError, retryOnConflict } from '../base/errors.ts';
import { stableHash } from '../base/hash.ts';
import { randomText } from '../base/random.ts';
import { MINUTE, toTimestamp } from '../base/time.ts';
import { type KubeObject, type Kubernetes, listAll } from '../ports/kubernetes.ts';
import type { Services } from '../services/services.ts';

const NAMESPACE = 'kube-system';
const SECRET_TYPE = 'bootstrap.kubernetes.io/token';
const VM_ANNOTATION = 'joiner.dev/vm';
const TOKEN_PATTERN = /^[a-z0-9]{6}\.[a-z0-9]{16}$/;

/** Twice the time that a VM has to register. */
const TOKEN_LIFETIME = 30 * MINUTE;

/** Every token of ours is in this group, besides those that its kind of cluster binds. */
const JOINER_BOOTSTRAP_GROUP = 'system:bootstrappers:joiner';

const secretSchema = z.object({
  metadata: objectMetaSchema,
  data: z
    .record(
      z.string(),
      z.string().transform((value) => Buffer.from(value, 'base64').toString()),
    )
    .default({}),
});
type Secret = z.infer<typeof secretSchema>;

function encode(fields: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, Buffer.from(value).toString('base64')]));
}

function tokenOf(secret: Secret): string {
  return `${secret.data['token-id']}.${secret.data['token-secret']}`;
}

function vmOf(secret: Secret): string | undefined {
  return secret.metadata.labels?.[Label.claim] === undefined ? undefined : secret.metadata.annotations?.[VM_ANNOTATION];
}

/** An ID has six characters, so two launches in a large burst can hash alike. Each has a second choice. */
function tokenIds(vmName: string): string[] {
  return [0, 1].map((choice) =>
    (Number.parseInt(stableHash([vmName, choice], 12), 16) % 36 ** 6).toString(36).padStart(6, '0'),
  );
}

function refOf(id: string): { name: string; namespace: string } {
  return { name: `bootstrap-token-${id}`, namespace: NAMESPACE };
}

async function readChoices(kubernetes: Kubernetes, vmName: string): Promise<{ id: string; secret?: Secret }[]> {
  const choices = [];
  for (const id of tokenIds(vmName)) {
    const object = await kubernetes.get(Kinds.secret, refOf(id));
    choices.push({ id, secret: object && secretSchema.parse(object) });
  }
  return choices;
}

interface TokenRequest {
  vmName: string;
  claim: string;
  groups: readonly string[];
}

function newSecret(request: TokenRequest, id: string, secret: string, expiration: string): KubeObject {
  return {
    metadata: {
      ...refOf(id),
      labels: { [Label.claim]: request.claim },
      annotations: { [VM_ANNOTATION]: request.vmName },
    },
    type: SECRET_TYPE,
    data: encode({
      description: `Lets the VM ${request.vmName} join. Made by Joiner.`,
      'token-id': id,
      'token-secret': secret,
      expiration,
      'usage-bootstrap-authentication': 'true',
      'auth-extra-groups': [JOINER_BOOTSTRAP_GROUP, ...request.groups].join(','),
    }),
  };
}

/** A repeat gives the same token with a later expiry, since the VM may already hold it. */
export function ensureBootstrapToken(
  { kubernetes, clock, random }: Pick<Services, 'kubernetes' | 'clock' | 'random'>,
  request: TokenRequest,
): Promise<string> {
  return retryOnConflict(async () => {
    const expiration = toTimestamp(clock.now() + TOKEN_LIFETIME);
    const choices = await readChoices(kubernetes, request.vmName);
    const held = choices.find(({ secret }) => secret && vmOf(secret) === request.vmName);
    if (held?.secret) {
      const patch = {
        metadata: { resourceVersion: held.secret.metadata.resourceVersion },
        data: encode({ expiration }),
      };
      if (await kubernetes.patch(Kinds.secret, refOf(held.id), patch)) return tokenOf(held.secret);
      throw new ConflictError(`The bootstrap token of ${request.vmName} was removed while it was being renewed`);
    }
    const free = choices.find(({ secret }) => !secret);
    if (!free) throw new ConflictError(`Both bootstrap token IDs of ${request.vmName} are in use`);
    const secret = randomText(random, 16);
    await kubernetes.create(Kinds.secret, newSecret(request, free.id, secret, expiration));
    return `${free.id}.${secret}`;
  });
}

function expiryOf(secret: Secret): number {
  return secret.data.expiration ? Date.parse(secret.data.expiration) : Number.MAX_SAFE_INTEGER;
}

/** The cluster's own token, in one of `groups` if there are any, that has longest to live. */
export async function readClusterToken(
  { kubernetes, clock }: Pick<Services, 'kubernetes' | 'clock'>,
  groups: readonly string[],
): Promise<string> {
  const objects = await listAll(kubernetes, Kinds.secret, {
    namespace: NAMESPACE,
    fieldSelector: `type=${SECRET_TYPE}`,
  });
  const usable = objects
    .map((object) => secretSchema.parse(object))
    .filter((secret) => vmOf(secret) === undefined && !secret.metadata.deletionTimestamp)
    .filter((secret) => secret.data['usage-bootstrap-authentication'] === 'true' && TOKEN_PATTERN.test(tokenOf(secret)))
    .filter((secret) => expiryOf(secret) >= clock.now() + TOKEN_LIFETIME / 2)
    .sort((a, b) => expiryOf(b) - expiryOf(a));
  const bound = usable.find((secret) => secret.data['auth-extra-groups']?.split(',').some((g) => groups.includes(g)));
  const chosen = bound ?? usable[0];
  if (chosen) return tokenOf(chosen);
  throw new LastingError(
    'BootstrapTokenMissing',
    `${NAMESPACE} has no bootstrap token that is valid for another ${TOKEN_LIFETIME / 2 / MINUTE} minutes. ` +
      'Create one, or let Joiner make a token for each launch.',
  );
}

/** Removes only a token that Joiner made for this VM. None there is no error. */
export async function removeBootstrapToken(kubernetes: Kubernetes, vmName: string): Promise<void> {
  for (const { id, secret } of await readChoices(kubernetes, vmName)) {
    if (secret && vmOf(secret) === vmName)
      await kubernetes.delete(Kinds.secret, refOf(id), { uid: secret.metadata.uid });
  }
}

export async function listBootstrapTokens(
  kubernetes: Kubernetes,
): Promise<{ vmName: string; claim: string; createdAt: number }[]> {
  const objects = await listAll(kubernetes, Kinds.secret, { namespace: NAMESPACE, labelSelector: Label.claim });
  return objects.flatMap((object) => {
    const secret = secretSchema.parse(object);
    const vmName = vmOf(secret);
    const claim = secret.metadata.labels?.[Label.claim];
    if (vmName === undefined || claim === undefined) return [];
    return [{ vmName, claim, createdAt: Date.parse(secret.metadata.creationTimestamp ?? '') }];
  });
}
