import { z } from 'zod';
import type { HttpAnswer } from '../../shared/adapters/azure-http.ts';
import type { Clock } from '../../shared/base/clock.ts';

/** A request as ARM sees it, whether it came in memory or over the wire. */
export interface HttpRequest {
  method: string;
  path: string;
  query: Readonly<Record<string, string>>;
  ifNoneMatch?: string;
  /** The header with a token of another tenant. */
  auxiliaryToken?: string;
  body?: unknown;
  /** Where links to next pages lead. */
  origin: string;
}

/** What every part of the simulated Azure shares. */
export interface Cloud {
  clock: Clock;
  location: string;
  /** The ID of the node resource group. */
  nodeGroup: string;
  /** An image, subnet or security group that a request names exists, though nobody added it. */
  assumeResources: boolean;
  /** Runs an async operation's last step, unless the simulation has stopped by then. */
  after(ms: number, step: () => void): void;
}

/** Thrown inside the model, and sent as ARM's error body. Not an Error, since a stack for each 429 costs too much. */
export class ArmFault {
  readonly response: HttpAnswer;

  constructor(status: number, code: string, message: string, retryAfterSeconds?: number) {
    this.response = { status, retryAfter: retryAfterSeconds?.toString(), body: { error: { code, message } } };
  }
}

export function notFound(id: string): ArmFault {
  return new ArmFault(404, 'ResourceNotFound', `The Resource '${id}' was not found.`);
}

export function invalid(message: string, code = 'InvalidParameter'): ArmFault {
  return new ArmFault(400, code, message);
}

export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const parsed = schema.safeParse(body);
  if (parsed.success) return parsed.data;
  throw invalid(z.prettifyError(parsed.error), 'InvalidRequestContent');
}

export const reference = z.strictObject({ id: z.string() });

export function checkTags(tags: unknown): Record<string, string> {
  const entries = Object.entries(tags ?? {});
  if (entries.length > 50) throw invalid('Too many tags on the resource. The maximum is 50.', 'TooManyTags');
  for (const [name, value] of entries) {
    if (name.length > 512) throw invalid('Tag name too large. The maximum is 512.', 'InvalidTagNameLength');
    if (/[<>%&\\?/]/.test(name))
      throw invalid(`The tag name '${name}' has reserved characters.`, 'InvalidTagNameCharacters');
    if (typeof value !== 'string' || value.length > 256) {
      throw invalid(`The value of tag '${name}' is not text of up to 256 characters.`, 'InvalidTagValueLength');
    }
  }
  if (new Set(entries.map(([name]) => name.toLowerCase())).size < entries.length) {
    throw invalid('Tag names are not unique, ignoring case.', 'DuplicateTagKey');
  }
  return Object.fromEntries(entries);
}

export function checkLocation(cloud: Cloud, location: string): void {
  if (location !== cloud.location)
    throw invalid(`The location '${location}' is not available.`, 'LocationNotAvailableForResourceType');
}

/** Resources by ID, in any letter case. */
export class Resources<T extends { id: string }> {
  readonly #byId = new Map<string, T>();

  find(id: string | undefined): T | undefined {
    return id === undefined ? undefined : this.#byId.get(id.toLowerCase());
  }

  get(id: string): T {
    const found = this.find(id);
    if (!found) throw notFound(id);
    return found;
  }

  add(resource: T): T {
    this.#byId.set(resource.id.toLowerCase(), resource);
    return resource;
  }

  delete(id: string): void {
    this.#byId.delete(id.toLowerCase());
  }

  /** All, or those of one collection's path. */
  list(path?: string): T[] {
    const prefix = path ? `${path.toLowerCase()}/` : '';
    return [...this.#byId].filter(([id]) => id.startsWith(prefix)).map(([, resource]) => resource);
  }
}
