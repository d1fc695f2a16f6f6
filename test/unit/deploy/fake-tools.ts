import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { onTestFinished } from 'vitest';

/**
 * `flags` lists what the command takes: `name` must be given, `name?` may be, `name!` has no value, `name*` repeats.
 * Without it, any flag is taken.
 */
export interface FakeCommand {
  flags?: string;
  operands?: number;
  /** An object is printed as JSON. What it throws goes to stderr, with exit code 1. */
  run(flags, operands: string[], fullPath: (path: string) => string): unknown;
}

/** Hands its arguments to the test's own process, which starts far faster than another Node would. */
const script = (port: number) => `#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/${port}
printf '%s\\0' "$(($# + 2))" "$PWD" "\${0##*/}" "$@" >&3
read -r code <&3
IFS= read -r -d '' text <&3
if [ "$code" = 0 ]; then printf %s "$text"; else printf %s "$text" >&2; fi
exit "$code"
`;

function parse({ flags, operands = 0 }: FakeCommand, args: string[]) {
  if (flags === undefined) {
    const valued = args.filter((arg, index) => arg.startsWith('--') && args[index + 1]?.startsWith('--') === false);
    return parseArgs({
      args,
      strict: false,
      options: Object.fromEntries(valued.map((arg) => [arg.slice(2), { type: 'string' }])),
    });
  }
  const specs = flags.split(' ').filter(Boolean);
  const options = specs.map((spec) => [
    spec.replace(/[?!*]$/, ''),
    { type: spec.endsWith('!') ? 'boolean' : 'string', multiple: spec.endsWith('*') },
  ]);
  const parsed = parseArgs({ args, options: Object.fromEntries(options), allowPositionals: true });
  const missing = specs.filter((spec) => /\w$/.test(spec) && !parsed.values[spec]);
  if (missing.length > 0) throw new Error(`the following arguments are required: ${missing}`);
  if (parsed.positionals.length !== operands) throw new Error(`unexpected arguments: ${parsed.positionals}`);
  return parsed;
}

/** JMESPath, as far as `a.b` and `[].a."b.c"`. */
function query(result, { query: path, output }): string {
  const keys = path.match(/(?<=")[^".][^"]*(?=")|\w+/g);
  const read = (item) => keys.reduce((at, key) => at?.[key], item);
  const found = path.startsWith('[].') ? result.flatMap((item) => read(item) ?? []) : read(result);
  return `${output === 'tsv' ? [found].flat().join('\n') : JSON.stringify(found)}\n`;
}

/** Executables that know only `commands`, whose keys are such as `az account show`. They last for one test. */
export async function fakeTools(commands: Record<string, FakeCommand>) {
  const calls: { name: string; flags; operands: string[]; words: string[]; line: string }[] = [];
  const failures = new Map<string, { message: string; times: number }>();

  async function answer(words: string[], cwd: string): Promise<string> {
    const name = Object.keys(commands).find((key) => `${words.join(' ')} `.startsWith(`${key} `));
    if (!name) throw new Error(`unknown command: ${words.join(' ')}`);
    const { values, positionals } = parse(commands[name], words.slice(name.split(' ').length));
    calls.push({ name, flags: values, operands: positionals, words, line: words.join(' ') });
    const failure = failures.get(name);
    if (failure && failure.times-- > 0) throw new Error(failure.message);
    const result = await commands[name].run(values, positionals, (path) => resolve(cwd, path));
    if (values.query) return query(result, values);
    return typeof result === 'string' ? result : (JSON.stringify(result) ?? '');
  }

  const server = createServer((socket) => {
    let received = '';
    socket.setEncoding('utf8').on('data', async (chunk) => {
      received += chunk;
      const [count, cwd, ...words] = received.split('\0').slice(0, -1);
      if (words.length + 1 !== Number(count)) return;
      socket.end(
        await answer(words, cwd).then(
          (text) => `0\n${text}`,
          (error) => `1\nERROR: ${error.message}`,
        ),
      );
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const folder = mkdtempSync(join(tmpdir(), 'joiner-tools-'));
  for (const tool of new Set(Object.keys(commands).map((key) => key.split(' ')[0]))) {
    writeFileSync(join(folder, tool), script((server.address() as AddressInfo).port), { mode: 0o755 });
  }
  onTestFinished(() => {
    server.close();
    rmSync(folder, { recursive: true });
  });
  return {
    folder,
    /** Answers as the executables do, but with no process, which is most of a call's cost. */
    start: (words: readonly string[]) =>
      answer([...words], process.cwd()).then(
        (stdout) => ({ code: 0, stdout, stderr: '' }),
        (error) => ({ code: 1, stdout: '', stderr: `ERROR: ${error.message}` }),
      ),
    calls,
    names: () => calls.map(({ name }) => name),
    fail: (name: string, message: string, times = 1) => failures.set(name, { message, times }),
  };
}
