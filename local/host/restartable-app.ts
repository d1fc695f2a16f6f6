import type { App } from '../../functions/host/pipeline.ts';

type Invoke = (...args: never[]) => unknown;

/** An app on which a function may be registered again. Its trigger stays, and calls the newer handler from then on. */
export function restartableApp(host: App): App {
  const handlers = new Map<string, Invoke>();
  const through =
    <Options extends { handler: Invoke }>(register: (name: string, options: Options) => void) =>
    (name: string, options: Options): void => {
      if (!handlers.has(name)) register(name, { ...options, handler: (...args) => handlers.get(name)?.(...args) });
      handlers.set(name, options.handler);
    };
  return {
    serviceBusTopic: through(host.serviceBusTopic.bind(host)),
    timer: through(host.timer.bind(host)),
    http: through(host.http.bind(host)),
  };
}
