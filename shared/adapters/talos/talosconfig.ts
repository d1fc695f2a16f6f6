import { isIP } from 'node:net';
import { createSecureContext, type SecureContext } from 'node:tls';
import { z } from 'zod';
import { InputError, LastingError } from '../../base/errors.ts';
import { readVerbatimYaml, Verbatim } from '../../base/verbatim-yaml.ts';

export const TALOSCONFIG_SECRET = 'talosconfig';

export interface Endpoint {
  host: string;
  port: number;
}

export interface Talosconfig {
  /** Control plane machines, which pass a call on to the node that it names. */
  endpoints: Endpoint[];
  tls: SecureContext;
  clusterName?: string;
}

const textSchema = z.preprocess((value) => (value instanceof Verbatim ? value.text : value), z.string());

// Talos labels its PKCS#8 keys in a way that OpenSSL does not know.
const pemSchema = z
  .string()
  .transform((encoded) => Buffer.from(encoded, 'base64').toString().replaceAll(' ED25519 PRIVATE KEY', ' PRIVATE KEY'))
  .refine((pem) => pem.includes('-----BEGIN '));

const fileSchema = z.object({ context: textSchema, contexts: z.record(z.string(), z.unknown()) });

const contextSchema = z.object({
  endpoints: z.array(textSchema).nullish(),
  cluster: textSchema.nullish(),
  ca: pemSchema,
  crt: pemSchema,
  key: pemSchema,
});

function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value ?? {});
  if (result.success) return result.data;
  throw new InputError(`${result.error.issues[0]?.path.join('.') || 'the document'} is missing or malformed`);
}

function toEndpoint(text: string, defaultPort: number): Endpoint {
  if (isIP(text)) return { host: text, port: defaultPort };
  const [, bracketed, name, port] =
    /^(?:\w+:\/\/)?(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?\/?$/.exec(text) ?? [];
  const host = bracketed ?? name;
  if (!host) throw new InputError('an endpoint is not a host with an optional port');
  return { host, port: port ? Number(port) : defaultPort };
}

function secureContext({ ca, crt, key }: z.infer<typeof contextSchema>): SecureContext {
  try {
    return createSecureContext({ ca, cert: crt, key });
  } catch {
    throw new InputError('crt and key are not a certificate and its key');
  }
}

/** Throws a LastingError that quotes nothing of the file. */
export function parseTalosconfig(text: string, defaultPort: number): Talosconfig {
  try {
    const file = parsed(fileSchema, readVerbatimYaml(text)[0]);
    if (!Object.hasOwn(file.contexts, file.context)) throw new InputError('context names none of its contexts');
    const context = parsed(contextSchema, file.contexts[file.context]);
    return {
      endpoints: (context.endpoints ?? []).map((endpoint) => toEndpoint(endpoint, defaultPort)),
      tls: secureContext(context),
      clusterName: context.cluster || undefined,
    };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new LastingError('TalosConfigInvalid', `Key Vault secret "${TALOSCONFIG_SECRET}": ${error.message}`);
  }
}
