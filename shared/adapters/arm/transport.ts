import type { CallName } from '../../ports/arm-permissions.ts';

/** One request, in the terms of ARM's REST API. */
export interface ArmRequest {
  call: CallName;
  /** A resource ID, or the path of a collection or action. Not URL-encoded. */
  path: string;
  query?: Readonly<Record<string, string>>;
  body?: object;
  /** Asks ARM not to touch a resource that already has the name. */
  createOnly?: boolean;
  /** Set for each page after the first. */
  nextLink?: string;
  /** A signed link to a blob, whose text is the answer's body. */
  blob?: string;
}

export interface ArmResponse {
  status: number;
  /** The `Retry-After` header. */
  retryAfter?: string;
  /** Parsed JSON, or undefined. */
  body: unknown;
}

/** Sends one request, once, and gives the answer whatever its status. It throws only when there is no answer. */
export type ArmTransport = (request: ArmRequest) => Promise<ArmResponse>;
