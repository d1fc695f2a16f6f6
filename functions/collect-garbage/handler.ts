import { Purchasing } from '../../shared/runtime/purchasing.ts';
import type { Handler, Services } from '../../shared/runtime/services.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import { Supply } from '../../shared/state/supply.ts';
import { collectAttachments, collectNodes, collectTokens } from './leftovers.ts';
import { resumeStalled } from './stalled-claims.ts';
import { reconcileVms } from './vms.ts';

export function createHandler(services: Services): Handler {
  if (services.options.mode === 'observe') return {};
  const purchasing = new Purchasing(services);
  const cuts = new Cuts(services);
  const supply = new Supply(services);

  async function collect(): Promise<void> {
    const failures: unknown[] = [];
    // Each sweep runs whatever became of the others, so that an outage of ARM does not stop those that need no ARM.
    const attempt = (sweep: Promise<void>): Promise<unknown> => sweep.catch((error: unknown) => failures.push(error));
    const live = await purchasing.takeCensus();
    await attempt(reconcileVms(services, supply, live));
    await attempt(collectAttachments(services, live));
    await attempt(collectTokens(services));
    const view = await cuts.latest();
    await attempt(collectNodes(services, live, view));
    await attempt(resumeStalled(services, live, view));
    if (failures.length > 0) throw failures[0];
  }

  return { timer: { everyMinutes: 2, run: collect } };
}
