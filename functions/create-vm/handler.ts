import { isEnding } from '../../shared/domain/claims/claim.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { Launcher } from './launch.ts';
import { watchLaunch } from './watch-launch.ts';

/** Takes each claim from its launch slot to a running VM, falling back when Azure refuses. */
export function createHandler(services: Services): Handler {
  const { claims } = services;
  const launcher = new Launcher(services);
  return {
    async onEvent(event) {
      if (event.type !== 'claim.planned') return;
      const claim = await claims.get(event.data.claim);
      if (!claim || isEnding(claim)) return;
      if (claim.phase === 'planned') await launcher.begin(claim);
      else if (claim.phase === 'launching') await launcher.resume(claim);
      else await watchLaunch(services, claim);
    },
  };
}
