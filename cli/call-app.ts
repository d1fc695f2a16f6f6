import type { TokenCredential } from '@azure/core-auth';
import {
  bearerTokenAuthenticationPolicy,
  createDefaultHttpClient,
  createHttpHeaders,
  createPipelineFromOptions,
  createPipelineRequest,
  type PipelineRequestOptions,
} from '@azure/core-rest-pipeline';
import { z } from 'zod';
import {
  type AzureClientOptions,
  type HttpAnswer,
  toAnswer,
  unanswered,
  withoutRetries,
} from '../shared/adapters/azure-http.ts';
import { LastingError } from '../shared/base/errors.ts';
import { isResourceOfType } from '../shared/base/resource-id.ts';
import { SECOND } from '../shared/base/time.ts';
import { HEALTH_FUNCTION, HEALTH_ROUTE } from '../shared/telemetry/health.ts';

const ARM = 'https://management.azure.com';
const API_VERSION = '2023-12-01';
const ARM_TIMEOUT = 60 * SECOND;
/** As long as the host gives an HTTP function. */
const APP_TIMEOUT = 230 * SECOND;

const siteSchema = z.object({ properties: z.object({ defaultHostName: z.string().regex(/^[\w.-]+(:\d+)?$/) }) });
const keysSchema = z.object({ default: z.string().min(1) });
/** The REST specification wraps the keys in `properties`, and the service has been seen not to. */
const keyListSchema = z.union([keysSchema, z.object({ properties: keysSchema }).transform((list) => list.properties)]);
const armErrorSchema = z.object({ error: z.object({ message: z.string() }) });

interface Access {
  credential: TokenCredential;
  /** The function app's ARM ID: what `joiner deploy` recorded, or the setting FUNCTION_APP_ID. */
  functionAppId?: string;
  /** For ARM and the function app, when they are not in public Azure. */
  clientOptions?: AzureClientOptions;
}

async function send(
  access: Access,
  service: 'ARM' | 'The function app',
  request: PipelineRequestOptions,
): Promise<HttpAnswer> {
  const { credential, clientOptions } = access;
  // A redirect would carry the key to another host.
  const pipeline = createPipelineFromOptions({ ...withoutRetries(clientOptions), redirectOptions: { maxRetries: 0 } });
  if (service === 'ARM') pipeline.addPolicy(bearerTokenAuthenticationPolicy({ credential, scopes: `${ARM}/.default` }));
  const abortSignal = AbortSignal.timeout(service === 'ARM' ? ARM_TIMEOUT : APP_TIMEOUT);
  try {
    const client = clientOptions?.httpClient ?? createDefaultHttpClient();
    return toAnswer(await pipeline.sendRequest(client, createPipelineRequest({ ...request, abortSignal })));
  } catch (error) {
    throw error instanceof LastingError ? error : unanswered(service, error);
  }
}

/** No error quotes a successful answer, which may hold the key. */
async function askArm<T>(access: Access, method: 'GET' | 'POST', path: string, schema: z.ZodType<T>): Promise<T> {
  const url = `${access.clientOptions?.endpoint ?? ARM}${encodeURI(path)}?api-version=${API_VERSION}`;
  const { status, body } = await send(access, 'ARM', { method, url });
  const answer = status === 200 ? schema.safeParse(body).data : undefined;
  if (answer) return answer;
  const said = armErrorSchema.safeParse(body).data?.error.message ?? 'not what was expected';
  throw new LastingError('ArmRefused', `ARM answered ${status} to ${method} ${path}: ${said}`);
}

/** Calls the health route, with a key that the operator's credential fetches and only this call sees. */
export async function callApp(access: Access, query: Record<string, string>): Promise<HttpAnswer> {
  const id = access.functionAppId;
  if (!id || !isResourceOfType(id, 'Microsoft.Web/sites')) {
    throw new LastingError(
      'NoFunctionApp',
      "The settings name no function app. Use the file that joiner deploy wrote, or set FUNCTION_APP_ID to the app's ARM ID",
    );
  }
  const { properties } = await askArm(access, 'GET', id, siteSchema);
  const keys = await askArm(access, 'POST', `${id}/functions/${HEALTH_FUNCTION}/listKeys`, keyListSchema);
  const url = `https://${properties.defaultHostName}/api/${HEALTH_ROUTE}?${new URLSearchParams(query)}`;
  const headers = createHttpHeaders({ 'x-functions-key': keys.default });
  return send(access, 'The function app', { url, headers });
}
