import type { ComputeManagementClient } from '@azure/arm-compute';
import type { ContainerServiceClient } from '@azure/arm-containerservice';
import type { NetworkManagementClient } from '@azure/arm-network';
import type { TokenCredential } from '@azure/core-auth';
import type { PipelinePolicy } from '@azure/core-rest-pipeline';
import { z } from 'zod';
import { LastingError, TransientError } from '../../base/errors.ts';
import { remembered } from '../../base/memo.ts';
import { isPathSegment } from '../../base/resource-id.ts';
import {
  type AzureClientOptions,
  checkNextLink,
  createGetter,
  lazily,
  loadPipeline,
  timeoutSignal,
  toAnswer,
  withoutRetries,
} from '../azure-http.ts';
import { parse } from './answers.ts';
import { ArmRejection, isAbsent, translateError } from './translate-error.ts';

const ARM_ENDPOINT = 'https://management.azure.com';
export const ARM_SCOPE = `${ARM_ENDPOINT}/.default`;
const MAX_PAGES = 1000;

const loadCompute = lazily(() => import('@azure/arm-compute'));
const loadNetwork = lazily(() => import('@azure/arm-network'));
const loadAks = lazily(() => import('@azure/arm-containerservice'));

/** Each SDK is otherwise loaded at its first call, which a virtual clock would not wait for. */
export async function loadArmSdks(): Promise<void> {
  await Promise.all([loadPipeline(), loadCompute(), loadNetwork(), loadAks()]);
}

export interface ArmAccess {
  credential: TokenCredential;
  clientOptions?: AzureClientOptions;
}

const pageSchema = z.object({ value: z.array(z.unknown()), nextLink: z.string().nullish() });

/** The SDKs' clients. Pass each of their calls to `read`, `find` or `readAll`, which translate its errors. */
export class ArmClient {
  readonly #credential: TokenCredential;
  readonly #endpoint: string;
  readonly #options: AzureClientOptions & {
    additionalPolicies: { policy: PipelinePolicy; position: 'perCall' | 'perRetry' }[];
  };
  readonly #compute = new Map<string, Promise<ComputeManagementClient>>();
  readonly #network = new Map<string, Promise<NetworkManagementClient>>();
  readonly subscriptionId: string;

  constructor({ credential, clientOptions }: ArmAccess, subscriptionId: string) {
    this.subscriptionId = subscriptionId;
    this.#credential = credential;
    this.#endpoint = clientOptions?.endpoint ?? ARM_ENDPOINT;
    // A policy reaches the later pages of a list too, which a call's own options do not.
    const bound: PipelinePolicy = {
      name: 'bound',
      sendRequest: (request, next) => {
        checkNextLink(request.url, this.#endpoint);
        request.abortSignal = timeoutSignal(clientOptions);
        return next(request);
      },
    };
    this.#options = {
      ...withoutRetries(clientOptions),
      additionalPolicies: [
        { policy: bound, position: 'perCall' },
        { policy: ON_ANSWER, position: 'perRetry' },
      ],
    };
  }

  compute(subscriptionId = this.subscriptionId): Promise<ComputeManagementClient> {
    return remembered(this.#compute, subscriptionId, async () => {
      const { ComputeManagementClient } = await loadCompute();
      return new ComputeManagementClient(this.#credential, subscriptionId, this.#options);
    });
  }

  network(subscriptionId = this.subscriptionId): Promise<NetworkManagementClient> {
    return remembered(this.#network, subscriptionId, async () => {
      const { NetworkManagementClient } = await loadNetwork();
      // Unlike the others, this SDK would take its token's scope from the endpoint.
      const options = { ...this.#options, credentialScopes: ARM_SCOPE };
      return new NetworkManagementClient(this.#credential, subscriptionId, options);
    });
  }

  readonly aks = lazily(async (): Promise<ContainerServiceClient> => {
    const { ContainerServiceClient } = await loadAks();
    return new ContainerServiceClient(this.#credential, this.subscriptionId, this.#options);
  });

  readonly #getter = lazily(async () => {
    const { bearerTokenAuthenticationPolicy } = await loadPipeline();
    const signIn = bearerTokenAuthenticationPolicy({ credential: this.#credential, scopes: ARM_SCOPE });
    return createGetter(this.#options, [signIn, ON_ANSWER]);
  });

  /** A list as the REST API gives it, where these SDKs have no call for it or their model loses a field. */
  async listRest<T>(path: string, query: Record<string, string>, item: z.ZodType<T>): Promise<T[]> {
    const [get, endpoint] = [await this.#getter(), this.#endpoint];
    const checkedPath = path.split('/').slice(1).map(checkedName).map(encodeURIComponent).join('/');
    async function* byPage(): AsyncGenerator<T[]> {
      let link: string | null | undefined = `${endpoint}/${checkedPath}?${new URLSearchParams(query)}`;
      while (link) {
        const page: z.infer<typeof pageSchema> = parse(
          pageSchema,
          toAnswer(await get(checkNextLink(link, endpoint))).body,
        );
        yield page.value.map((value) => parse(item, value));
        link = page.nextLink;
      }
    }
    return readAll({ byPage });
  }
}

const ON_ANSWER: PipelinePolicy = {
  name: 'onAnswer',
  async sendRequest(request, next) {
    const response = await next(request);
    const answer = toAnswer(response);
    // The Network SDK would take an answer that is no JSON for an empty list.
    const isEmpty = request.method === 'GET' && answer.body === undefined;
    // The SDKs' own errors lose a refusal's details, and hold the request with its custom data.
    if (response.status >= 300 || isEmpty) throw new ArmRejection(request, answer);
    // Without these a poller reads the resource, not its operation, which would need a right on the subscription.
    response.headers.delete('azure-asyncoperation');
    response.headers.delete('location');
    return response;
  },
};

/** A name may be a user's text, so one that would lead to another resource is refused. */
export function checkedName(name: string): string {
  if (isPathSegment(name)) return name;
  throw new LastingError('InvalidResourceName', `${JSON.stringify(name)} is not a name that Azure allows`);
}

export function read<T>(call: Promise<T>): Promise<T> {
  return call.catch((error: unknown) => Promise.reject(translateError(error)));
}

/** Undefined when the resource is not there, which also needs no change or deletion. */
export function find<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => (isAbsent(error) ? undefined : Promise.reject(translateError(error))));
}

interface Pages<T> {
  byPage(): AsyncIterable<T[]>;
}

async function join<T>(list: Pages<T>): Promise<T[]> {
  const pages: T[][] = [];
  for await (const page of list.byPage()) {
    if (pages.push(page) > MAX_PAGES) throw new TransientError(`ARM gave over ${MAX_PAGES} pages of one list`);
  }
  return pages.flat();
}

export function readAll<T>(list: Pages<T>): Promise<T[]> {
  return read(join(list));
}

/** Undefined when what holds the list is not there. */
export function findAll<T>(list: Pages<T>): Promise<T[] | undefined> {
  return find(join(list));
}
