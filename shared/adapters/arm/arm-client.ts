import { z } from 'zod';
import { LastingError, TransientError } from '../../base/errors.ts';
import { isPathSegment } from '../../base/resource-id.ts';
import { isAbsent, translateError } from './translate-error.ts';
import type { ArmRequest, ArmResponse, ArmTransport } from './transport.ts';

const pageSchema = z.object({ value: z.array(z.unknown()), nextLink: z.string().nullish() });
const MAX_PAGES = 1000;

/** Joins names to a path. They may be a user's text, so one that would lead elsewhere is refused. */
export function pathOf(base: string, ...names: string[]): string {
  const bad = names.find((name) => !isPathSegment(name));
  if (bad === undefined) return [base, ...names].join('/');
  throw new LastingError('InvalidResourceName', `${JSON.stringify(bad)} is not a name that Azure allows`);
}

/** Requests with their errors translated, their pages joined and their answers validated. */
export class ArmClient {
  readonly #transport: ArmTransport;

  constructor(transport: ArmTransport) {
    this.#transport = transport;
  }

  async fetch<T>(request: ArmRequest, schema: z.ZodType<T>): Promise<T> {
    return parse(request, schema, accept(request, await this.#transport(request)));
  }

  /** Undefined when the resource is not there. */
  async find<T>(request: ArmRequest, schema: z.ZodType<T>): Promise<T | undefined> {
    const response = await this.#transport(request);
    return isAbsent(response) ? undefined : parse(request, schema, accept(request, response));
  }

  /** Starts a change or a deletion. A resource that is gone needs neither. */
  async change(request: ArmRequest): Promise<void> {
    await this.find(request, z.unknown());
  }

  async list<T>(request: ArmRequest, item: z.ZodType<T>): Promise<T[]> {
    return this.#readPages(request, item, await this.fetch(request, pageSchema));
  }

  /** Undefined when what holds the list is not there. */
  async findList<T>(request: ArmRequest, item: z.ZodType<T>): Promise<T[] | undefined> {
    const first = await this.find(request, pageSchema);
    return first && this.#readPages(request, item, first);
  }

  async #readPages<T>(request: ArmRequest, item: z.ZodType<T>, first: z.infer<typeof pageSchema>): Promise<T[]> {
    const pages = [first.value];
    for (let { nextLink } = first; nextLink; ) {
      if (pages.length === MAX_PAGES) throw new TransientError(`ARM gave over ${MAX_PAGES} pages of ${request.path}`);
      const page = await this.fetch({ ...request, nextLink }, pageSchema);
      pages.push(page.value);
      nextLink = page.nextLink;
    }
    return pages.flat().map((value) => parse(request, item, value));
  }
}

function accept(request: ArmRequest, response: ArmResponse): unknown {
  if (response.status >= 300) throw translateError(request, response);
  return response.body;
}

function parse<T>(request: ArmRequest, schema: z.ZodType<T>, body: unknown): T {
  const parsed = schema.safeParse(body);
  if (parsed.success) return parsed.data;
  const message = `ARM's answer for ${request.path} cannot be read: ${z.prettifyError(parsed.error)}`;
  // No JSON at all is an answer that was cut short or came from a gateway.
  throw body === undefined ? new TransientError(message) : new LastingError('UnexpectedArmAnswer', message);
}
