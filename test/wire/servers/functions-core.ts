import Module from 'node:module';

/** A value as it crosses between the host and its worker. */
export type TypedData = { string: string } | { json: string } | { int: number } | { http: object };

export interface Binding {
  name: string;
  type: string;
  direction: 'in' | 'out';
  [setting: string]: unknown;
}

export interface RegisteredFunction {
  name: string;
  trigger: Binding;
  /** Through the library's own converters. It rejects when the handler throws. */
  invoke(data: TypedData, triggerMetadata?: Record<string, TypedData>): Promise<{ returnValue?: unknown }>;
}

interface ProgrammingModel {
  getInvocationModel(context: object): {
    getArguments(): Promise<{ context: unknown; inputs: unknown[] }>;
    invokeFunction(context: unknown, inputs: unknown[], handler: unknown): Promise<unknown>;
    getResponse(context: unknown, result: unknown): Promise<{ returnValue?: unknown }>;
  };
}

export type HostLog = (level: string, message: string) => void;

const CORE_MODULE = '@azure/functions-core';

// The library keeps the module that it first got, and names its model once, so both last as long as the process.
let model: ProgrammingModel | undefined;
let collector: { functions: RegisteredFunction[]; log: HostLog } | undefined;
let invocations = 0;

function registerFunction(metadata: { name: string; bindings: Record<string, Binding> }, handler: unknown): void {
  const trigger = Object.values(metadata.bindings).find(({ type }) => type.endsWith('Trigger'));
  if (!collector || !model || !trigger) throw new Error(`Function ${metadata.name} cannot be registered now`);
  const [library, { functions, log }] = [model, collector];
  if (functions.some(({ name }) => name === metadata.name)) throw new Error(`Two functions are named ${metadata.name}`);
  functions.push({
    name: metadata.name,
    trigger,
    async invoke(data, triggerMetadata = {}) {
      const invocation = library.getInvocationModel({
        invocationId: `invocation-${++invocations}`,
        metadata,
        request: { inputData: [{ name: trigger.name, data }], triggerMetadata },
        log: (level: string, _category: string, message: string) => log(level, message),
      });
      const { context, inputs } = await invocation.getArguments();
      return invocation.getResponse(context, await invocation.invokeFunction(context, inputs, handler));
    },
  });
}

const core = {
  registerFunction,
  setProgrammingModel(given: ProgrammingModel): void {
    model = given;
  },
  registerHook(name: string): never {
    throw new Error(`This host does not run ${name} hooks`);
  },
  log: (level: string, _category: string, message: string): void => collector?.log(level, message),
};

/**
 * Supplies `@azure/functions-core` while `load` runs, the way the real worker does, and gives what was registered.
 * `load` imports a bundle's `main.js`, or calls its `registerFunctions`.
 */
export async function collectFunctions(load: () => unknown, log: HostLog = () => {}): Promise<RegisteredFunction[]> {
  const { require: original } = Module.prototype;
  const functions: RegisteredFunction[] = [];
  collector = { functions, log };
  Module.prototype.require = new Proxy(original, {
    apply: (target, self, args) => (args[0] === CORE_MODULE ? core : Reflect.apply(target, self, args)),
  });
  try {
    await load();
    return functions;
  } finally {
    Module.prototype.require = original;
    collector = undefined;
  }
}
