import { messageOf } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import { hasGrown, toHeadroom } from '../../shared/domain/catalogue/quota.ts';
import type { Services } from '../../shared/services/services.ts';
import { updateHead } from './head.ts';

/** A burst of refusals is many messages, and needs one read. */
const MIN_INTERVAL = 30 * SECOND;

type QuotaServices = Pick<Services, 'store' | 'clock' | 'region' | 'log'>;

async function takeTurn(services: QuotaServices, now: number): Promise<boolean> {
  let isOurs = false;
  await updateHead(services, (head) => {
    isOurs = head.quotaAskedAt === undefined || now - head.quotaAskedAt >= MIN_INTERVAL;
    return isOurs ? { ...head, quotaAskedAt: now } : undefined;
  });
  return isOurs;
}

/** A failed read only logs: Azure enforces quota itself, and reading it just saves launches that would be refused. */
export async function refreshQuota(services: QuotaServices): Promise<void> {
  const readAt = services.clock.now();
  if (!(await takeTurn(services, readAt))) return;
  const usages = await services.region.listUsages().catch((error: unknown) => {
    services.log.warn({ cause: messageOf(error) }, 'Could not read the quota');
    return [];
  });
  if (usages.length === 0) return;
  const quota = { ...toHeadroom(usages), readAt };
  await updateHead(services, (head) => {
    if (head.quota && head.quota.readAt >= readAt) return undefined;
    return {
      ...head,
      quota,
      revision: head.revision + Number(head.quota !== undefined && hasGrown(head.quota, quota)),
    };
  });
}
