import { LastingError } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { check } from '../../shared/telemetry/health.ts';
import type { Deployment } from '../deployment.ts';
import { AS_OPERATOR } from '../doctor/ask-app.ts';
import { probeFunctions } from '../doctor/probe.ts';

/** The functions' roles are new, and so are the operator's own. */
const ROLES_TAKE = 10 * MINUTE;
const RETRY_EVERY = 30 * SECOND;

/** A deployment can succeed and still get no message, so it is not done until every function has answered. */
export async function awaitFunctions(deployment: Deployment, reminders: readonly string[]): Promise<void> {
  const { clock } = deployment;
  const deadline = clock.now() + ROLES_TAKE;
  for (;;) {
    const { status, detail, fix } = await check('probe', AS_OPERATOR, () => probeFunctions(deployment));
    if (status === 'ok') return;
    if (clock.now() >= deadline) {
      const lines = [`Joiner is installed, but its probe failed: ${detail}`, fix, ...reminders];
      throw new LastingError('ProbeFailed', lines.join('\n'));
    }
    await clock.sleep(RETRY_EVERY);
  }
}
