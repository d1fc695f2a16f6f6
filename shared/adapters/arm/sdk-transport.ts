import type { TokenCredential } from '@azure/core-auth';
import {
  type AzureClientOptions,
  checkNextLink,
  createJsonGetter,
  lazily,
  timeoutSignal,
  toAnswer,
  unanswered,
  withoutRetries,
} from '../azure-http.ts';
import {
  AKS_CALLS,
  type CallOptions,
  COMPUTE_CALLS,
  NETWORK_CALLS,
  type PathNames,
  type SdkCalls,
} from './sdk-calls.ts';
import type { ArmRequest, ArmResponse, ArmTransport } from './transport.ts';

const ARM_ENDPOINT = 'https://management.azure.com';
const ARM_SCOPE = `${ARM_ENDPOINT}/.default`;

type Sdk = (request: ArmRequest) => Promise<ArmResponse> | undefined;

/** The subscription and the names in a path, without the words that say what each names. */
function namesIn(path: string): [string, ...PathNames] {
  const segments = path.split('/');
  const names = segments.filter(
    (_, index) => index > 0 && index % 2 === 0 && segments[index - 1]?.toLowerCase() !== 'providers',
  );
  return names as [string, ...PathNames];
}

/**
 * Ends an SDK call at its first answer. Left alone, the SDK would poll an async operation, and would turn the answer
 * into models that lose what this version does not know.
 */
async function firstAnswer(
  send: (options: CallOptions) => PromiseLike<unknown>,
  abortSignal: AbortSignal,
): Promise<ArmResponse> {
  let answer: ArmResponse | undefined;
  let failure: unknown;
  try {
    await send({
      abortSignal,
      onResponse(response) {
        answer = toAnswer(response);
        throw new Error('Answered');
      },
    });
  } catch (error) {
    failure = error;
  }
  if (answer) return answer;
  throw unanswered('ARM', failure);
}

/** ARM through its SDKs, each of which is loaded when it is first needed. */
export function createSdkTransport(credential: TokenCredential, clientOptions?: AzureClientOptions): ArmTransport {
  const options = withoutRetries(clientOptions);
  const endpoint = options.endpoint ?? ARM_ENDPOINT;

  function sdk<Client>(calls: SdkCalls<Client>, connect: (subscriptionId: string) => Promise<Client>): Sdk {
    const clients = new Map<string, Promise<Client>>();
    return (request) => {
      const call = calls[request.call];
      if (!call) return undefined;
      const [subscriptionId, ...names] = namesIn(request.path);
      const connecting = clients.get(subscriptionId) ?? connect(subscriptionId);
      clients.set(subscriptionId, connecting);
      return connecting.then((client) =>
        firstAnswer((extra) => call(client, names, extra, request), timeoutSignal(options)),
      );
    };
  }

  const compute = sdk(COMPUTE_CALLS, async (subscriptionId) => {
    const { ComputeManagementClient } = await import('@azure/arm-compute');
    return new ComputeManagementClient(credential, subscriptionId, options);
  });
  const network = sdk(NETWORK_CALLS, async (subscriptionId) => {
    const { NetworkManagementClient } = await import('@azure/arm-network');
    // Unlike the others, this SDK would take its token's scope from the endpoint.
    return new NetworkManagementClient(credential, subscriptionId, { ...options, credentialScopes: ARM_SCOPE });
  });
  const aks = sdk(AKS_CALLS, async (subscriptionId) => {
    const { ContainerServiceClient } = await import('@azure/arm-containerservice');
    return new ContainerServiceClient(credential, subscriptionId, options);
  });

  const getter = lazily(() => createJsonGetter(options, { credential, scopes: ARM_SCOPE }));
  async function get(url: string): Promise<ArmResponse> {
    return (await getter())(url).catch((error) => Promise.reject(unanswered('ARM', error)));
  }

  return async (request) => {
    if (request.blob) {
      const core = await import('@azure/core-rest-pipeline');
      const blob = core.createPipelineRequest({ url: request.blob, abortSignal: timeoutSignal(options) });
      const answer = await core.createPipelineFromOptions(options).sendRequest(core.createDefaultHttpClient(), blob);
      if (answer.status === 404) return { status: 404, body: { code: 'BlobNotFound' } };
      return { status: answer.status, body: answer.bodyAsText };
    }
    if (request.nextLink) return get(checkNextLink(request.nextLink, endpoint));
    // The few reads that these SDKs do not cover give their own API version.
    const plain = (): Promise<ArmResponse> =>
      get(`${endpoint}${encodeURI(request.path)}?${new URLSearchParams(request.query)}`);
    return compute(request) ?? network(request) ?? aks(request) ?? plain();
  };
}
