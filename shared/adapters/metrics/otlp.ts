import { unescape as decode } from 'node:querystring';
import type { ResourceMetrics } from '@opentelemetry/sdk-metrics';
import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { MINUTE } from '../../base/time.ts';
import type { OtlpSettings } from '../../options/types.ts';
import type { Secrets } from '../../ports/secrets.ts';
import { timeoutSignal } from '../azure-http.ts';
import type { MetricDestination } from './metric-export.ts';

const PROTOBUF = 'application/x-protobuf';
/** A new version of the secret is in use within this time. */
const HEADERS_CACHE = 5 * MINUTE;

/** Checked here because fetch's own complaint would repeat the value. */
const headersSchema = z.array(z.tuple([z.string().regex(/^[\w.-]+$/), z.string().regex(/^[ -~]+$/)])).min(1);

/** The secret is written as OTEL_EXPORTER_OTLP_HEADERS is, or with a header on each line. */
async function readOtlpHeaders(secrets: Secrets, name: string): Promise<Record<string, string>> {
  const text = await secrets.getSecret(name);
  if (text === undefined) throw new Error(`Key Vault has no secret ${name}`);
  const pairs = text
    .split(/[,\n]/)
    .filter((pair) => pair.trim())
    .map((pair) => pair.split(/=(.*)/s, 2).map((part) => decode(part.trim())));
  const headers = headersSchema.safeParse(pairs).data;
  if (!headers) throw new Error(`Secret ${name} must hold headers as name=value, with commas or line breaks between`);
  return Object.fromEntries(headers);
}

/** OTLP over HTTP. The SDK's own exporter retries for longer than an invocation may wait. */
export function otlpDestination(settings: OtlpSettings, secrets: Secrets, clock: Clock): MetricDestination {
  const { endpoint, headersSecret, temporality } = settings;
  const url = `${endpoint.replace(/(\/v1\/metrics)?\/*$/, '')}/v1/metrics`;
  let kept: { headers: Record<string, string>; until: number } | undefined;
  let last = { values: '', at: 0 };

  /** Running totals are there at every invocation, and collectors charge by the sample. */
  function isRepeat({ scopeMetrics }: ResourceMetrics): boolean {
    const all = scopeMetrics.flatMap(({ metrics }) => metrics);
    const values = JSON.stringify(
      all.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints.map(({ value }) => value)]),
    );
    if (values === last.values && clock.now() - last.at < MINUTE) return true;
    last = { values, at: clock.now() };
    return false;
  }

  async function secretHeaders(): Promise<Record<string, string>> {
    if (!headersSecret) return {};
    if (!kept || clock.now() >= kept.until) {
      kept = { headers: await readOtlpHeaders(secrets, headersSecret), until: clock.now() + HEADERS_CACHE };
    }
    return kept.headers;
  }

  return {
    name: new URL(url).host,
    temporality,
    async send(recorded) {
      if (temporality === 'cumulative' && isRepeat(recorded)) return;
      const { ProtobufMetricsSerializer: serializer } = await import('@opentelemetry/otlp-transformer');
      const response = await fetch(url, {
        method: 'POST',
        headers: { ...(await secretHeaders()), 'content-type': PROTOBUF },
        body: Buffer.from(serializer.serializeRequest(recorded) ?? []),
        // A redirect would take the headers to another host.
        redirect: 'manual',
        signal: timeoutSignal(),
      }).catch((error: Error) => {
        throw new Error(messageOf(error.cause ?? error));
      });
      // What the collector says is left out of errors, since it may repeat the headers.
      const body = new Uint8Array(await response.arrayBuffer());
      if (!response.ok) throw new Error(`it answered ${response.status}`);
      if (response.headers.get('content-type') !== PROTOBUF) return;
      const rejected = Number(serializer.deserializeResponse(body).partialSuccess?.rejectedDataPoints);
      if (rejected > 0) throw new Error(`it rejected ${rejected} data points`);
    },
  };
}
