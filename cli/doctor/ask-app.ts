import { z } from 'zod';
import { LastingError } from '../../shared/base/errors.ts';
import type { Deployment } from '../deployment.ts';

export const AS_OPERATOR = 'Run az login, as whoever deployed Joiner or was named with joiner deploy --operator.';
export const APP_FIX = `${AS_OPERATOR} An app that is stopped, or that did not start because of a bad setting, says why in Application Insights.`;

export async function askApp<T>(
  deployment: Pick<Deployment, 'callApp'>,
  query: Record<string, string>,
  schema: z.ZodType<T>,
): Promise<T> {
  const { status, body } = await deployment.callApp(query);
  const answer = schema.safeParse(body);
  if (answer.success) return answer.data;
  const said = z.object({ error: z.string() }).safeParse(body).data?.error ?? 'it gave no report';
  throw new LastingError('NoHealthReport', `The function app answered ${status}: ${said}`);
}
