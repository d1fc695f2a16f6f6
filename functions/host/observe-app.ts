import type { InvocationContext } from '@azure/functions';
import type { MetricExport } from '../../shared/adapters/metrics/metric-export.ts';
import { withHostLog } from '../../shared/telemetry/host-log.ts';
import type { App } from './pipeline.ts';

type Invoke<Input, Output> = (input: Input, context: InvocationContext) => Output | Promise<Output>;

/** Ties each invocation's logs to it, and sends its metrics before it ends, since the instance may then be frozen. */
export function observeApp(app: App, metrics?: MetricExport): App {
  function observe<Input, Output>(handler: Invoke<Input, Output>): Invoke<Input, Output> {
    return (input, context) =>
      withHostLog(context, async () => {
        await metrics?.start();
        try {
          return await handler(input, context);
        } finally {
          await metrics?.flush();
        }
      });
  }

  return {
    serviceBusTopic: (name, options) => app.serviceBusTopic(name, { ...options, handler: observe(options.handler) }),
    timer: (name, options) => app.timer(name, { ...options, handler: observe(options.handler) }),
    http: (name, options) => app.http(name, { ...options, handler: observe(options.handler) }),
  };
}
