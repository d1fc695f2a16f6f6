type Method = (...args: unknown[]) => unknown;

export interface Call {
  method: string;
  args: unknown[];
  /** Makes the real call. */
  proceed(): Promise<unknown>;
}

/** Methods that return a stream. The interception applies to opening it. */
const STREAMS = new Set(['listPages', 'watch']);

/** The same port, with `around` in charge of every call. */
export function intercept<T extends object>(port: T, around: (call: Call) => Promise<unknown>): T {
  const wrap = (method: string, original: Method): Method => {
    const call = (args: unknown[]): Promise<unknown> =>
      around({ method, args, proceed: async () => original.apply(port, args) });
    if (!STREAMS.has(method)) return (...args) => call(args);
    return async function* (...args) {
      yield* (await call(args)) as AsyncIterable<unknown>;
    };
  };
  const wrapped = new Map<string | symbol, unknown>();
  return new Proxy(port, {
    get(target, name) {
      const member = Reflect.get(target, name);
      if (typeof member !== 'function') return member;
      if (!wrapped.has(name)) wrapped.set(name, wrap(String(name), member as Method));
      return wrapped.get(name);
    },
  });
}
