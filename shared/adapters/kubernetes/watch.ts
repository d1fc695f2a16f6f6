import { z } from 'zod';
import { SECOND } from '../../base/time.ts';
import type { KubeObject, WatchEvent } from '../../ports/kubernetes.ts';
import { statusSchema, toError } from './errors.ts';
import { type ApiConnection, type Call, readRefusal, toNetworkError } from './http.ts';

/** Checks the envelope and copies nothing: callers parse the fields that they use. */
export const kubeObjectSchema = z.custom<KubeObject>(
  (value) => typeof (value as Partial<KubeObject> | null)?.metadata?.name === 'string',
  'expected an object with metadata.name',
);

const lineSchema = z.discriminatedUnion('type', [
  z.object({ type: z.enum(['ADDED', 'MODIFIED', 'DELETED']), object: kubeObjectSchema }),
  z.object({ type: z.literal('BOOKMARK'), object: z.object({ metadata: z.object({ resourceVersion: z.string() }) }) }),
  z.object({ type: z.literal('ERROR'), object: statusSchema }),
]);

function toEvent(call: Call, text: string): WatchEvent {
  const line = lineSchema.parse(JSON.parse(text));
  if (line.type === 'BOOKMARK') return { type: 'BOOKMARK', resourceVersion: line.object.metadata.resourceVersion };
  if (line.type !== 'ERROR') return line;
  if (line.object.code === 410) return { type: 'EXPIRED' };
  throw toError(call.action, line.object.code ?? 500, line.object.message);
}

/** Unlike readline's iterator, it reads no further ahead than its consumer, and drops a line that was cut short. */
async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncIterable<string> {
  const decoder = new TextDecoder();
  let rest = '';
  for await (const chunk of chunks) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split('\n');
    rest = lines.pop() ?? '';
    yield* lines;
  }
}

export async function* streamWatch(
  connection: ApiConnection,
  target: { action: string; path: string; resourceVersion: string },
  signal: AbortSignal,
): AsyncIterable<WatchEvent> {
  const { action, path, resourceVersion } = target;
  const timeoutSeconds = String(Math.ceil(connection.timeouts.watchMs / SECOND));
  const query = { watch: 'true', allowWatchBookmarks: 'true', resourceVersion, timeoutSeconds };
  const call: Call = { action, method: 'GET', path, query };
  try {
    const response = await connection.stream(call, signal);
    if (response.statusCode >= 300) {
      const refusal = await readRefusal(call, response);
      if (refusal.code !== 410) throw refusal.error;
      yield { type: 'EXPIRED' };
      return;
    }
    for await (const line of linesOf(response.body)) {
      const event = toEvent(call, line);
      yield event;
      if (event.type === 'EXPIRED' || signal.aborted) return;
    }
  } catch (error) {
    if (!signal.aborted) throw toNetworkError(call, error);
  }
}
