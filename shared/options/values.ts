import { X509Certificate } from 'node:crypto';
import { z } from 'zod';
import { normalizeLocation } from '../base/location.ts';
import { isResourceOfType } from '../base/resource-id.ts';

// The kinds of value that settings take. No message repeats the value, in case a secret was put in the wrong setting.

export function matching(pattern: RegExp, expected: string): z.ZodType<string, string> {
  return z.string().regex(pattern, `must be ${expected}`);
}

/** One of some words, in any letter case. */
export function oneOf<const T extends readonly [string, ...string[]]>(...words: T): z.ZodType<T[number], string> {
  return z
    .string()
    .transform((text) => words.find((word) => word.toLowerCase() === text.toLowerCase()))
    .pipe(z.enum(words, `must be one of ${words.join(', ')}`));
}

export function numberWhere(accepts: (value: number) => boolean, expected: string): z.ZodType<number, string> {
  return z
    .string()
    .refine((text) => !/\d[, ]\d|\p{Sc}/u.test(text), `must be ${expected}, with no comma, space or currency sign`)
    .transform((text) => (/^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : Number.NaN))
    .refine((value) => Number.isFinite(value) && accepts(value), `must be ${expected}`);
}

export function resourceId(type: string): z.ZodType<string, string> {
  return z.string().refine((id) => isResourceOfType(id, type), `must be the ARM ID of a ${type} resource`);
}

function splitList(text: string): string[] {
  return text
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
}

export function listOf<T>(item: z.ZodType<T, string>): z.ZodType<T[], string> {
  return z.string().transform(splitList).pipe(z.array(item));
}

export const flag = z.stringbool({ error: 'must be true or false' });
export const guid = z.guid('must be a GUID').toLowerCase();
export const httpsUrl = z.url({ protocol: /^https$/, error: 'must be an https:// URL' });
export const webUrl = z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' });
export const resourceGroupName = matching(/^[\p{L}\p{N}_().-]{0,89}[\p{L}\p{N}_()-]$/u, 'the name of a resource group');
export const location = z
  .string()
  .transform(normalizeLocation)
  .pipe(matching(/^[a-z][a-z0-9]+$/, 'an Azure region, such as westeurope'));

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** One or more certificates, as PEM or as the base64 of PEM that a kubeconfig holds. Gives tidy PEM. */
export const certificates = z.string().transform((text, context) => {
  const pem = text.includes('-----') ? text : Buffer.from(text, 'base64').toString();
  try {
    // A setting is one line in the portal, so line breaks arrive as spaces or as a written `\n`.
    const bodies = (pem.match(PEM_CERTIFICATE) ?? []).map((block) => block.replace(/-----[A-Z ]+-----|\\[rn]/g, ''));
    if (bodies.length > 0) return bodies.map((body) => new X509Certificate(Buffer.from(body, 'base64'))).join('');
  } catch {
    // Reported below, in the same words as text with no certificate in it.
  }
  context.addIssue('must be a certificate, as PEM or as base64 of PEM');
  return z.NEVER;
});

/** Azure allows 50, and Joiner and each node class add their own. */
const MAX_ADDITIONAL_TAGS = 40;

function tagProblem(key: string, value: string | undefined, seen: ReadonlySet<string>): string | undefined {
  if (!key || value === undefined) return 'must be key=value';
  if (key.length > 512 || /[<>%&\\?/]/.test(key))
    return 'must have a key of up to 512 characters, without < > % & \\ ? /';
  if (/^(joiner\.dev|karpenter\.sh|karpenter\.azure\.com)_/i.test(key)) return 'has a key that marks who owns a VM';
  if (value.length > 256) return 'must have a value of up to 256 characters';
  return seen.has(key.toLowerCase()) ? 'repeats a key, since Azure ignores letter case' : undefined;
}

export const tags = z.string().transform((text, context): Record<string, string> => {
  const pairs = splitList(text).map((pair) => pair.split(/=(.*)/s, 2).map((part) => part.trim()));
  if (pairs.length > MAX_ADDITIONAL_TAGS) context.addIssue(`must hold at most ${MAX_ADDITIONAL_TAGS} tags`);
  const seen = new Set<string>();
  for (const [index, [key = '', value]] of pairs.slice(0, MAX_ADDITIONAL_TAGS).entries()) {
    const message = tagProblem(key, value, seen);
    if (message) context.addIssue({ code: 'custom', path: [index], message });
    seen.add(key.toLowerCase());
  }
  return Object.fromEntries(pairs);
});
