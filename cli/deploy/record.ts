import { existsSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { InputError } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { parseResourceId } from '../../shared/base/resource-id.ts';
import { readText } from '../input/files.ts';
import { parseJson } from '../input/parse-json.ts';
import { type Choices, choicesSchema } from './choices.ts';
import { argv, CommandError, type Flags, type Shell } from './shell.ts';

/** The outputs of infra/main.bicep. */
const outputsSchema = z.object({
  settings: z.record(z.string(), z.string()),
  functionAppId: z.string(),
  functionsPrincipalId: z.string(),
  forwarderPrincipalId: z.string(),
  forwarderClientId: z.string(),
  forwarderIdentityId: z.string(),
  roleNames: z.array(z.string()),
  roleScopes: z.array(z.string()),
  registry: z.string(),
  egressAddress: z.string(),
  /** The first release made none. */
  workbookId: z.string().optional(),
});
export type Outputs = z.infer<typeof outputsSchema>;

/** The flags by which az finds Joiner's own resource group. */
export function ownGroupOf({ functionAppId }: Outputs): Flags {
  const app = parseResourceId(functionAppId);
  return { subscription: app?.subscriptionId, 'resource-group': app?.resourceGroup };
}

const installationSchema = z.object({ choices: choicesSchema, outputs: outputsSchema });
export type Installation = z.infer<typeof installationSchema>;

/** ARM wraps each parameter and output in an object. */
const unwrapped = z
  .record(z.string(), z.object({ value: z.unknown().optional() }))
  .transform((entries): unknown => Object.fromEntries(Object.entries(entries).map(([key, { value }]) => [key, value])));

export const deploymentOutputsSchema = z
  .object({ properties: z.object({ outputs: unwrapped.pipe(outputsSchema) }) })
  .transform(({ properties }) => properties.outputs);

/** The last run. One whose deployment failed has no outputs. */
export interface Earlier {
  choices: Choices;
  outputs?: Outputs | undefined;
}

const recordSchema = z
  .object({
    properties: z.object({
      parameters: unwrapped.pipe(z.object({ choices: choicesSchema })),
      outputs: unwrapped.pipe(outputsSchema).nullish(),
    }),
  })
  .transform(({ properties }) => ({
    choices: properties.parameters.choices,
    outputs: properties.outputs ?? undefined,
  }));

export function deploymentName(resourceGroup: string): string {
  return `joiner-${stableHash(resourceGroup.toLowerCase(), 12)}`;
}

/** What the last run asked for, from whichever machine, as the subscription's deployment history has it. */
export async function readRecord(
  shell: Shell,
  subscription: string,
  resourceGroup: string,
): Promise<Earlier | undefined> {
  const command = argv('az', 'deployment sub show', {
    subscription,
    name: deploymentName(resourceGroup),
    output: 'json',
  });
  return shell.read<Earlier | undefined>(command, recordSchema, undefined).catch((error: unknown) => {
    if (error instanceof CommandError && error.stderr.includes('DeploymentNotFound')) return undefined;
    throw error;
  });
}

export async function readInstallation(path: string): Promise<Installation | undefined> {
  if (!existsSync(path)) return undefined;
  const [source, ...more] = parseJson(path, await readText(path));
  const parsed = z.object({ Installation: installationSchema }).safeParse(source?.value);
  if (parsed.success && more.length === 0) return parsed.data.Installation;
  const cause = parsed.error?.issues.map((issue) => `${issue.path.join('.')}: ${issue.message}`)[0] ?? 'a second value';
  throw new InputError(`${path}: it is not as joiner deploy wrote it (${cause}). Remove it, or use --settings`);
}

/** In the format of local.settings.json, which the other commands read. It holds no secret. */
export async function writeInstallation(path: string, installation: Installation): Promise<void> {
  const Values = Object.fromEntries(Object.entries(installation.outputs.settings).filter(([, text]) => text));
  await writeFile(`${path}.new`, `${JSON.stringify({ Values, Installation: installation }, undefined, 2)}\n`);
  await rename(`${path}.new`, path);
}
