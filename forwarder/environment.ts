import { z } from 'zod';
import { durationSchema, parseDuration } from '../shared/api/duration.ts';
import { InputError } from '../shared/base/errors.ts';
import { SETTINGS } from '../shared/options/settings.ts';
import type { Options } from '../shared/options/types.ts';
import { numberWhere } from '../shared/options/values.ts';
import type { ForwarderSettings } from './context.ts';

const duration = durationSchema.transform(parseDuration);

export const environmentSchema = z.object({
  CLUSTER_NAME: SETTINGS.CLUSTER_NAME.schema,
  SERVICE_BUS_NAMESPACE: SETTINGS.SERVICE_BUS__fullyQualifiedNamespace.schema,
  AUTH_METHOD: SETTINGS.AUTH_METHOD.schema.prefault(SETTINGS.AUTH_METHOD.default),
  AZURE_CLIENT_ID: SETTINGS.AZURE_CLIENT_ID.schema.optional(),
  POD_NAME: z.string(),
  POD_NAMESPACE: SETTINGS.CLUSTER_NAMESPACE.schema,
  BATCH_IDLE_DURATION: duration.prefault('1s'),
  BATCH_MAX_DURATION: duration.prefault('10s'),
  MODE: SETTINGS.MODE.schema.prefault(SETTINGS.MODE.default),
  ADOPT_POOLS: SETTINGS.ADOPT_POOLS.schema.optional(),
  HEALTH_PORT: numberWhere((port) => Number.isInteger(port) && port <= 65_535, 'a port number').prefault('8080'),
  LOG_LEVEL: SETTINGS.LOG_LEVEL.schema.prefault(SETTINGS.LOG_LEVEL.default),
});
type Values = z.infer<typeof environmentSchema>;

/** Under the heartbeat, so that a batch never makes a live forwarder look dead. */
const LONGEST_BATCH = '30s';

export interface ForwarderEnvironment {
  settings: ForwarderSettings;
  serviceBusNamespace: string;
  azure: Pick<Options['azure'], 'authMethod' | 'clientId'>;
  healthPort: number;
  logLevel: Options['logLevel'];
}

function* conflicts(values: Values): Generator<string> {
  if (values.AUTH_METHOD === 'user-assigned-msi' && !values.AZURE_CLIENT_ID) {
    yield 'AZURE_CLIENT_ID: is required when AUTH_METHOD is user-assigned-msi';
  }
  if (values.BATCH_IDLE_DURATION > values.BATCH_MAX_DURATION) {
    yield 'BATCH_IDLE_DURATION: cannot be longer than BATCH_MAX_DURATION';
  }
  if (values.BATCH_MAX_DURATION > parseDuration(LONGEST_BATCH)) {
    yield `BATCH_MAX_DURATION: must be at most ${LONGEST_BATCH}`;
  }
  if (values.MODE === 'adoption-only' && values.ADOPT_POOLS === false) {
    yield 'ADOPT_POOLS: cannot be false when MODE is adoption-only';
  }
}

/** An empty value is an unset one, since Helm passes those. Throws InputError with each setting's problem. */
export function parseEnvironment(env: Readonly<Record<string, string | undefined>>): ForwarderEnvironment {
  const given = Object.fromEntries(Object.entries(env).map(([name, text]) => [name, text?.trim() || undefined]));
  const parsed = environmentSchema.safeParse(given);
  if (!parsed.success) {
    const problemOf = (name: string, message: string): string => `${name}: ${given[name] ? message : 'is required'}`;
    throw new InputError(parsed.error.issues.map(({ path, message }) => problemOf(String(path[0]), message)));
  }
  const values = parsed.data;
  const problems = [...conflicts(values)];
  if (problems.length > 0) throw new InputError(problems);
  return {
    settings: {
      cluster: values.CLUSTER_NAME,
      namespace: values.POD_NAMESPACE,
      identity: values.POD_NAME,
      batchIdleMs: values.BATCH_IDLE_DURATION,
      batchMaxMs: values.BATCH_MAX_DURATION,
      mode: values.MODE,
      adoptPools: values.ADOPT_POOLS ?? values.MODE === 'adoption-only',
    },
    serviceBusNamespace: values.SERVICE_BUS_NAMESPACE,
    azure: { authMethod: values.AUTH_METHOD, clientId: values.AZURE_CLIENT_ID },
    healthPort: values.HEALTH_PORT,
    logLevel: values.LOG_LEVEL,
  };
}
