import { z } from 'zod';
import { stringMapSchema } from '../../shared/api/core/meta.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { messageOf } from '../../shared/base/errors.ts';
import type { Services } from '../../shared/services/services.ts';

const WINDOW = { namespace: 'kube-system', name: 'upcoming-maintenance-window' };
const SCHEDULE = 'aksManagedNodeOSUpgradeSchedule';
const configMapSchema = z.object({ data: stringMapSchema.default({}) }).prefault({});

/** Why newer images must wait, since adopting them replaces nodes. A cluster with no window takes them at any time. */
export async function whyImagesWait({
  kubernetes,
  clock,
}: Pick<Services, 'kubernetes' | 'clock'>): Promise<string | undefined> {
  try {
    const { data } = configMapSchema.parse(await kubernetes.get(Kinds.configMap, WINDOW));
    const [start, end] = [data[`${SCHEDULE}-start`], data[`${SCHEDULE}-end`]];
    if (start === undefined && end === undefined) return undefined;
    const isOpen = Date.parse(start ?? '') <= clock.now() && clock.now() < Date.parse(end ?? '');
    return isOpen ? undefined : `Newer images wait for the maintenance window (${start} to ${end})`;
  } catch (error) {
    return `Newer images wait, because the maintenance window cannot be read: ${messageOf(error)}`;
  }
}
