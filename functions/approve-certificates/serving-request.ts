import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import { type OrRefusal, refuse } from '../../shared/base/refusal.ts';
import type { InstanceAddresses } from '../../shared/ports/arm.ts';

export const NODE_USER = 'system:node:';
const NODE_GROUP = 'system:nodes';
const USAGES = ['digital signature', 'key encipherment', 'server auth'];
const EXTENSION_REQUEST = '1.2.840.113549.1.9.14';
const SUBJECT_ALT_NAME = '2.5.29.17';
const ONE_PEM_BLOCK = /^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z0-9+/=\n]+)-----END CERTIFICATE REQUEST-----\n?$/;

export const signingRequestSchema = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), resourceVersion: z.string() }),
  spec: z.object({
    request: z.base64(),
    /** The API server sets these two, from whoever made the request. */
    username: z.string().default(''),
    groups: z.array(z.string()).default([]),
    usages: z.array(z.string()).default([]),
  }),
  status: z.object({ conditions: z.array(z.unknown()).optional() }).optional(),
});
export type SigningRequest = z.infer<typeof signingRequestSchema>;

interface Contents {
  /** Such as `CN=system:node:a`, sorted. */
  subject: string[];
  names: { type: string; value: string }[];
}

/** Undefined unless it has exactly a kubelet's form, so that the signer cannot find a name in it that was not seen here. */
async function readContents(request: string): Promise<Contents | undefined> {
  const { Pkcs10CertificateRequest, SubjectAlternativeNameExtension } = await import('@peculiar/x509');
  const base64 = ONE_PEM_BLOCK.exec(Buffer.from(request, 'base64').toString())?.[1];
  if (!base64) return undefined;
  try {
    const { attributes, extensions, subjectName } = new Pkcs10CertificateRequest(Buffer.from(base64, 'base64'));
    const [attribute, extension] = [attributes[0], extensions[0]];
    if (attributes.length !== 1 || attribute?.type !== EXTENSION_REQUEST || attribute.values.length !== 1)
      return undefined;
    if (extensions.length !== 1 || extension?.type !== SUBJECT_ALT_NAME) return undefined;
    const subject = subjectName
      .toJSON()
      .flatMap((part) => Object.entries(part).flatMap(([key, values]) => values.map((value) => `${key}=${value}`)));
    return { subject: subject.sort(), names: new SubjectAlternativeNameExtension(extension.rawData).names.toJSON() };
  } catch {
    return undefined;
  }
}

function isOwn({ type, value }: Contents['names'][number], node: string, vm: InstanceAddresses): boolean {
  if (type === 'dns')
    return [node, vm.internalDnsName, vm.externalDnsName].some((name) => name?.toLowerCase() === value.toLowerCase());
  if (type !== 'ip' || !isIP(value)) return false;
  const wanted = ipaddr.process(value).toString();
  return [...vm.privateAddresses, ...vm.publicAddresses].some((own) => ipaddr.process(own).toString() === wanted);
}

/** A kubelet may have a certificate only for its own name, and for what ARM says is its VM's. Gives those names. */
export async function checkServingRequest(
  { spec }: SigningRequest,
  vm: InstanceAddresses,
): Promise<OrRefusal<string[]>> {
  if (!spec.groups.includes(NODE_GROUP)) return refuse('NotANode', `its author is not in the group ${NODE_GROUP}`);
  if (!spec.usages.includes('server auth') || spec.usages.some((usage) => !USAGES.includes(usage))) {
    return refuse('WrongUsages', 'its usages are not those of a serving certificate');
  }
  const contents = await readContents(spec.request);
  if (!contents?.names.length) return refuse('NotAKubeletRequest', 'it is not a request as a kubelet makes one');
  const [commonName, organization, ...more] = contents.subject;
  if (commonName !== `CN=${spec.username}` || organization !== `O=${NODE_GROUP}` || more.length > 0) {
    return refuse('WrongSubject', 'its subject is not the node that made it');
  }
  const stranger = contents.names.find((name) => !isOwn(name, spec.username.slice(NODE_USER.length), vm));
  if (stranger)
    return refuse('ForeignAddress', `${JSON.stringify(stranger.value.slice(0, 253))} is not an address of its VM`);
  return { value: contents.names.map(({ value }) => value) };
}
