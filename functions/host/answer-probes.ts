import { messageOf } from '../../shared/base/errors.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { probeAnswers } from '../../shared/state/probe-answers.ts';

/** Lets a function answer the probe of `joiner doctor`, in every mode and whatever its own work is. */
export function answeringProbes(name: string, handler: Handler, services: Services): Handler {
  return {
    async onEvent(event, delivery) {
      if (event.type !== 'probe') return handler.onEvent?.(event, delivery);
      const { probe } = event.data;
      // The sender repeats a probe and reports the silence, so it must not become a dead letter as well.
      await probeAnswers(services)
        .put(`${probe}:${name}`, { probe, function: name, at: services.clock.now() })
        .catch((error: unknown) => services.log.warn(`Could not answer a probe: ${messageOf(error)}`));
    },
  };
}
