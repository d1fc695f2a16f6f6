import { z } from 'zod';
import type { Condition } from '../../api/core/meta.ts';
import { shorten } from '../../base/size.ts';
import { toTimestamp } from '../../base/time.ts';

export type Verdict = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;

export function holds(type: string, message = ''): Verdict {
  return { type, status: 'True', reason: type, message };
}

export function fails(type: string, reason: string, message: string): Verdict {
  return { type, status: 'False', reason, message };
}

export function invalid(error: z.ZodError): Verdict {
  const problems = error.issues.slice(0, 10).map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`);
  return fails('ValidationSucceeded', 'ValidationFailed', shorten(problems.join('; '), 2000));
}

/** Advisory: what was accepted and is not acted on. */
export function fieldsApplied(unapplied: readonly string[]): Verdict {
  return unapplied.length === 0
    ? holds('FieldsApplied')
    : fails('FieldsApplied', 'FieldsNotApplied', `Accepted but not applied: ${unapplied.join(', ')}`);
}

/** `Ready` takes the cause of the first part that does not hold. */
export function readyFrom(parts: readonly Verdict[]): Verdict {
  const cause = parts.find(({ status }) => status === 'False') ?? parts.find(({ status }) => status === 'Unknown');
  return cause ? { ...cause, type: 'Ready' } : holds('Ready');
}

/** Sets some conditions and keeps the others. A transition time moves only when the status does. */
export function withVerdicts(
  conditions: readonly Condition[],
  verdicts: readonly Verdict[],
  observedGeneration: number | undefined,
  now: number,
): Condition[] {
  const byType = new Map(conditions.map((condition) => [condition.type, condition]));
  for (const verdict of verdicts) {
    const before = byType.get(verdict.type);
    const lastTransitionTime = (before?.status === verdict.status && before.lastTransitionTime) || toTimestamp(now);
    byType.set(verdict.type, { ...verdict, observedGeneration, lastTransitionTime });
  }
  return [...byType.values()];
}
