import { existsSync } from 'node:fs';
import type { AccessToken, TokenCredential } from '@azure/core-auth';
import { type Command, Option } from 'commander';
import { systemClock } from '../shared/base/clock.ts';
import { InputError, LastingError, messageOf } from '../shared/base/errors.ts';
import { MINUTE } from '../shared/base/time.ts';
import type { Options } from '../shared/options/types.ts';
import type { Context } from './context.ts';
import type { Deployment } from './deployment.ts';

// Every command's registration loads this file, so whatever is heavy is imported on use.

export const DEFAULT_SETTINGS_FILE = 'joiner.settings.json';

export interface DeploymentFlags {
  settings?: string;
  local?: boolean;
}

export type Connect = (flags: DeploymentFlags, context: Context) => Promise<Deployment>;

export async function withDeployment<T>(
  connecting: Promise<Deployment>,
  work: (deployment: Deployment) => Promise<T>,
): Promise<T> {
  const deployment = await connecting;
  try {
    return await work(deployment);
  } finally {
    await deployment.close();
  }
}

export function addDeploymentFlags(command: Command): Command {
  return command.option('--settings <file>', `the deployment's settings (default: ${DEFAULT_SETTINGS_FILE})`);
}

/** For a command that works on a local installation as it does on a deployed one. */
export function addOperatorFlags(command: Command): Command {
  const local = new Option('--local', 'use the installation that joiner local --serve runs, and not Azure');
  return addDeploymentFlags(command).addOption(local.conflicts(['settings', 'kubeconfig']));
}

/** The `Values` of a file in the format of local.settings.json, with the function app that `joiner deploy` recorded. */
export async function readSettingsFile(path: string): Promise<Record<string, string>> {
  const [{ readText }, { parseJson }, { isRecord, placeOf }] = await Promise.all([
    import('./input/files.ts'),
    import('./input/parse-json.ts'),
    import('./input/source.ts'),
  ]);
  const [source, ...more] = parseJson(path, await readText(path));
  const file = source?.value;
  if (!source || more.length > 0 || !isRecord(file) || !isRecord(file.Values)) {
    throw new InputError(`${path}: expected one object with the settings under "Values", as in local.settings.json`);
  }
  if (file.IsEncrypted === true) throw new InputError(`${path}: it is encrypted. Run func settings decrypt`);
  const entries = Object.entries(file.Values).map(([name, value]) => {
    if (typeof value !== 'object' || value === null) return [name, String(value ?? '')];
    throw new InputError(`${placeOf(source, 'Values', name)}: ${name} must be text, a number or a boolean`);
  });
  const outputs = isRecord(file.Installation) ? file.Installation.outputs : undefined;
  const app = isRecord(outputs) ? outputs.functionAppId : undefined;
  return { ...(typeof app === 'string' && { FUNCTION_APP_ID: app }), ...Object.fromEntries(entries) };
}

/** The settings file over the environment. */
export async function readDeployment(
  flags: DeploymentFlags,
  env: Context['env'],
): Promise<{ options: Options; functionAppId?: string }> {
  const { parseOptions } = await import('../shared/options/parse.ts');
  const path = flags.settings ?? (existsSync(DEFAULT_SETTINGS_FILE) ? DEFAULT_SETTINGS_FILE : undefined);
  const values = path === undefined ? {} : await readSettingsFile(path);
  try {
    const settings = { ...env, ...values };
    return { options: parseOptions(settings), functionAppId: settings.FUNCTION_APP_ID?.trim() || undefined };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    if (path !== undefined) throw new InputError(error.problems.map((problem) => `${path}: ${problem}`));
    const advice = `There is no ${DEFAULT_SETTINGS_FILE} here. Name the file that joiner deploy wrote with --settings, or add --local to use joiner local --serve`;
    // Unless the environment is meant to stand in for the file, what it lacks is only noise.
    throw new InputError(env.CLUSTER_NAME ? [advice, ...error.problems] : advice);
  }
}

/** A sign-in that fails is not worth retrying, and one that succeeds is kept, since each starts `az`. */
export function asOperator(azureCli: TokenCredential): TokenCredential {
  const tokens = new Map<string, Promise<AccessToken | null>>();
  const refuse = (cause: unknown): never => {
    throw new LastingError('NotSignedIn', `Cannot sign in through the Azure CLI: ${messageOf(cause)}`, { cause });
  };
  return {
    getToken(scopes) {
      const token = (tokens.get(String(scopes)) ?? Promise.resolve(null)).then((kept) =>
        kept && kept.expiresOnTimestamp > systemClock.now() + 5 * MINUTE
          ? kept
          : azureCli.getToken(scopes).catch(refuse),
      );
      tokens.set(String(scopes), token);
      return token;
    },
  };
}

export async function connectDeployment(flags: DeploymentFlags, context: Pick<Context, 'env'>): Promise<Deployment> {
  if (flags.local) return (await import('./attach/attach.ts')).attach(context.env);
  const { options, functionAppId } = await readDeployment(flags, context.env);
  const [identity, sdk, { createServiceBusClient }, { connectPublisher }, { connectDeadLetters }, { connectStore }] =
    await Promise.all([
      import('@azure/identity'),
      import('@azure/service-bus'),
      import('../shared/adapters/service-bus/client.ts'),
      import('../shared/adapters/service-bus/connect.ts'),
      import('../shared/adapters/service-bus/dead-letters.ts'),
      import('../shared/adapters/cosmos/connect.ts'),
    ]);
  const credential = asOperator(new identity.AzureCliCredential({ tenantId: options.azure.tenantId }));
  const { serviceBusNamespace: namespace, cosmosEndpoint: endpoint, cosmosDatabase: database } = options.services;
  const client = createServiceBusClient({ namespace, credential });
  return {
    options,
    clock: systemClock,
    store: connectStore({ endpoint, database, cluster: options.cluster.name, credential }),
    publisher: connectPublisher(client),
    deadLetters: connectDeadLetters(client, new sdk.ServiceBusAdministrationClient(namespace, credential)),
    callApp: async (query) => (await import('./call-app.ts')).callApp({ credential, functionAppId }, query),
    connectCluster: async (path) =>
      (await import('../shared/adapters/kubernetes/kubeconfig.ts')).connectKubeconfig(path),
    close: () => client.close(),
  };
}
