import { z } from 'zod';
import { HOUR } from '../base/time.ts';
import { Collection, type StateAccess } from './collection.ts';

const answerSchema = z.object({ probe: z.string(), function: z.string(), at: z.number() });

/** Which functions a probe has reached, grouped by probe. Its sender removes them, and a late one expires. */
export function probeAnswers(access: StateAccess): Collection<z.infer<typeof answerSchema>> {
  return new Collection(access, {
    container: 'state',
    kind: 'probe-answer',
    formatVersion: 1,
    schema: answerSchema,
    group: ({ probe }) => probe,
    expiresAt: ({ at }) => at + HOUR,
  });
}
