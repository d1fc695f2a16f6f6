// What the health route and `joiner doctor` both speak.
import { z } from 'zod';
import { messageOf } from '../base/errors.ts';
import { MINUTE } from '../base/time.ts';
import type { Options } from '../options/types.ts';

export const HEALTH_FUNCTION = 'report-health';
export const HEALTH_ROUTE = 'health';

/** The forwarder speaks once a minute. After this long nothing is decided, and the alert fires. */
export const FORWARDER_SILENCE = 5 * MINUTE;

const checkSchema = z.object({
  name: z.string(),
  status: z.enum(['ok', 'warning', 'failed', 'skipped']),
  detail: z.string(),
  fix: z.string().optional(),
});
export type Check = z.infer<typeof checkSchema>;
export type Finding = Omit<Check, 'name'>;

export const healthReportSchema = z.object({
  /** The options that the CLI takes from its own settings file, so that it can tell when the file is out of date. */
  settings: z.record(z.string(), z.string()),
  checks: z.array(checkSchema),
});
export type HealthReport = z.infer<typeof healthReportSchema>;

const quoteSchema = z.object({
  pool: z.string(),
  uid: z.string().optional(),
  node: z.object({ offering: z.string(), costPerHour: z.number() }).optional(),
  refusal: z.object({ code: z.enum(['quota', 'ceiling', 'pool', 'starting']), message: z.string() }).optional(),
});
/** The node that `joiner verify` would get from a pool, or why it would get none. */
export type Quote = z.infer<typeof quoteSchema>;
export const quotesSchema = z.object({ quotes: z.array(quoteSchema) });

export const bootLogSchema = z.object({ lines: z.array(z.string()) });

export function keySettings({ cluster, mode, limits }: Options): HealthReport['settings'] {
  return {
    CLUSTER_NAME: cluster.name,
    MODE: mode,
    MAX_VCPUS: String(limits.maxVcpus ?? 'unset'),
    MAX_HOURLY_COST: String(limits.maxHourlyCost ?? 'unset'),
  };
}

export function ok(detail: string): Finding {
  return { status: 'ok', detail };
}

export function skipped(detail: string): Finding {
  return { status: 'skipped', detail };
}

export function warning(detail: string, fix: string): Finding {
  return { status: 'warning', detail, fix };
}

export function failed(detail: string, fix: string): Finding {
  return { status: 'failed', detail, fix };
}

/** An error fails this check alone, with `fix` as its remedy. */
export async function check(name: string, fix: string, look: () => Promise<Finding>): Promise<Check> {
  try {
    return { name, ...(await look()) };
  } catch (error) {
    return { name, ...failed(messageOf(error), fix) };
  }
}
