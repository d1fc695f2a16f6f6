import topology from './topology.json' with { type: 'json' };

export type Topology = typeof topology;
export type SubscriptionSpec = Topology['subscriptions'][number];

/** Never `$Default`: ARM is reported to delete a rule of that name, which leaves a subscription with no messages. */
export const RULE_NAME = topology.rule;
const EVERY_TARGET = 'all';

export const subscriptionNames: readonly string[] = topology.subscriptions.map(({ name }) => name);

/** A session's lock is short, because all planning waits for it when its holder dies. */
export function lockSecondsOf(
  name: string,
  { subscriptions, lockSeconds, sessionLockSeconds }: Topology = topology,
): number {
  return subscriptions.some((spec) => spec.name === name && spec.sessions) ? sessionLockSeconds : lockSeconds;
}

function sqlList(values: readonly string[]): string {
  return values.map((value) => `'${value.replaceAll("'", "''")}'`).join(', ');
}

/** The subscription's one SQL filter. `target` lets a retry or a replay reach one function only. */
export function ruleText({ name, types }: SubscriptionSpec): string {
  return `type IN (${sqlList(types)}) AND target IN (${sqlList([EVERY_TARGET, name])})`;
}

/** What `ruleText` decides. A missing property matches nothing. */
export function matchesRule({ name, types }: SubscriptionSpec, { type, target }: Record<string, unknown>): boolean {
  return typeof type === 'string' && types.includes(type) && (target === EVERY_TARGET || target === name);
}
