import { z } from 'zod';
import { Collection, type StateAccess } from './collection.ts';

/** Why a message was dead-lettered. The broker itself only says that its deliveries ran out. */
const failureSchema = z.object({
  function: z.string(),
  messageId: z.string(),
  code: z.string(),
  message: z.string(),
  at: z.number(),
  /** The claim that the message pointed at, which is parked while this record stands. */
  claim: z.string().optional(),
});
export type Failure = z.infer<typeof failureSchema>;

export function failureKey(functionName: string, messageId: string): string {
  return `${functionName}:${messageId}`;
}

/** Records have no expiry, like the dead letters that they explain. A replay or a discard removes them. */
export function failures(access: StateAccess): Collection<Failure> {
  return new Collection(access, {
    container: 'state',
    kind: 'failure',
    formatVersion: 1,
    schema: failureSchema,
    group: (failure) => failure.function,
  });
}
