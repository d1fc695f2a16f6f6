import { Agent, type Dispatcher, request } from 'undici';
import { systemClock } from '../../base/clock.ts';
import { LastingError, messageOf, TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';
import { type Status, statusSchema, toError } from './errors.ts';

export interface ClusterAccess {
  server: string;
  /** PEM, as are `cert` and `key`. */
  ca?: string;
  token?: string;
  /** Hears that the server did not accept `token`, so that the next call can bring a fresh one. */
  onRejected?(): void;
  cert?: string;
  key?: string;
  /** A kubeconfig's `tls-server-name`. */
  serverName?: string;
  /** A kubeconfig's `insecure-skip-tls-verify`. */
  skipTlsVerify?: boolean;
}

export interface Timeouts {
  /** For a whole call that is not a watch. */
  requestMs: number;
  /** The server is asked to end a watch after this long. One that is silent for `requestMs` more is dead. */
  watchMs: number;
}

export interface Call {
  /** Such as `list pods`, for messages. */
  action: string;
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  body?: object;
}

export interface RefusedCall {
  ok: false;
  code: number;
  status: Status;
  error: Error;
}
export type Answer = { ok: true; body: unknown; date: string } | RefusedCall;

const FLOW_CONTROL_TRIES = 3;
const LONGEST_IN_CALL_WAIT_SECONDS = 2;

function retryAfterOf(response: Dispatcher.ResponseData): number | undefined {
  return Number(response.headers['retry-after']) || undefined;
}

function statusOf(text: string): Status {
  try {
    return statusSchema.parse(JSON.parse(text));
  } catch {
    // Flow control, unknown paths and proxies answer in plain text.
    return { message: text.trim().slice(0, 300) };
  }
}

export async function readRefusal(call: Call, response: Dispatcher.ResponseData): Promise<RefusedCall> {
  const code = response.statusCode;
  const status = statusOf(await response.body.text());
  return { ok: false, code, status, error: toError(call.action, code, status.message, retryAfterOf(response)) };
}

export function toNetworkError(call: Call, cause: unknown): Error {
  if (cause instanceof TransientError || cause instanceof LastingError) return cause;
  // A parser's message quotes the body, which may be a Secret.
  const detail = cause instanceof SyntaxError ? 'the answer is not JSON' : messageOf(cause);
  return new TransientError(`Kubernetes could not ${call.action}: ${detail}`);
}

/** Raw JSON over kept-alive connections. Access is asked for at each call, so that credentials can rotate. */
export class ApiConnection {
  private agent: { tls: string; dispatcher: Agent } | undefined;

  constructor(
    private readonly access: () => Promise<ClusterAccess>,
    readonly timeouts: Timeouts,
  ) {}

  async send(call: Call): Promise<Answer> {
    const access = await this.access();
    try {
      for (let tries = 1; ; tries++) {
        const response = await this.request(access, call, AbortSignal.timeout(this.timeouts.requestMs));
        if (response.statusCode < 300)
          return { ok: true, body: await response.body.json(), date: String(response.headers.date) };
        const refusal = await readRefusal(call, response);
        // Flow control refuses before anything is done, so even a create is safe to repeat.
        const wait = refusal.code === 429 ? retryAfterOf(response) : undefined;
        if (!wait || wait > LONGEST_IN_CALL_WAIT_SECONDS || tries === FLOW_CONTROL_TRIES) return refusal;
        await systemClock.sleep(wait * SECOND);
      }
    } catch (error) {
      throw toNetworkError(call, error);
    }
  }

  async stream(call: Call, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    return this.request(await this.access(), call, signal);
  }

  private async request(access: ClusterAccess, call: Call, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(call.query ?? {})) if (value) query.set(name, value);
    const contentType = call.method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const response = await request(
      `${access.server.replace(/\/$/, '')}${call.path}${query.size > 0 ? `?${query}` : ''}`,
      {
        method: call.method,
        headers: {
          accept: 'application/json',
          'user-agent': 'joiner',
          ...(call.body && { 'content-type': contentType }),
          ...(access.token && { authorization: `Bearer ${access.token}` }),
        },
        body: call.body && JSON.stringify(call.body),
        dispatcher: this.dispatcherFor(access),
        headersTimeout: this.timeouts.requestMs,
        bodyTimeout: this.timeouts.watchMs + this.timeouts.requestMs,
        signal,
      },
    );
    if (response.statusCode === 401) access.onRejected?.();
    return response;
  }

  private dispatcherFor({ ca, cert, key, serverName, skipTlsVerify }: ClusterAccess): Agent {
    const tls = [ca, cert, key, serverName, skipTlsVerify].join('|');
    if (this.agent?.tls !== tls) {
      void this.agent?.dispatcher.close();
      const connect = { ca, cert, key, servername: serverName, rejectUnauthorized: !skipTlsVerify };
      // Azure's load balancers silently drop a connection that idles for four minutes.
      this.agent = { tls, dispatcher: new Agent({ connect, keepAliveTimeout: 60 * SECOND }) };
    }
    return this.agent.dispatcher;
  }
}
