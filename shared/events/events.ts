import { z } from 'zod';
import { cutPartSchema } from './cut-part.ts';

const nothing = z.object({});
const claimPointer = z.object({ claim: z.string().min(1) });

/** The data of each event type. Between functions it points at stored state and carries no authority. */
export const eventSchemas = {
  /** Forwarder: part of a snapshot or of a delta. */
  'cut.part': cutPartSchema,
  /** Forwarder, or a scheduled check: these Nodes came, went, or changed in a way that `sync-node` acts on. */
  'nodes.changed': z.object({ nodes: z.array(z.string().min(1)) }),
  /** Forwarder: a pool, a class or the Kubernetes version changed. */
  'config.changed': nothing,
  /** Forwarder: an Azure Service Operator agent pool was created, or its adopt annotation changed. */
  'agentpool.changed': z.object({ namespace: z.string().min(1), name: z.string().min(1) }),
  'images.changed': nothing,
  /** Something needs sizes and prices, and none are stored. */
  'catalogue.wanted': nothing,
  'launch.refused': claimPointer,
  /** Scheduled for when a mark on an offering expires. */
  'offerings.check': nothing,
  'offerings.changed': nothing,
  'plan.requested': nothing,
  /** Also `create-vm`'s own scheduled check. */
  'claim.planned': claimPointer,
  /** Some claim has begun to terminate, so its pods may need another node. */
  'claim.failed': nothing,
  /** Also `delete-vm`'s own scheduled check. */
  'claim.terminating': claimPointer,
  'cluster.changed': nothing,
  /** `joiner doctor`, to every function, which stores its answer under this id. */
  probe: z.object({ probe: z.string().regex(/^[a-z0-9]{1,64}$/) }),
} as const;

export type EventType = keyof typeof eventSchemas;
type EventData<T extends EventType> = z.infer<(typeof eventSchemas)[T]>;
export type JoinerEvent = { [T in EventType]: { type: T; data: EventData<T> } }[EventType];

interface PublishOptions {
  /** Held back until this time. */
  at?: number;
  /** Sends with the same type and key inside the topic's duplicate detection window become one message. */
  key?: string;
}

export type OutgoingEvent = JoinerEvent & PublishOptions;
