import { type ExecFileException, execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import semver from 'semver';
import type { z } from 'zod';
import type { Clock } from '../../shared/base/clock.ts';
import { LastingError, messageOf } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { Context } from '../context.ts';
import { printable } from '../output.ts';
import { quote } from '../quote.ts';

const INSTALL_PAGES = {
  az: 'https://aka.ms/installazurecli',
  helm: 'https://helm.sh/docs/intro/install/',
  kubectl: 'https://kubernetes.io/docs/tasks/tools/',
};
export type Tool = keyof typeof INSTALL_PAGES;
export type Argv = readonly [Tool, ...string[]];
export type Flags = Record<string, string | boolean | undefined>;

/** Azure says that a role can take ten minutes to take effect. */
const ROLE_DELAY = 10 * MINUTE;
const RETRY_EVERY = 30 * SECOND;
const OLDEST_HELM = '3.14.0';
const LOG_LINES = 30;
const INTERRUPTS = ['SIGINT', 'SIGTERM'] as const;
const DRY_FOLDER = '/tmp/joiner-XXXXXX';

/** `words` is our own text. Users' text goes in `flags`, where no value can be taken for another flag. */
export function argv(tool: Tool, words: string | readonly string[], flags: Flags = {}): Argv {
  const options = Object.entries(flags).flatMap(([name, value]) => {
    if (typeof value !== 'string') return value ? [`--${name}`] : [];
    return value.startsWith('-') ? [`--${name}=${value}`] : [`--${name}`, value];
  });
  return [tool, ...(typeof words === 'string' ? words.split(' ') : words), ...options];
}

export class CommandError extends Error {
  override readonly name = 'CommandError';
  readonly stderr: string;

  constructor(command: Argv, stderr: string) {
    super(`${quote(command)} failed:\n${stderr.trim()}`);
    this.stderr = stderr;
  }
}

interface Exit {
  /** The exit code, or the system's reason why there is none. Absent after a signal. */
  code: ExecFileException['code'];
  stdout: string;
  stderr: string;
}
export type StartProgram = (command: Argv, env: Context['env']) => Promise<Exit>;

function startProcess([tool, ...args]: Argv, env: Context['env']): Promise<Exit> {
  return new Promise((resolve) => {
    const child = execFile(tool, args, { env, maxBuffer: 2 ** 28 }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
    // A prompt that nobody sees would wait for ever.
    child.stdin?.end();
  });
}

/** Runs other programs, never through a shell. In a dry run it prints each command and touches nothing. */
export class Shell {
  readonly isDry: boolean;
  readonly clock: Clock;
  /** Known once `requireTools` has run. */
  helmMajor = 3;
  readonly #context: Context;
  readonly #start: StartProgram;
  #folder: Promise<string> | undefined;
  #removeFolder: (() => void) | undefined;

  constructor(context: Context, clock: Clock, isDry = false, start: StartProgram = startProcess) {
    this.#context = context;
    this.#start = start;
    this.clock = clock;
    this.isDry = isDry;
  }

  step(text: string): void {
    if (this.isDry) this.#comment(text, '\n');
    else this.#context.stderr.write(`==> ${printable(text)}\n`);
  }

  note(text: string): void {
    this.#context.stderr.write(`note: ${printable(text)}\n`);
  }

  /** Before any change, so that a missing tool never leaves half an installation. */
  async requireTools(): Promise<void> {
    await this.run(argv('az', 'version'));
    const helm = semver.coerce(await this.run(argv('helm', 'version'), OLDEST_HELM));
    if (helm && semver.lt(helm, OLDEST_HELM)) {
      throw new LastingError('ToolTooOld', `helm is ${helm}. Install ${OLDEST_HELM} or later: ${INSTALL_PAGES.helm}`);
    }
    this.helmMajor = helm?.major ?? this.helmMajor;
    await this.run(argv('kubectl', 'version', { client: true }));
  }

  /** Gives stdout, which is never shown. A dry run gives `assumed`. */
  run(command: Argv, assumed = ''): Promise<string> {
    return this.#execute(command, { assumed });
  }

  /** For a command whose stdout is a log with no secret in it. A failure shows the end of it. */
  async runLogged(command: Argv): Promise<void> {
    await this.#execute(command, { showsLog: true });
  }

  /** For a command that prints differences, and exits with 1 when there are some. */
  compare(command: Argv): Promise<string> {
    return this.#execute(command, { isDiff: true });
  }

  /** For the user to read, or to pipe. */
  print(text: string): void {
    this.#context.stdout.write(`${printable(text)}\n`);
  }

  async #execute(command: Argv, { assumed = '', showsLog = false, isDiff = false }): Promise<string> {
    if (this.isDry) {
      this.#context.stdout.write(`${quote(command)}\n`);
      return assumed;
    }
    const [tool] = command;
    const { code, stdout, stderr } = await this.#start(command, this.#context.env);
    if (code === 0 || (isDiff && code === 1 && stdout)) return stdout.trim();
    if (code === 'ENOENT') {
      throw new LastingError('ToolMissing', `${tool} is not on PATH. Install it: ${INSTALL_PAGES[tool]}`);
    }
    const log = showsLog ? stdout.split('\n').slice(-LOG_LINES).join('\n') : '';
    throw new CommandError(command, log + (stderr || `exit code ${code}`));
  }

  /** For a command that prints JSON. No output is `undefined`. */
  async read<T>(command: Argv, schema: z.ZodType<T>, assumed: T): Promise<T> {
    const text = await this.run(command);
    if (this.isDry) return assumed;
    try {
      return schema.parse(text === '' ? undefined : JSON.parse(text));
    } catch (error) {
      throw new Error(`${quote(command)} gave an answer that cannot be read: ${messageOf(error)}`);
    }
  }

  /** Repeats a step that fails with `expected` until the roles that were just granted must have taken effect. */
  async patiently<T>(expected: RegExp, step: () => Promise<T>): Promise<T> {
    const deadline = this.clock.now() + ROLE_DELAY;
    for (;;) {
      try {
        return await step();
      } catch (error) {
        if (!(error instanceof CommandError && expected.test(error.stderr)) || this.clock.now() >= deadline)
          throw error;
        this.note('Azure refused, as it does while something new takes effect. Trying again in 30 s');
        await this.clock.sleep(RETRY_EVERY);
      }
    }
  }

  /** A path in a private folder, which `close` removes. */
  async pathOf(name: string): Promise<string> {
    this.#folder ??= this.isDry ? Promise.resolve(DRY_FOLDER) : this.#makeFolder();
    return join(await this.#folder, name);
  }

  async write(name: string, content: string | Uint8Array): Promise<string> {
    const path = await this.pathOf(name);
    if (this.isDry) return path;
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
    return path;
  }

  /** A dry run shows the content. */
  async writeJson(name: string, entries: object): Promise<string> {
    const path = await this.write(name, JSON.stringify(entries));
    const lines = Object.entries(entries).map(([key, value]) => `  ${key}: ${JSON.stringify(value)}`);
    if (this.isDry) this.#comment([`${path} holds:`, ...lines].join('\n'));
    return path;
  }

  close(): void {
    this.#removeFolder?.();
  }

  /** It may come to hold a token, so it goes on Ctrl-C too. */
  async #makeFolder(): Promise<string> {
    const folder = await mkdtemp(join(tmpdir(), 'joiner-'));
    const interrupt = (signal: NodeJS.Signals): void => {
      this.close();
      process.kill(process.pid, signal);
    };
    for (const signal of INTERRUPTS) process.on(signal, interrupt);
    this.#removeFolder = () => {
      for (const signal of INTERRUPTS) process.off(signal, interrupt);
      rmSync(folder, { recursive: true, force: true });
    };
    return folder;
  }

  #comment(text: string, before = ''): void {
    this.#context.stdout.write(`${before}${printable(text).replace(/^/gm, '# ')}\n`);
  }
}
